import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { until } from "./scratch.js";

/** A zombie has ended, though `kill` still finds it. */
export function isRunning(pid: number) {
  const state = spawnSync("ps", ["-o", "stat=", "-p", String(pid)], { encoding: "utf8" }).stdout.trim();
  return state !== "" && !state.startsWith("Z");
}

/** The pid that a command writes to a file. */
export function pidIn(file: string) {
  return until(() => (existsSync(file) ? Number(readFileSync(file, "utf8")) : 0), `a pid in ${file}`);
}
