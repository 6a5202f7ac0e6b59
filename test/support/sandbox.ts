import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { delimiter, join } from "node:path";
import { bash, toldTo } from "./asking.js";
import { spawn } from "./dispatching.js";
import { folder } from "./scratch.js";
import { Story, type StoryOptions } from "./session.js";
import { byPrompt, call, type Step } from "./stand-in.js";

export const isolated = (prompt: string) => spawn(prompt, { isolation: "worktree" });
export const job = (...steps: Step[]) =>
  byPrompt({ Begin: [call("Agent", isolated("The job")), "Ready."], "The job": [...steps, "Done."] });
/** Runs the commands in one worktree agent. */
export async function afterCommands(commands: string[], options: StoryOptions) {
  const story = await Story.run("Begin", job(commands.map((command) => bash(command))), options);
  assert.deepEqual(story.all("permission.asked"), []);
  return { story, told: toldTo(story, "The job") };
}

/** Skips, saying so, where there is no sandbox. It asks the system, so that a fault of Skein's is no skip. */
export function needsSandbox(test: { skip(): never }) {
  if (process.platform === "darwin") return;
  const flags = "--unshare-user --unshare-pid --unshare-net --ro-bind / / --dev /dev --proc /proc";
  const trial = spawnSync("bwrap", `${flags} socat -V`.split(" "), { encoding: "utf8" });
  if (trial.status === 0) return;
  console.warn(`SKIPPED: the sandbox cannot start here: ${trial.error?.message ?? trial.stderr}`);
  test.skip();
}

/** A PATH on which these shell lines run before bubblewrap does. */
function pathWithBubblewrapAfter(lines: string) {
  const dir = folder({ bwrap: `#!/bin/sh\n${lines}\nPATH=\${PATH#*:} exec bwrap "$@"\n` });
  chmodSync(join(dir, "bwrap"), 0o755);
  return `${dir}${delimiter}${process.env.PATH}`;
}

/** Bubblewrap fails as it does where user namespaces are forbidden. */
export const pathWithBrokenSandbox = () =>
  pathWithBubblewrapAfter("echo 'bwrap: No permissions to create new namespace' >&2; exit 1");
