import { delimiter, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { isInside } from "../../platform/paths.js";

/** A folder, and its copy. */
export type Move = [from: string, to: string];

/** Translates a path with the first move whose source folder contains it. Other paths are returned unchanged. */
export function moved(path: string, moves: Move[]): string {
  const move = isAbsolute(path) ? moves.find(([from]) => isInside(from, path)) : undefined;
  return move ? join(move[1], relative(move[0], path)) : path;
}

/** Replaces each moved folder's path in a text file with its new path. Undefined if the file mentions none. */
export function withMovedPaths(content: Buffer, moves: Move[]): Buffer | undefined {
  // Latin-1 maps each byte to one character, so a file in any encoding keeps its other bytes.
  const bytes = (path: string): string => Buffer.from(path).toString("latin1");
  // Python and JSON double the backslashes of a Windows path.
  const quoted = (path: string): string => bytes(path).replaceAll("\\", "\\\\");
  const spellings = new Map<string, string>();
  for (const [from, to] of moves)
    for (const spell of [bytes, quoted])
      if (!spellings.has(spell(from))) spellings.set(spell(from), spell(to));
  const text = content.toString("latin1");
  if (![...spellings.keys()].some((path) => text.includes(path))) return undefined;
  const escaped = [...spellings.keys()].map((path) => path.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(`(?<![\\w.])(?:${escaped.join("|")})(?![\\w.-])`, "g");
  return Buffer.from(
    text.replace(pattern, (path) => spellings.get(path) ?? path),
    "latin1",
  );
}

/**
 * Yarn's Plug'n'Play map locates packages by relative paths, and those to its global cache would lead nowhere
 * from a worktree. `from` and `to` are the folders of the map and of its copy.
 */
export function withMovedPackages(map: string, from: string, to: string, moves: Move[]): string {
  const slashed = (path: string): string => path.replaceAll(sep, "/");
  const route = (folder: string, path: string): string =>
    slashed(relative(resolve(to, folder), moved(resolve(from, folder, path), moves)));
  return map.replace(/(?<="packageLocation": ?")[^"]+/g, (location) => {
    // In a virtual path, the number says how many folders to go up from the one that holds `__virtual__`.
    const [, virtual, name, ups, rest] = /^(.*\/__virtual__)\/([^/]+)\/(\d+)\/(.*)$/.exec(location) ?? [];
    if (!virtual) return location.startsWith("../") ? `${route(".", location)}/` : location;
    const parts = route(dirname(virtual), `${"../".repeat(Number(ups))}${rest}`).split("/");
    const down = parts.filter((part) => part !== "..");
    return `${virtual}/${name}/${parts.length - down.length}/${down.join("/")}/`;
  });
}

const HOLDS_PATHS = /^(PATH|NODE_PATH|PYTHONPATH|VIRTUAL_ENV|UV_PROJECT_ENVIRONMENT|CONDA_PREFIX)$/i;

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
