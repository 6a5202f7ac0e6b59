import { createHash } from "node:crypto";
import { mkdir, readdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import * as z from "zod";
import { unlessMissing } from "../../platform/errors.js";
import { rename, writeFileAtomic } from "../../platform/storage/files.js";
import { exists, isUnder, listTree, makeFolder, removeFolder } from "./file-operations.js";
import { GitDirectories } from "./git-directories.js";
import { changedOutsideGit, isGenerated } from "./ignored-files.js";
import type { WorktreeRecord } from "./records.js";
import { WorktreeStore } from "./store.js";

/**
 * Version 1 had no index, and named each entry by its URL-encoded path, which can be too long for a file's name.
 * The names of version 2 start with `%_`, which no encoded path does, so one folder can hold both.
 */
const INDEX = "%_index.json";
const MODULES = "%_modules";
const index = z.object({ version: z.literal(2), paths: z.array(z.string()) });
const nameOf = (path: string): string => `%_${createHash("sha256").update(path).digest("hex")}`;
const modulesOf = (top: string): string => join(new GitDirectories(top).agent.path, "modules");

/** Stores the files of a removed worktree that are in no commit. Each step can be run again after a crash. */
class SetAside {
  constructor(readonly folder: string) {}

  /** Each file or folder by its path in the worktree, and where it is now. Folders come before what they hold. */
  async entries(): Promise<{ path: string; location: string }[]> {
    const names = (await unlessMissing(readdir(this.folder))) ?? [];
    const text = names.includes(INDEX) && (await readFile(join(this.folder, INDEX), "utf8"));
    const indexed = new Map(
      (text ? index.parse(JSON.parse(text)).paths : []).map((path) => [nameOf(path), path]),
    );
    return names
      .flatMap((name) => {
        const path = name.startsWith("%_") ? indexed.get(name) : decodeURIComponent(name);
        return path === undefined ? [] : { path, location: join(this.folder, name) };
      })
      .sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  /** Moves these paths out of the worktree at `top`. */
  async take(top: string, paths: string[]): Promise<void> {
    if (paths.length === 0) return;
    const earlier = await this.entries();
    const all = new Set([...earlier.map(({ path }) => path), ...paths]);
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await writeFileAtomic(join(this.folder, INDEX), JSON.stringify({ version: 2, paths: [...all] }));
    for (const path of paths.toSorted()) {
      // A folder sorts before what it holds, which has then moved with it.
      if (!(await exists(join(top, path)))) continue;
      for (const entry of earlier) if (entry.path === path) await removeFolder(entry.location);
      await rename(join(top, path), join(this.folder, nameOf(path)));
    }
  }

  /** A submodule that the agent checked out itself keeps its commits in the agent's git directory. */
  async takeModules(top: string): Promise<void> {
    if (!(await exists(modulesOf(top)))) return;
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await removeFolder(join(this.folder, MODULES));
    await rename(modulesOf(top), join(this.folder, MODULES));
  }

  /** Moves everything back, in place of what is there. An entry that would replace one of `newer` stays aside. */
  async putBack(top: string, newer: string[] = []): Promise<void> {
    const modules = join(this.folder, MODULES);
    if ((await exists(modules)) && !(await exists(modulesOf(top)))) await rename(modules, modulesOf(top));
    let isDone = !(await exists(modules));
    for (const { path, location } of await this.entries()) {
      const target = join(top, path);
      const isTaken =
        newer.some((other) => isUnder(other, [path]) || isUnder(path, [other])) && (await exists(target));
      if (isTaken || !(await makeFolder(top, dirname(path)))) {
        isDone = false;
        continue;
      }
      await removeFolder(target);
      await rename(location, target);
    }
    if (isDone) await removeFolder(this.folder);
  }
}

export function setAsideOf({ root }: WorktreeStore, { slug }: WorktreeRecord): SetAside {
  return new SetAside(join(root, ".aside", slug));
}

/** The files that were saved into a removed worktree, as from an open editor, apart from build output and caches. */
export async function lateFiles({ gone, goneAt, path: top }: WorktreeRecord): Promise<string[]> {
  if (!gone || !goneAt) return [];
  const entries = await listTree(top, ({ path }) => path !== ".git" && !isGenerated(path));
  // A file's time is rounded, while `Date.now()` drops the fraction of a millisecond.
  return entries.flatMap(({ path, kind, mtime }) =>
    path && kind !== "folder" && mtime > goneAt + 1 ? path : [],
  );
}

export async function setAsideLateFiles(store: WorktreeStore, record: WorktreeRecord): Promise<void> {
  await setAsideOf(store, record).take(record.path, await lateFiles(record));
}

/** After a kill, some of a worktree's files may still be set aside. None replaces a file that has changed since. */
export async function finishPuttingBack(store: WorktreeStore, record: WorktreeRecord): Promise<void> {
  const aside = setAsideOf(store, record);
  if (!(await exists(aside.folder)) || !(await store.hasFolder(record))) return;
  await store.sync(record.slug);
  const { ignored, repositories } = await changedOutsideGit(store.checkoutOf(record.slug), record);
  await aside.putBack(record.path, [...ignored, ...repositories]);
}
