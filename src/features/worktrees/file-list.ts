/**
 * Walks over folders that hold tens of thousands of small files. The calls are synchronous, because Node's
 * thread pool costs several times more than the call itself, and they pause often for the event loop.
 */
import { createHash } from "node:crypto";
import { lstatSync, readdirSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { codeOf } from "../../platform/errors.js";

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

/** Also visits items that `work` appends. An item whose file has gone in the meantime is skipped. */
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
