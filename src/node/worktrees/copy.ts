import {
  constants,
  copyFile,
  lstat,
  mkdir,
  readdir,
  readFile,
  readlink,
  realpath,
  symlink,
  writeFile,
} from "node:fs/promises";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { moved, type Move } from "../../core/worktrees/environment.js";
import { unlessMissing } from "../missing.js";

const AT_ONCE = 32;
const MAX_SCRIPT_BYTES = 1024 * 1024;

/** A few at a time, since a folder of dependencies can hold more files than a process may open. */
export async function eachOf<T>(items: T[], work: (item: T) => Promise<unknown>): Promise<void> {
  for (let at = 0; at < items.length; at += AT_ONCE) {
    // All are awaited before a failure is passed on, so that nothing still writes during the clean-up.
    const results = await Promise.allSettled(items.slice(at, at + AT_ONCE).map(work));
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }
}

/** Whether a folder is there, and no link leads to it: what is written in it then stays in the worktree. */
export async function isRealFolder(path: string): Promise<boolean> {
  return (await unlessMissing(realpath(path))) === path;
}

/** Windows needs no privilege for a junction. Other systems ignore the type. */
export function link(target: string, path: string): Promise<void> {
  return symlink(target, path, "junction");
}

/** A link that led into a moved folder leads into its copy. Any other leads where it did. */
export async function copyLink(from: string, to: string, moves: Move[]): Promise<void> {
  const text = await readlink(from);
  const target = moved(resolve(dirname(from), text), moves);
  await link(!isAbsolute(text) && resolve(dirname(to), text) === target ? text : target, to);
}

/** Files are copy-on-write where the file system can do that. */
export async function copyTree(from: string, to: string, moves: Move[], signal?: AbortSignal): Promise<void> {
  signal?.throwIfAborted();
  const entry = await lstat(from);
  if (entry.isSymbolicLink()) return copyLink(from, to, moves);
  if (entry.isFile()) return copyFile(from, to, constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL);
  if (!entry.isDirectory()) return;
  await mkdir(to);
  await eachOf(await readdir(from), (name) => copyTree(join(from, name), join(to, name), moves, signal));
}

/** Copies a launcher or an installer's note, so that the paths in it name the worktree. */
export async function copyRewritten(from: string, to: string, moves: Move[]): Promise<void> {
  const { size, mode } = await lstat(from);
  const content = size <= MAX_SCRIPT_BYTES ? await readFile(from) : undefined;
  if (!content || content.includes(0)) return copyTree(from, to, moves);
  // Python and JSON double the backslashes of a Windows path.
  const spellings = new Map(moves.flatMap((move): Move[] => [move, [quoted(move[0]), quoted(move[1])]]));
  const escaped = [...spellings.keys()].map((path) => path.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(`(?:${escaped.join("|")})(?![\\w.-])`, "g");
  await writeFile(
    to,
    content.toString().replace(pattern, (path) => spellings.get(path) ?? path),
    { mode, flag: "wx" },
  );
}

const quoted = (path: string): string => path.replaceAll("\\", "\\\\");
