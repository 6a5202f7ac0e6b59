/** Files in a working tree. Nothing here follows a symbolic link. */
import { createHash } from "node:crypto";
import { constants, createReadStream, type Stats } from "node:fs";
import { copyFile, lstat, mkdir, readdir, readlink, rename, rm, rmdir, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { unlessMissing } from "../../platform/errors.js";

/** The folders above a path, outermost first: `a` and `a/b` for `a/b/c`. */
export function foldersAbove(path: string): string[] {
  const parts = path.split("/");
  return parts.slice(1).map((_, at) => parts.slice(0, at + 1).join("/"));
}

/** What is at `path`; or, if a file or link stands where a folder above it should be, that. */
export async function look(top: string, path: string): Promise<{ path: string; stats: Stats } | undefined> {
  for (const part of [...foldersAbove(path), path]) {
    const stats = await unlessMissing(lstat(join(top, part)));
    if (!stats) return undefined;
    if (part === path || !stats.isDirectory()) return { path: part, stats };
  }
  return undefined;
}

/** Stands for a file's bytes and permissions, or a link's target. Undefined where there is neither. */
export async function stampOf(top: string, path: string): Promise<string | undefined> {
  const found = await look(top, path);
  if (found?.path !== path) return undefined;
  if (found.stats.isSymbolicLink()) return `link ${await readlink(join(top, path))}`;
  if (!found.stats.isFile()) return undefined;
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(join(top, path))) hash.update(chunk as Buffer);
  return `${(found.stats.mode & 0o777).toString(8)} ${hash.digest("hex")}`;
}

/** Copies a file with its permissions, or a link as a link. */
export async function copyEntry(from: string, to: string): Promise<void> {
  await mkdir(dirname(to), { recursive: true });
  await rm(to, { force: true });
  if ((await lstat(from)).isSymbolicLink()) await symlink(await readlink(from, "buffer"), to);
  else await copyFile(from, to, constants.COPYFILE_FICLONE);
}

/** Everything but folders, at any depth. */
export async function filesUnder(top: string, folder: string): Promise<string[]> {
  const found: string[] = [];
  for (const entry of await readdir(join(top, folder), { withFileTypes: true })) {
    const path = `${folder}/${entry.name}`;
    found.push(...(entry.isDirectory() ? await filesUnder(top, path) : [path]));
  }
  return found;
}

/** Rejects if there is a file anywhere in it. */
async function removeEmptyTree(folder: string): Promise<void> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await removeEmptyTree(join(folder, entry.name));
  }
  await rmdir(folder);
}

const SPARE = ".skein-landing.tmp";

/** Where a file is written before it is renamed into place. */
export const spareFor = (path: string): string => [...path.split("/").slice(0, -1), SPARE].join("/");

/**
 * Replaces a file with a copy of `source`, in one step, or deletes it if there is no `source`. Returns false,
 * having changed nothing, if the file no longer has the stamp `expected`.
 */
export async function replace(
  top: string,
  path: string,
  expected?: string,
  source?: string,
): Promise<boolean> {
  const target = join(top, path);
  if (source === undefined) {
    if ((await stampOf(top, path)) !== expected) return false;
    await rm(target);
    return true;
  }
  const found = await look(top, path);
  if (found && found.path !== path) return false;
  if (found?.stats.isDirectory()) await removeEmptyTree(target);
  const spare = join(top, spareFor(path));
  try {
    await copyEntry(source, spare);
    if ((await stampOf(top, path)) !== expected) return false;
    await rename(spare, target);
    return true;
  } finally {
    await rm(spare, { force: true });
  }
}

/** Removes the folders that these deletions left empty, as git does. */
export async function pruneFolders(top: string, deleted: string[], kept: readonly string[]): Promise<void> {
  const folders = [...new Set(deleted.flatMap(foldersAbove))].filter((folder) => !kept.includes(folder));
  for (const folder of folders.sort((a, b) => b.length - a.length)) {
    if ((await look(top, folder))?.stats.isDirectory()) await rmdir(join(top, folder)).catch(() => undefined);
  }
}
