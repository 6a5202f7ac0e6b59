/** Copies a checkout's ignored build output into a worktree, and finds the copies that a change has outdated. */
import { mkdirSync } from "node:fs";
import { readFile, realpath, writeFile } from "node:fs/promises";
import { basename, dirname, join, posix } from "node:path";
import * as z from "zod";
import { unlessMissing } from "../../platform/errors.js";
import {
  at,
  copyLink,
  copyRewritten,
  copyWithTime,
  exists,
  inSlices,
  isRealFolder,
  isUnder,
  listTree,
  type Entry,
} from "./file-operations.js";
import { withMovedPackages, type Move } from "./moved-paths.js";

export interface OutputPlan {
  /** An ignored file or folder, from the top of the checkout. */
  path: string;
  entries: Entry[];
}

const MAX_FILES = 10_000;
const MAX_BYTES = 200 * 1024 * 1024;
/**
 * The modification time given to every copy. It is older than any source file, so tools that compare times rebuild. It
 * also distinguishes an untouched copy from a file that has been written since.
 */
const COPY_TIME = Date.UTC(2000, 0, 1);
const PNP_MAP = /^\.pnp\.(c?js|data\.json)$/;

/** `tooLarge` names the build output that does not fit within the limits. */
export async function planOutput(
  from: string,
  ignored: string[],
  isLeftOut: (path: string) => boolean,
): Promise<{ plans: OutputPlan[]; tooLarge: string[] }> {
  const found: (OutputPlan & { bytes: number })[] = [];
  for (const path of outputCandidates(ignored)) {
    if (found.some((plan) => isUnder(path, [plan.path]))) continue;
    if (!(await isRealFolder(dirname(join(from, path))))) continue;
    let [count, bytes, isForeign] = [0, 0, false];
    const entries = await listTree(join(from, path), (entry) => {
      const name = posix.basename(entry.path);
      isForeign ||= FOREIGN_MARK.test(name);
      if (isForeign || isLeftOut(at(path, entry.path)) || !belongsInOutput(name)) return false;
      bytes += entry.size;
      return ++count <= MAX_FILES;
    });
    const names = entries.map((entry) => entry.path);
    if (!isForeign && entries[0] && (entries[0].kind !== "folder" || isOutputFolder(path, names)))
      found.push({ path, entries, bytes: count > MAX_FILES ? Infinity : bytes });
  }
  // The smallest go first, so that one huge folder does not crowd out the rest.
  let total = 0;
  const plans = found.sort((a, b) => a.bytes - b.bytes).filter(({ bytes }) => (total += bytes) <= MAX_BYTES);
  return { plans, tooLarge: found.slice(plans.length).map(({ path }) => path) };
}

export async function placeOutput(
  { path, entries }: OutputPlan,
  from: string,
  top: string,
  moves: Move[],
  signal?: AbortSignal,
): Promise<void> {
  // Do not rewrite a top-level checkout path such as /app, since in built code it looks the same as a URL path.
  const distinct = moves.filter(([folder]) => dirname(dirname(folder)) !== dirname(folder));
  const copy = async (entry: Entry): Promise<void> => {
    const [source, to] = [join(from, path, entry.path), join(top, path, entry.path)];
    const old = { ...entry, mtime: COPY_TIME };
    if (entry.kind === "folder") mkdirSync(to, { recursive: true });
    else if (await exists(to)) return;
    else if (entry.kind === "link") await copyLink(source, to, moves);
    else if (PNP_MAP.test(basename(to))) {
      const map = withMovedPackages(await readFile(source, "utf8"), dirname(source), dirname(to), moves);
      await writeFile(to, map, { mode: entry.mode, flag: "wx" });
    } else
      await (distinct.length > 0 ? copyRewritten(source, to, old, distinct) : copyWithTime(source, to, old));
  };
  await inSlices(entries, copy, signal);
}

/** The files under `output` that have not been written since they were copied from the checkout. */
export async function untouchedOutput(top: string, output: readonly string[]): Promise<string[]> {
  const files: string[] = [];
  for (const path of output)
    for (const entry of await listTree(join(top, path)))
      if (entry.kind === "file" && entry.mtime === COPY_TIME) files.push(at(path, entry.path));
  return files;
}

