import { read, write } from "../../support/asking.js";
import { repository } from "../../support/scratch.js";
import { call, steps, type Script, type Step } from "../../support/stand-in.js";

export const TASK = "Make sum add its arguments";
export const CHECK = "node test/sum.js";
export const BROKEN = "module.exports = (a, b) => a - b;\n";
export const RIGHT = "// Adds two numbers.\nmodule.exports = (a, b) => a + b;\n";
export const TEST = 'require("node:assert").equal(require("../sum.js")(2, 3), 5);\n';

export const project = (more = {}) => repository({ "sum.js": BROKEN, "test/sum.js": TEST, ...more });
export const rewrite = (path: string, content: string): Step[] => [read(path), write(path, content)];

/** The right attempt makes the largest change on the dearest model, so only the check can put it first. */
export const ATTEMPTS: Record<string, Step[]> = {
  haiku: [...rewrite("sum.js", "module.exports = (a, b) => a * b;\n"), "Fixed it."],
  sonnet: [
    read("test/sum.js"),
    call("Write", { file_path: "test/sum.js", content: "" }),
    "The test passes now.",
  ],
  opus: [...rewrite("sum.js", RIGHT), "It adds now."],
};

/** Each model plays its own steps. */
export function byModel(roles: Record<string, Step[]>): Script {
  return (request) =>
    steps(...Object.entries(roles).find(([name]) => request.model.includes(name))![1])(request);
}
