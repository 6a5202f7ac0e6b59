/**
 * Lists and copies folders that hold tens of thousands of small files. The calls are synchronous, because Node's
 * thread pool costs several times more than the call itself, and they pause often for the event loop.
 */
import { createHash } from "node:crypto";
import { constants, copyFileSync, lstatSync, readdirSync, utimesSync } from "node:fs";
import {
  copyFile,
  lstat,
  mkdir,
  readFile,
  readlink,
  realpath,
  rm,
  symlink,
  utimes,
  writeFile,
} from "node:fs/promises";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { setImmediate } from "node:timers/promises";
import { codeOf, unlessMissing } from "../../platform/errors.js";
import { moved, withMovedPaths, type Move } from "./moved-paths.js";

export interface Entry {
  /** From the listed folder, with forward slashes. It is empty for the listed folder or file itself. */
  path: string;
  kind: "folder" | "file" | "link";
  size: number;
  /** In whole milliseconds, so that a copy can be given exactly the same time. */
  mtime: number;
  mode: number;
  linkCount: number;
}

const SLICE_MS = 3;

/**
 * Runs `work` on each item, with pauses for the event loop. It also visits items that `work` appends. An item
 * whose file has gone in the meantime is skipped.
 */
export async function inSlices<T>(
  items: readonly T[],
  work: (item: T) => Promise<unknown> | void,
  signal?: AbortSignal,
): Promise<void> {
  let pauseAt = performance.now() + SLICE_MS;
  for (const item of items) {
    try {
      const pending = work(item);
      if (pending) await pending;
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
    }
    if (performance.now() < pauseAt) continue;
    await setImmediate();
    signal?.throwIfAborted();
    pauseAt = performance.now() + SLICE_MS;
  }
}

export const at = (top: string, path: string): string => (top && path ? `${top}/${path}` : top || path);

/** Whether a relative path with forward slashes is one of `folders`, or lies in one. */
export function isUnder(path: string, folders: string[]): boolean {
  return folders.some(
    (folder) => folder === "." || `${path}/`.startsWith(folder.endsWith("/") ? folder : `${folder}/`),
  );
}

/** Lists parents before their contents. Symlinks are not followed; pipes, sockets and unreadable folders are left out. */
export async function listTree(top: string, keep: (entry: Entry) => boolean = () => true): Promise<Entry[]> {
  const entries: Entry[] = [];
  const paths = [""];
  await inSlices(paths, (path) => {
    try {
      const stats = lstatSync(at(top, path));
      const kind = stats.isFile()
        ? "file"
        : stats.isDirectory()
          ? "folder"
          : stats.isSymbolicLink() && "link";
      if (!kind) return;
      const { size, mode, nlink: linkCount } = stats;
      const entry = { path, kind, size, mtime: Math.round(stats.mtimeMs), mode, linkCount } as const;
      if (!keep(entry)) return;
      if (kind === "folder") for (const name of readdirSync(at(top, path)).sort()) paths.push(at(path, name));
      entries.push(entry);
    } catch (error) {
      if (!["EACCES", "EPERM", "ENOTDIR"].includes(codeOf(error) ?? "")) throw error;
    }
  });
  return entries;
}

/** Changes when a file is added, removed or written. A copy that keeps times has the same fingerprint. */
export function fingerprintOf(entries: readonly Entry[]): string {
  const lines = entries.map(({ path, kind, size, mtime, mode }) =>
    kind === "file" ? `${path}\0${size} ${mtime} ${mode}` : path,
  );
  return createHash("sha256").update(lines.join("\0")).digest("hex").slice(0, 24);
}

const AT_ONCE = 32;
const MAX_SCRIPT_BYTES = 1024 * 1024;
/** A larger file is copied in the thread pool, so that it does not hold up the event loop. */
const MAX_BLOCKING_BYTES = 512 * 1024;
const COPY_MODE = constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL;

/** Works on a few items at a time, since a folder of dependencies can hold more files than a process may open. */
export async function eachOf<T>(items: T[], work: (item: T) => Promise<unknown>): Promise<void> {
  for (let at = 0; at < items.length; at += AT_ONCE)
    await allFinished(items.slice(at, at + AT_ONCE).map(work));
}

/** Like `Promise.all`, but rejects only after every task has settled, so that none is still writing during clean-up. */
export async function allFinished(tasks: (Promise<unknown> | undefined)[]): Promise<void> {
  const results = await Promise.allSettled(tasks.filter((task) => task !== undefined));
  for (const result of results) if (result.status === "rejected") throw result.reason;
}

export async function exists(path: string): Promise<boolean> {
  return (await unlessMissing(lstat(path))) !== undefined;
}

/** Removes a directory tree. Symlinks are deleted, not followed. */
export function removeFolder(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 3 });
}

/** Whether a folder exists with no symlink in its path, so that what is written in it stays in the worktree. */
export async function isRealFolder(path: string): Promise<boolean> {
  return (await unlessMissing(realpath(path))) === path;
}

/** Windows needs no privilege for a junction. Other systems ignore the type. */
export function link(target: string, path: string): Promise<void> {
  return symlink(target, path, "junction");
}

/** Copies a symlink. One that pointed into a moved folder points into its copy, and any other keeps its target. */
export async function copyLink(from: string, to: string, moves: Move[]): Promise<void> {
  const text = await readlink(from);
  const target = moved(resolve(dirname(from), text), moves);
  await link(!isAbsolute(text) && resolve(dirname(to), text) === target ? text : target, to);
}

/** Creates a folder under `top`. False if a symlink is on the way, since it could lead out of the worktree. */
export async function makeFolder(top: string, path: string): Promise<boolean> {
  if (path === ".") return true;
  if (!(await makeFolder(top, dirname(path)))) return false;
  if (!(await unlessMissing(lstat(join(top, path))))) await mkdir(join(top, path));
  return isRealFolder(join(top, path));
}

/** Copies a file and gives the copy the entry's time. It returns a promise only for a large file. */
export function copyWithTime(from: string, to: string, { size, mtime }: Entry): Promise<void> | void {
  const seconds = Math.max(mtime, 0) / 1000;
  if (size > MAX_BLOCKING_BYTES)
    return copyFile(from, to, COPY_MODE).then(() => utimes(to, seconds, seconds));
  copyFileSync(from, to, COPY_MODE);
  utimesSync(to, seconds, seconds);
}

/** Copies a file that may name the checkout, such as a launcher, so that the copy names the worktree. */
export async function copyRewritten(from: string, to: string, entry: Entry, moves: Move[]): Promise<void> {
  const content = entry.size <= MAX_SCRIPT_BYTES ? await readFile(from) : undefined;
  const rewritten = content && !content.includes(0) ? withMovedPaths(content, moves) : undefined;
  if (!rewritten) return copyWithTime(from, to, entry);
  await writeFile(to, rewritten, { mode: entry.mode, flag: "wx" });
  await utimes(to, entry.mtime / 1000, entry.mtime / 1000);
}