const names = z.record(z.string(), z.unknown()).catch({});
const manifest = z.looseObject({
  name: z.string().optional().catch(undefined),
  scripts: names,
  dependencies: names,
  devDependencies: names,
  peerDependencies: names,
});

/**
 * The packages whose copied output has not been rebuilt and is in use, because their `package.json` points into
 * it or other packages link to them.
 */
export async function builtPackages(top: string, output: readonly string[]): Promise<BuiltPackage[]> {
  const packages = new Map<string, BuiltPackage>();
  for (const path of output) {
    // A build may leave old files beside its new ones, so one new file counts as a build.
    const files = (await listTree(join(top, path))).filter(({ kind }) => kind === "file");
    if (files.length === 0 || files.some(({ mtime }) => mtime !== COPY_TIME)) continue;
    let folder = posix.dirname(path);
    while (folder !== "." && !(await exists(join(top, folder, "package.json"))))
      folder = posix.dirname(folder);
    const read = await readFile(join(top, folder, "package.json"), "utf8")
      .then((text) => manifest.parse(JSON.parse(text.trimStart())))
      .catch(() => undefined);
    if (!read) continue;
    const { name, main, module, exports, bin, types } = read;
    const entryPoints = JSON.stringify([main, module, exports, bin, types]).split('"');
    const isLinked =
      name !== undefined &&
      /^(dist|build|lib|out)$/.test(posix.relative(folder, path)) &&
      (await unlessMissing(realpath(join(top, "node_modules", name)))) === join(top, folder);
    if (!isLinked && !entryPoints.some((file) => isUnder(posix.join(folder, file), [path]))) continue;
    const needs = Object.keys({ ...read.dependencies, ...read.devDependencies, ...read.peerDependencies });
    const outputs = [...(packages.get(folder)?.outputs ?? []), path];
    packages.set(folder, { folder, name, needs, outputs, canBuild: "build" in read.scripts });
  }
  return [...packages.values()];
}

/** Caches, reports, logs, and the state of editors and other tools. */
const NOT_OUTPUT =
  /^(\.?(te?mp|cache|logs?)|.*[._-]cache|__pycache__|node_modules|coverage|htmlcov|test-results|playwright-report|storybook-static|target|obj|DerivedData|\.(git|hg|svn|idea|vscode.*|history|claude|skein.*|cursor|next|turbo|nx|vite|output|vercel|netlify|wrangler|serverless|terraform|gradle|tox|nox|direnv|nyc_output|pnpm-store|angular|aws|ssh|DS_Store))$/;
/** Compilers trust these files over what is on disk, and would skip work that the worktree needs. */
const BUILD_STATE = /\.(tsbuildinfo|pyc|log|pid|o|d)$/;
/** A folder with one of these is a cache, another repository, or a build that is tied to the checkout's path. */
const FOREIGN_MARK = /^(CACHEDIR\.TAG|CMakeCache\.txt|build\.ninja|\.git|pyvenv\.cfg|conda-meta)$/;
const OUTPUT_FOLDER = /^(dist|build|lib|out|gen|_|.*generated.*|.*\.egg-info|\.svelte-kit)$/i;
const CODE =
  /\.([cm]?[jt]sx?|vue|svelte|css|wasm|node|pyi?|pyd|so(\.\d+)*|dylib|dll|go|rs|java|kt|dart|rb|php|[ch](pp)?)$/;
const ALWAYS_SECRET =
  /^\.env|\.env$|^\.(npmrc|netrc|pypirc|dev\.vars)$|^id_[a-z\d]+$|\.(pem|key|p12|pfx|jks|keystore|tfstate|tfvars|sqlite3?|db)$/i;
const SECRET_WORD = /secret|credential|password|token|api.?key|service.?account/i;
/** A hand-written file that is ignored usually holds one machine's settings, and often its passwords. */
const LOCAL_SETTINGS = /(^|[._-])(local|private|env|keys?)[._-]|config|settings/i;
/** The rest of `.next` is a cache, but `next-env.d.ts` imports these. */
const NEXT_TYPES = ["types", "dev/types"];

