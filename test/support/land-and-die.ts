/** Lands a branch, or with `--undo` takes a landing back, and is killed just before the rename whose destination matches a pattern. */
import fs from "node:fs/promises";
import { syncBuiltinESMExports } from "node:module";
import { landBranches, undoLanding } from "../../src/app/landing.js";

const [cwd = "", branch = "", pattern = ""] = process.argv.slice(2);
const { rename } = fs;
fs.rename = (from, to) => {
  if (new RegExp(pattern).test(String(to))) process.kill(process.pid, "SIGKILL");
  return rename(from, to);
};
syncBuiltinESMExports();
await (branch === "--undo" ? undoLanding({ cwd }) : landBranches({ cwd }, { branches: [branch] }));
