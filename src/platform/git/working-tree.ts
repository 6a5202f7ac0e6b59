/** Files in a working tree. Nothing here follows a symbolic link. */
import { createHash } from "node:crypto";
import { constants, type Stats } from "node:fs";
import { copyFile, lstat, mkdir, open, readdir, readlink, rm, rmdir, symlink } from "node:fs/promises";
import { basename, dirname, join, sep } from "node:path";
import { unlessMissing } from "../errors.js";
import { rename } from "../storage/files.js";
import type { Git } from "./git.js";
import type { Difference } from "./trees.js";

/** The folders above a path, outermost first: `a` and `a/b` for `a/b/c`. */
export function foldersAbove(path: string): string[] {
  const parts = path.split("/");
  return parts.slice(1).map((_, at) => parts.slice(0, at + 1).join("/"));
}

/** Finds what is at `path`. If one of the folders above it is really a file or a link, that is returned instead. */
export async function statPath(
  top: string,
  path: string,
): Promise<{ path: string; stats: Stats } | undefined> {
  for (const part of [...foldersAbove(path), path]) {
    const stats = await unlessMissing(lstat(join(top, part)));
    if (!stats) return undefined;
    if (part === path || !stats.isDirectory()) return { path: part, stats };
  }
  return undefined;
}

/** A hash of a file's bytes and permissions, or a link's target. Undefined if the path is neither. */
export async function fingerprintOf(top: string, path: string): Promise<string | undefined> {
  const found = await statPath(top, path);
  if (found?.path !== path) return undefined;
  if (found.stats.isSymbolicLink()) return `link ${await readlink(join(top, path))}`;
  if (!found.stats.isFile()) return undefined;
  const hash = createHash("sha256");
  // The file may have gone since, or have been found only in a FUSE file system's cache.
  const file = await unlessMissing(open(join(top, path)));
  if (!file) return undefined;
  for await (const chunk of file.createReadStream()) hash.update(chunk as Buffer);
  return `${(found.stats.mode & 0o777).toString(8)} ${hash.digest("hex")}`;
}

/** Copies a file with its permissions, or a link as a link. */
export async function copyEntry(from: string, to: string): Promise<void> {
  await mkdir(dirname(to), { recursive: true });
  await rm(to, { force: true });
  if ((await lstat(from)).isSymbolicLink()) await symlink(await readlink(from, "buffer"), to);
  else await copyFile(from, to, constants.COPYFILE_FICLONE);
}

/** The paths of all files and links under a folder, at any depth. */
async function filesUnder(top: string, folder: string): Promise<string[]> {
  const found: string[] = [];
  for (const entry of await readdir(join(top, folder), { withFileTypes: true })) {
    const path = `${folder}/${entry.name}`;
    found.push(...(entry.isDirectory() ? await filesUnder(top, path) : [path]));
  }
  return found;
}

/** Removes a folder that holds only empty folders. Rejects if it holds a file. */
async function removeEmptyTree(folder: string): Promise<void> {
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) await removeEmptyTree(join(folder, entry.name));
  }
  await rmdir(folder);
}

const TEMP_NAME = ".skein-landing.tmp";

/** Where a file is written before it is renamed into place. */
export const tempFileFor = (path: string): string => [...path.split("/").slice(0, -1), TEMP_NAME].join("/");

/**
 * Replaces a file with a copy of `source`, in one step, or deletes it if there is no `source`. Returns false,
 * having changed nothing, if the file no longer has the fingerprint `expected`.
 */
export async function replaceFile(
  top: string,
  path: string,
  expected?: string,
  source?: string,
): Promise<boolean> {
  const target = join(top, path);
  if (source === undefined) {
    if ((await fingerprintOf(top, path)) !== expected) return false;
    await rm(target);
    return true;
  }
  const found = await statPath(top, path);
  if (found && found.path !== path) return false;
  if (found?.stats.isDirectory()) await removeEmptyTree(target);
  const temp = join(top, tempFileFor(path));
  try {
    await copyEntry(source, temp);
    if ((await fingerprintOf(top, path)) !== expected) return false;
    await rename(temp, target);
    return true;
  } finally {
    await rm(temp, { force: true });
  }
}

/** Removes the folders that these deletions left empty, as git does. */
export async function pruneFolders(
  top: string,
  deleted: { path: string }[],
  kept: readonly string[],
): Promise<void> {
  const above = new Set(deleted.flatMap(({ path }) => foldersAbove(path)));
  const folders = [...above].filter((folder) => !kept.includes(folder));
  for (const folder of folders.sort((a, b) => b.length - a.length)) {
    if ((await statPath(top, folder))?.stats.isDirectory())
      await rmdir(join(top, folder)).catch(() => undefined);
  }
}

/** Writes the index's version of the NUL-separated paths in `input` under another folder. */
export async function checkOutInto(git: Git, folder: string, input: string | Buffer): Promise<void> {
  await git.run(["checkout-index", `--prefix=${folder.replaceAll(sep, "/")}/`, "-z", "--stdin"], { input });
}

/** Finds the files that are where new ones must go, and that the change does not delete. */
export async function inTheWay(top: string, changes: readonly Difference[]): Promise<string[]> {
  const deleted = new Set(changes.filter((change) => !change.new).map(({ path }) => path));
  const lowerCased = new Set([...deleted].map((path) => path.toLowerCase()));
  // Where the file system ignores case, a rename from `Name` to `name` finds the old file at the new path.
  const isDeleted = async (path: string): Promise<boolean> => {
    if (deleted.has(path)) return true;
    return lowerCased.has(path.toLowerCase()) && !(await hasExactName(top, path));
  };
  const found = new Set<string>();
  for (const change of changes.filter(({ old }) => !old)) {
    const there = await statPath(top, change.path);
    if (!there) continue;
    for (const path of there.stats.isDirectory() ? await filesUnder(top, there.path) : [there.path]) {
      if (!(await isDeleted(path))) found.add(path);
    }
  }
  return [...found];
}

/** Whether the folders list this path in just this letter case. Inode numbers cannot tell, since FUSE may invent them. */
export async function hasExactName(top: string, path: string): Promise<boolean> {
  // macOS may store an accented letter in another Unicode form than git does.
  const isSameName = (a: string, b: string): boolean => a.normalize() === b.normalize();
  for (const part of [...foldersAbove(path), path])
    if (!(await readdir(dirname(join(top, part)))).some((name) => isSameName(name, basename(part))))
      return false;
  return true;
}
