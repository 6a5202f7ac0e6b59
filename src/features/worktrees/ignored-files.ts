import { createHash } from "node:crypto";
import { lstat, readdir } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../platform/errors.js";
import { asArgument } from "../../platform/git/changes.js";
import type { Git } from "../../platform/git/git.js";
import type { Checkout } from "../../platform/git/repository.js";
import { nulTerminated } from "../../platform/git/trees.js";
import { eachOf, exists, isUnder } from "./file-operations.js";
import { providedIn, type WorktreeRecord } from "./records.js";
import { repositoriesIn, type Submodule } from "./submodules.js";

/** Separates the ignored files that an agent wrote from those that its tools generated. Paths use forward slashes. */

const TOOL_FOLDER =
  /(^|\/)(node_modules|__pycache__|[^/]*\.(egg|dist)-info|\.?venv|\.skein-\w+|\.[\w-]*cache|\.(next|nuxt|output|svelte-kit|astro|angular|turbo|vite|vercel|wrangler|docusaurus|gradle|tox|nox|hypothesis|nyc_output|yarn|husky|terraform|dart_tool)|htmlcov|test-results|playwright-report|storybook-static)(\/|$)/;
/** Projects also give these names to folders of source, which a broad ignore rule then catches. */
const OUTPUT_FOLDER = /(^|\/)(dist|_?build|out|target|obj|coverage|vendor|te?mp|logs?)(\/|$)/;
const SOURCE_FOLDER = /(^|\/)(src|app|scripts|tests?)(\/|$)/;
const TOOL_FILE =
  /(\.(py[cod]|o|a|so|dylib|dll|exe|class|log|tmp|swp|pid|map|tsbuildinfo|orig)|(^|\/)(\.coverage[^/]*|\.DS_Store|next-env\.d\.ts|\.pnp\.[\w.]+))$/;
const COMPILED_FILE = /\.([cm]?js|d\.[cm]?ts|css|html|json)$/;
const COMPILER_MARK = /\.(map|d\.[cm]?ts|tsbuildinfo)$/;
const LISTED_FILES = 5;

/** Whether a file, or a folder with all that it holds, is build output or a cache, judging by its path. */
export function isGenerated(path: string): boolean {
  const output = OUTPUT_FOLDER.exec(path);
  if (output && !SOURCE_FOLDER.test(path.slice(0, output.index))) return true;
  return TOOL_FOLDER.test(path) || TOOL_FILE.test(path);
}

/**
 * Lists the files in one ignored folder that may be an agent's work, or just the folder if there are many. `isOutput`
 * says that the folder is known to hold compiler output.
 */
function namesOfWork(folder: string, files: string[], isOutput: boolean): string[] {
  const isCompiled = isOutput || files.some((path) => COMPILER_MARK.test(path));
  const work = files.filter((path) => !isGenerated(path) && !(isCompiled && COMPILED_FILE.test(path)));
  return work.length > LISTED_FILES ? [`${folder}/`] : work.sort();
}

/** Lists the ignored paths. An ignored folder is listed as a whole, with a slash at its end. */
export function ignoredIn(git: Git): Promise<string[]> {
  return git.fields(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]);
}

/** A hash of each ignored path and submodule, from the sizes and times of its files. */
export async function stampIgnored(
  { git, top }: Checkout,
  record: WorktreeRecord,
  submodules: Submodule[],
  isWanted: (path: string) => boolean = () => true,
): Promise<Record<string, string>> {
  const ignored = await ignoredIn(git);
  const dependencies = record.dependencies.map(({ path }) => path);
  const paths = [
    ...ignored.map((path) => path.replace(/\/$/, "")).filter(isWanted),
    ...record.included,
    ...submodules.map(({ path }) => path),
  ];
  const skipped = new Set(dependencies.map((path) => join(top, path)));
  const stamps = new Map<string, string>();
  await eachOf(
    [...new Set(paths)].filter((path) => !isUnder(path, dependencies)),
    async (path) => {
      const files = (await describeFiles(join(top, path), skipped)).sort();
      if (files.length > 0)
        stamps.set(path, createHash("sha256").update(files.join("\0")).digest("base64url"));
    },
  );
  return Object.fromEntries(stamps);
}

