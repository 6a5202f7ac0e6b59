import { relative } from "node:path";
import type { Gate } from "../../kernel/permissions/gate.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import { isInside } from "../../platform/paths.js";

export const MAX_FILES = 10_000;

export interface TextQuery {
  pattern: string;
  ignoreCase?: boolean;
  multiline?: boolean;
  /** A file type that ripgrep knows, such as `py`. */
  type?: string;
}

export interface Found {
  path: string;
  /** Matching lines, if text was searched for. */
  count: number;
}

export interface LineQuery extends TextQuery {
  cwd: string;
  before: number;
  after: number;
  numbered: boolean;
}

/** Searches take hidden files, and leave out `.git` and what git ignores. Paths are absolute. */
export interface Search {
  /** In batches, in no order: the files under `root`, or those of them that hold a match. */
  find(root: string, text: TextQuery | undefined, signal: AbortSignal): AsyncIterable<Found[]>;
  /** In batches: the matching lines of these files, in order, each after its path as given. */
  lines(paths: string[], query: LineQuery, signal: AbortSignal): AsyncIterable<string[]>;
  newestFirst(paths: string[]): Promise<string[]>;
}

export interface SearchPorts {
  search: Search;
  gate: Pick<Gate, "readable">;
}

/** A file that the agent may not read is dropped before it is counted, so that not even a total tells of it. */
export async function findReadable(
  { search, gate }: SearchPorts,
  { root, globs, text }: { root: string; globs: string[]; text?: TextQuery },
  { agent, signal }: HostContext,
): Promise<{ found: Found[]; isPartial: boolean }> {
  const isWanted = await matcherOf(globs);
  const found: Found[] = [];
  for await (const batch of search.find(root, text, signal)) {
    const wanted = batch.filter(({ path }) => path === root || isWanted(relative(root, path)));
    const paths = wanted.map(({ path }) => path);
    const readable = new Set(await gate.readable(agent.agentId, paths));
    if (found.push(...wanted.filter(({ path }) => readable.has(path))) > MAX_FILES)
      return { found: found.slice(0, MAX_FILES), isPartial: true };
  }
  return { found, isPartial: false };
}

/** Ripgrep's own globs are not used, because one that matches an ignored folder brings all of it back. */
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

/** Relative where it can be, since that is fewer tokens. */
export function shownPath(cwd: string, path: string): string {
  return isInside(cwd, path) ? relative(cwd, path) : path;
}
