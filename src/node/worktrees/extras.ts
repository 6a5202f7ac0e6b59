/** What a worktree holds beyond the files that git tracks: ignored files, and the insides of submodules. */
import { createHash } from "node:crypto";
import { lstat, readdir } from "node:fs/promises";
import { join } from "node:path";
import type { Git } from "../git/git.js";
import type { Checkout } from "../git/repository.js";
import { unlessMissing } from "../missing.js";
import { eachOf } from "./copy.js";
import type { WorktreeRecord } from "./records.js";
import { repositoriesIn, type Submodule } from "./submodules.js";

/** An ignored folder is listed as a whole, with a slash at its end. */
export function ignoredIn(git: Git): Promise<string[]> {
  return git.fields(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
}

export function isUnder(path: string, folders: string[]): boolean {
  return folders.some((folder) => `${path}/`.startsWith(folder.endsWith("/") ? folder : `${folder}/`));
}

export async function stampExtras(
  { git, top }: Checkout,
  record: WorktreeRecord,
  submodules: Submodule[],
): Promise<Record<string, string>> {
  const ignored = await ignoredIn(git);
  const dependencies = record.dependencies.map(({ path }) => path);
  const paths = [
    ...ignored.map((path) => path.replace(/\/$/, "")),
    ...record.included,
    ...submodules.map(({ path }) => path),
  ];
  const passOver = new Set(dependencies.map((path) => join(top, path)));
  const stamps = new Map<string, string>();
  await eachOf(
    [...new Set(paths)].filter((path) => !isUnder(path, dependencies)),
    async (path) => {
      const files = (await describe(join(top, path), passOver)).sort();
      if (files.length > 0)
        stamps.set(path, createHash("sha256").update(files.join("\0")).digest("base64url"));
    },
  );
  return Object.fromEntries(stamps);
}

/** Those that are new, or not as they were when the agent began. */
export async function changedExtras(
  checkout: Checkout,
  record: WorktreeRecord,
): Promise<{ ignored: string[]; repositories: string[] }> {
  const repositories = await repositoriesIn(checkout.git);
  const stamps = Object.entries(await stampExtras(checkout, record, repositories));
  const changed = stamps.filter(([path, stamp]) => record.stamps[path] !== stamp).map(([path]) => path);
  const isRepository = (extra: string): boolean => repositories.some(({ path }) => path === extra);
  return {
    ignored: changed.filter((path) => !isRepository(path)),
    repositories: changed.filter(isRepository),
  };
}

/** Git is not asked about a submodule, whose configuration an agent can write. Its index changes on a mere look. */
async function describe(path: string, passOver: Set<string>): Promise<string[]> {
  if (passOver.has(path) || path.endsWith(join(".git", "index"))) return [];
  const entry = await unlessMissing(lstat(path));
  if (!entry?.isDirectory()) return entry ? [`${path} ${entry.mode} ${entry.size} ${entry.mtimeMs}`] : [];
  const inside: string[][] = [];
  await eachOf(await readdir(path), async (name) => inside.push(await describe(join(path, name), passOver)));
  return inside.flat();
}
