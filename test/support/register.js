import { register } from "node:module";

register("./markdown-loader.js", import.meta.url);