/** The ignored paths that may be build output. A folder is given with a slash at its end, and returned without. */
function outputCandidates(ignored: readonly string[]): string[] {
  // Git lists both a folder and its contents if the folder is not ignored itself, but all that it holds is.
  const parents = new Set(ignored.map((path) => `${posix.dirname(path)}/`));
  const caches = ignored.filter((path) => parents.has(path) && NOT_OUTPUT.test(posix.basename(path)));
  return ignored.flatMap((listed) => {
    if (parents.has(listed) || caches.some((cache) => listed.startsWith(cache))) return [];
    const path = listed.replace(/\/$/, "");
    const name = posix.basename(path);
    const isFolder = path !== listed;
    if (isFolder && name === ".next") return NEXT_TYPES.map((types) => `${path}/${types}`);
    if (NOT_OUTPUT.test(name) || BUILD_STATE.test(name) || ALWAYS_SECRET.test(name)) return [];
    if (isFolder) return SECRET_WORD.test(name) ? [] : [path];
    const isInOutput = OUTPUT_FOLDER.test(posix.basename(posix.dirname(path)));
    if (/\.d\.ts$|generated|\.gen\.|_pb2|(^|\/)\.pnp\.|\.yarn\/install-state/i.test(path)) return [path];
    if (SECRET_WORD.test(name) || LOCAL_SETTINGS.test(name)) return [];
    return isInOutput || CODE.test(name) ? [path] : [];
  });
}

/** Whether to copy something that was found inside a candidate folder. */
function belongsInOutput(name: string): boolean {
  if (/^(\.?cache|__pycache__|node_modules)$/.test(name) || BUILD_STATE.test(name)) return false;
  return CODE.test(name) || !(ALWAYS_SECRET.test(name) || (SECRET_WORD.test(name) && name.includes(".")));
}

/** Whether a candidate folder is build output, judging by its name or the code in it. Other folders count as data. */
function isOutputFolder(path: string, files: readonly string[]): boolean {
  return OUTPUT_FOLDER.test(posix.basename(path)) || files.some((file) => CODE.test(file));
}

/** A package whose entry points are in copied build output. Paths are from the top of the worktree. */
export interface BuiltPackage {
  folder: string;
  name: string | undefined;
  needs: string[];
  outputs: string[];
  canBuild: boolean;
}

const NOT_SOURCE = /\.(md|txt)$|\.(test|spec)\.\w+$|(^|\/)(tests?|__tests__|docs|\.github)\//;

/**
 * The packages that the changed files make stale, in dependency order. A package is also stale if one of its
 * dependencies is, because it may bundle that dependency.
 */
export function outdatedPackages(
  packages: readonly BuiltPackage[],
  changed: readonly string[],
): BuiltPackage[] {
  const ordered = new Set<BuiltPackage>();
  const seen = new Set<BuiltPackage>();
  const visit = (one: BuiltPackage): boolean => {
    if (seen.has(one)) return ordered.has(one);
    seen.add(one);
    const needed = packages.filter(({ name }) => name !== undefined && one.needs.includes(name)).map(visit);
    const isSource = (path: string): boolean =>
      isUnder(path, [one.folder]) && !NOT_SOURCE.test(posix.relative(one.folder, path));
    if (needed.includes(true) || changed.some(isSource)) ordered.add(one);
    return ordered.has(one);
  };
  packages.forEach(visit);
  return [...ordered];
}

/** Kinds of source file, and the files that are built from them. */
const BUILT_FROM: [source: RegExp, output: RegExp][] = [
  [/\.(c|cc|cpp|h|hpp|pyx|pxd|rs|zig)$/, /\.(so|pyd|node|dylib|dll|wasm)$/],
  [/\.proto$/, /(_pb2?|\.pb)[._][\w.]+$/],
  [/\.prisma$/, /\.prisma$|\/prismaNamespace\.ts$/],
];

/** A file among `outputs` that was built from a changed file, as far as their names tell. */
export function outdatedFile(outputs: readonly string[], source: string): string | undefined {
  const kind = BUILT_FROM.find(([sources]) => sources.test(source))?.[1];
  const twin = /\.tsx?$/.test(source) ? source.replace(/\.tsx?$/, ".js") : undefined;
  return outputs.find((path) => path === twin || kind?.test(path));
}
