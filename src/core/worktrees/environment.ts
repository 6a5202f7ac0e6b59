import { delimiter, isAbsolute, join, relative } from "node:path";
import { isInside } from "../toolkit/place.js";

/** A folder, and its copy. */
export type Move = [from: string, to: string];

/** Where a path is after the first move that holds it. */
export function moved(path: string, moves: Move[]): string {
  const move = isAbsolute(path) ? moves.find(([from]) => isInside(from, path)) : undefined;
  return move ? join(move[1], relative(move[0], path)) : path;
}

const HOLDS_PATHS = /^(PATH|NODE_PATH|PYTHONPATH|VIRTUAL_ENV|UV_PROJECT_ENVIRONMENT)$/i;

/** The variables to set so that a shell in a worktree finds the worktree's code and tools, not the user's. */
export function environmentIn(
  env: Record<string, string | undefined>,
  moves: Move[],
  pythonPath: string[],
): Record<string, string> {
  const changed: Record<string, string> = {};
  for (const [name, value] of Object.entries(env)) {
    if (!value || !HOLDS_PATHS.test(name)) continue;
    const next = value
      .split(delimiter)
      .map((path) => moved(path, moves))
      .join(delimiter);
    if (next !== value) changed[name] = next;
  }
  if (pythonPath.length > 0)
    changed.PYTHONPATH = [changed.PYTHONPATH ?? env.PYTHONPATH, ...pythonPath]
      .filter(Boolean)
      .join(delimiter);
  return changed;
}
