// A thread's entry: it converts one page, and ends.
import { parentPort, workerData } from "node:worker_threads";
import { markdownOf } from "./markdown.js";

const { html, url } = workerData as { html: string; url: string };
parentPort?.postMessage(markdownOf(html, new URL(url)));