/** The ignored paths and nested repositories that are new, or have changed since the agent began. */
export async function changedOutsideGit(
  checkout: Checkout,
  record: WorktreeRecord,
  isWanted?: (path: string) => boolean,
): Promise<{ ignored: string[]; repositories: string[] }> {
  const repositories = await repositoriesIn(checkout.git);
  const stamps = Object.entries(await stampIgnored(checkout, record, repositories, isWanted));
  const changed = stamps.filter(([path, stamp]) => record.stamps[path] !== stamp).map(([path]) => path);
  const isRepository = (extra: string): boolean => repositories.some(({ path }) => path === extra);
  return {
    ignored: changed.filter((path) => !isRepository(path)),
    repositories: changed.filter(isRepository),
  };
}

/**
 * Names the ignored files that may be an agent's work: those that it wrote with a file tool, then those under the
 * `changed` paths that are neither build output nor caches.
 */
export async function ignoredWork(
  { git, top }: Checkout,
  record: WorktreeRecord,
  changed: string[],
): Promise<string[]> {
  const names: string[] = [];
  for (const path of await ignoredAmong(git, record.written))
    if (await exists(join(top, path))) names.push(path);
  // Git also lists a folder that is not ignored itself, if all that it holds is.
  for (const path of changed.filter((outer) => !changed.some((inner) => inner.startsWith(`${outer}/`))))
    names.push(...(await workUnder(record, path, join(top, path))));
  return [...new Set(names)];
}

/** A quick form of `ignoredWork`, which looks only at ignored paths that the worktree did not start with. */
export async function newIgnoredWork(checkout: Checkout, record: WorktreeRecord): Promise<string[]> {
  const provided = providedIn(record);
  const paths = (await ignoredIn(checkout.git))
    .map((path) => path.replace(/\/$/, ""))
    .filter((path) => !isGenerated(path) && !Object.hasOwn(record.stamps, path) && !isUnder(path, provided));
  const names = await ignoredWork(checkout, { ...record, written: [] }, paths);
  return names.filter((name) => !record.written.includes(name));
}

/** Applies `namesOfWork` to an ignored path, now at `location`. Files that the worktree started with are skipped. */
export async function workUnder(record: WorktreeRecord, path: string, location: string): Promise<string[]> {
  const since = Object.hasOwn(record.stamps, path) ? (record.readyAt ?? record.createdAt) : 0;
  const files: string[] = [];
  const visit = async (inner: string): Promise<void> => {
    const entry = await unlessMissing(lstat(join(location, inner)));
    if (!entry?.isDirectory()) return void (entry && entry.mtimeMs >= since && files.push(path + inner));
    const names = isGenerated(path + inner) ? [] : await readdir(join(location, inner));
    if (!names.includes("CACHEDIR.TAG") && !names.includes("pyvenv.cfg"))
      await eachOf(names, (name) => visit(`${inner}/${name}`));
  };
  await visit("");
  return namesOfWork(path, files, isUnder(path, record.output));
}

/** Those of the paths that git ignores and does not track. */
export async function ignoredAmong(git: Git, paths: string[]): Promise<string[]> {
  if (paths.length === 0) return [];
  const input = nulTerminated(paths.map(asArgument));
  // Git exits with 128 at a path that lies beyond a symlink or in a submodule.
  const ignored = await git.fields(["check-ignore", "-z", "--stdin"], { input, tolerate: [1, 128] });
  return paths.filter((path) => ignored.includes(asArgument(path)));
}

/**
 * Lists the mode, size and time of each file. Git is not used, because an agent can write a submodule's configuration.
 * A submodule's index is skipped, since `git status` rewrites it.
 */
async function describeFiles(path: string, skipped: Set<string>): Promise<string[]> {
  if (skipped.has(path) || path.endsWith(join(".git", "index"))) return [];
  const entry = await unlessMissing(lstat(path));
  if (!entry?.isDirectory()) return entry ? [`${path} ${entry.mode} ${entry.size} ${entry.mtimeMs}`] : [];
  const inside: string[][] = [];
  await eachOf(await readdir(path), async (name) =>
    inside.push(await describeFiles(join(path, name), skipped)),
  );
  return inside.flat();
}
