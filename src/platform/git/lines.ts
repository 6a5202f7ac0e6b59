/** Follows a line of a file from one commit to another. */
import { changesBetween } from "./changes.js";
import type { Git } from "./git.js";

/** `path` is from the top of the checkout, and `line` is counted from 1. */
export interface FileLine {
  path: string;
  line: number;
}

export interface FollowedLine extends FileLine {
  /** How far the line was from the nearest change: 0 if it was changed itself, and Infinity if its file was not. */
  distance: number;
}

/** A line that was replaced or deleted ends up at what took its place. */
export async function followLine(
  git: Git,
  from: string,
  to: string,
  { path, line }: FileLine,
): Promise<FollowedLine> {
  const change = (await changesBetween(git, from, to)).find((file) => (file.from ?? file.path) === path);
  if (!change) return { path, line, distance: Infinity };
  const paths = [path, change.path].map((name) => `:(top,literal)${name}`);
  const flags = ["-r", "--patch", "--unified=0", "--text", "--find-renames"];
  const patch = await git.text(["diff-tree", ...flags, "--end-of-options", from, to, "--", ...paths]);

  let shift = 0;
  // A change with no lines, such as a rename, is further away than any that has lines.
  let distance = Number.MAX_SAFE_INTEGER;
  for (const hunk of patch.matchAll(/(?<=\n)@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/g)) {
    const [start = 0, count = 1, newStart = 0, newCount = 1] = hunk.slice(1).map((part) => Number(part ?? 1));
    // A hunk with no old lines comes after the line `start`.
    const first = count === 0 ? start + 1 : start;
    const next = first + count;
    if (line < first)
      return { path: change.path, line: line + shift, distance: Math.min(distance, first - line) };
    if (line < next) {
      const offset = Math.max(0, Math.min(line - first, newCount - 1));
      return { path: change.path, line: Math.max(1, newStart + offset), distance: 0 };
    }
    shift += newCount - count;
    distance = line - next + 1;
  }
  return { path: change.path, line: line + shift, distance };
}
