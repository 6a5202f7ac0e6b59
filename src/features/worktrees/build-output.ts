/** Copies a checkout's ignored build output into a worktree, and finds the copies that a change has outdated. */
import { mkdirSync } from "node:fs";
import { readFile, realpath, writeFile } from "node:fs/promises";
import { basename, dirname, join, posix } from "node:path";
import * as z from "zod";
import { unlessMissing } from "../../platform/errors.js";
import {
  belongsInOutput,
  isForeignMark,
  isOutputFolder,
  isUnderFolder,
  outputCandidates,
  type BuiltPackage,
} from "./build-output-rules.js";
import {
  at,
  copyLink,
  copyRewritten,
  copyWithTime,
  exists,
  inSlices,
  isRealFolder,
  listTree,
  type Entry,
} from "./files.js";
import { withMovedPackages, type Move } from "./moved-paths.js";

export interface OutputPlan {
  /** An ignored file or folder, from the top of the checkout. */
  path: string;
  entries: Entry[];
}

const MAX_FILES = 10_000;
const MAX_BYTES = 200 * 1024 * 1024;
/**
 * The time that every copy gets. It is older than any source, so a tool that compares times builds again. It
 * also tells a copy from a file that has been written since.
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
    if (found.some((plan) => isUnderFolder(plan.path, path))) continue;
    if (!(await isRealFolder(dirname(join(from, path))))) continue;
    let [count, bytes, isForeign] = [0, 0, false];
    const entries = await listTree(join(from, path), (entry) => {
      const name = posix.basename(entry.path);
      isForeign ||= isForeignMark(name);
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
  // In built code, a checkout such as /app cannot be told from a URL's path.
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

/** The files under `output` that are still the checkout's, because nothing in the worktree has written them. */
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

/** The packages that are used through output that is still as it was copied: their `package.json` points into it, or others link to them. */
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
    if (!isLinked && !entryPoints.some((file) => isUnderFolder(path, posix.join(folder, file)))) continue;
    const needs = Object.keys({ ...read.dependencies, ...read.devDependencies, ...read.peerDependencies });
    const outputs = [...(packages.get(folder)?.outputs ?? []), path];
    packages.set(folder, { folder, name, needs, outputs, canBuild: "build" in read.scripts });
  }
  return [...packages.values()];
}
