import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { folder } from "./scratch.js";
import type { Story, StoryOptions } from "./session.js";

export const on = (hook: string | object, matcher?: string) => [
  { matcher, hooks: [typeof hook === "string" ? { type: "command", command: hook } : hook] },
];

export const record = "cat >> inputs";

export function withHooks(hooks: object, files = {}, more = {}): StoryOptions {
  return {
    cwd: folder({ ".claude/settings.json": JSON.stringify({ hooks, ...more }), ...files }),
    trust: true,
  };
}

export const jsonLines = (file: string): any[] =>
  existsSync(file)
    ? readFileSync(file, "utf8")
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line))
    : [];

export const inputsOf = (story: Story) => jsonLines(join(story.cwd, "inputs"));
