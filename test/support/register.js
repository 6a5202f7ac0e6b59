import { readFileSync } from "node:fs";
import { createRequire, register } from "node:module";

register("./markdown-loader.js", import.meta.url);
// Mocha loads some test files with require, which does not use that loader.
createRequire(import.meta.url).extensions[".md"] = (module, file) => {
  module.exports = readFileSync(file, "utf8");
};
