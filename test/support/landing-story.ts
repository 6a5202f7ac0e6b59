import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { LandingRequest } from "../../src/protocol/landing.js";
import { spawn } from "./dispatching.js";
import { Story, type StoryOptions } from "./session.js";
import { byPrompt, call, calls, type Step } from "./stand-in.js";

export const isolated = (name: string) => spawn(`Job ${name}`, { name, isolation: "worktree" });
export const read = (file_path: string) => call("Read", { file_path });
export const write = (file_path: string, content: string) => call("Write", { file_path, content });
export const rewrite = (path: string, content: string) => [read(path), write(path, content), "Done."];
export const textOf = (story: Story, path: string) => readFileSync(join(story.cwd, path), "utf8");
export const branchOf = (story: Story, name: string) => story.agent(name).worktree!.branch;

/** A session in which each named agent has done its job in a worktree. */
export function afterJobs(
  jobs: Record<string, Step[]>,
  later: Record<string, Step[]>,
  options: StoryOptions,
) {
  const roles = Object.fromEntries(Object.entries(jobs).map(([name, steps]) => [`Job ${name}`, steps]));
  const script = byPrompt({
    ...later,
    Begin: [calls("Agent", Object.keys(jobs).map(isolated)), "Ready."],
    ...roles,
  });
  return Story.run("Begin", script, {
    ...options,
    settings: { permissionMode: "acceptEdits", ...options.settings },
  });
}

export async function land(story: Story, request: LandingRequest) {
  await story.session.send({ type: "land", ...request });
  const { landingId, outcome } = story.tree.landing.landings.at(-1)!;
  return { landingId, ...outcome! } as any;
}
