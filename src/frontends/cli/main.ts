#!/usr/bin/env node
import { messageOf } from "../../platform/errors.js";
import { exitCodeOf } from "./exit.js";
import { runProgram } from "./program.js";
import { Output } from "./screen/output.js";

const terminal = { input: process.stdin, out: new Output(process.stdout), err: new Output(process.stderr) };
const code = await runProgram(process.argv.slice(2), terminal).catch((error: unknown) => {
  terminal.err.say(`skein: ${messageOf(error)}`, "red");
  return exitCodeOf(error);
});
await Promise.all([terminal.out.drained(), terminal.err.drained()]);
// Idle connections would otherwise keep the process alive for seconds more.
process.exit(code);
