import { relative } from "node:path";
import { Gate } from "../../kernel/permissions/gate.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import type { Environment } from "../../platform/environment.js";
import { isInside } from "../../platform/paths.js";
import { findFiles, type Found, type TextQuery } from "./ripgrep.js";

export const MAX_FILES = 10_000;

interface FileQuery {
  env: Environment;
  gate: Gate;
  root: string;
  globs: string[];
  text?: TextQuery;
}

/** Files that the agent may not read are dropped before counting, so that not even a total reveals them. */
export async function findReadable(
  { env, gate, root, globs, text }: FileQuery,
  { agent, signal }: HostContext,
): Promise<{ found: Found[]; isPartial: boolean }> {
  const isWanted = await matcherOf(globs);
  const found: Found[] = [];
  for await (const batch of findFiles(env, root, text, signal)) {
    const wanted = batch.filter(({ path }) => path === root || isWanted(relative(root, path)));
    const paths = wanted.map(({ path }) => path);
    const readable = new Set(await gate.readable(agent.agentId, paths));
    if (found.push(...wanted.filter(({ path }) => readable.has(path))) > MAX_FILES)
      return { found: found.slice(0, MAX_FILES), isPartial: true };
  }
  return { found, isPartial: false };
}

/** Ripgrep's own globs are not used, because a glob that matches an ignored folder makes it search that folder. */
async function matcherOf(globs: string[]): Promise<(path: string) => boolean> {
  const { Minimatch } = await import("minimatch");
  const options = { dot: true, nocomment: true };
  const matchers = globs.map(
    (glob) => new Minimatch(glob.replace(/^(!?)\.\//, "$1"), { ...options, matchBase: !glob.includes("/") }),
  );
  const [excluding, including] = [
    matchers.filter(({ negate }) => negate),
    matchers.filter(({ negate }) => !negate),
  ];
  return (path) =>
    excluding.every((glob) => glob.match(path)) &&
    (including.length === 0 || including.some((glob) => glob.match(path)));
}

/** The path is relative where possible, to save tokens. */
export function shownPath(cwd: string, path: string): string {
  return isInside(cwd, path) ? relative(cwd, path) : path;
}
