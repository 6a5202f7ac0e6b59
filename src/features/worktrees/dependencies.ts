/** Puts real dependency folders into a worktree, and turns shared packages into private copies. */
import { linkSync, mkdirSync, rmSync } from "node:fs";
import { lstat, mkdir, readlink, rm, unlink } from "node:fs/promises";
import { basename, dirname, join, posix, resolve } from "node:path";
import type { Environment } from "../../platform/environment.js";
import { unlessMissing } from "../../platform/errors.js";
import { startGroup } from "../../platform/process/process-group.js";
import { findProgram } from "../../platform/process/shells.js";
import { rename } from "../../platform/storage/files.js";
import { isInstalled, mayNameCheckout, type DependencyPlan, type Package } from "./dependency-plan.js";
import {
  allFinished,
  at,
  copyLink,
  copyRewritten,
  copyWithTime,
  fingerprintOf,
  inSlices,
  isRealFolder,
  listTree,
  removeFolder,
  type Entry,
} from "./file-operations.js";
import type { Move } from "./moved-paths.js";
import type { DependencyFolder, SharedPackage, WorktreeRecord } from "./records.js";

export interface Placement {
  top: string;
  moves: Move[];
  env: Environment;
  /** The stored copy of a package, to take hard links from. Without one, the package is copied. */
  storedCopy(plan: DependencyPlan, one: Package): Promise<string | undefined> | undefined;
  signal?: AbortSignal;
}

type CpFlags = Partial<Record<NodeJS.Platform, string[]>>;

const COPY_PREFIX = ".skein-copy-";
/** Node cannot clone a file on macOS, so the system's `cp` does it. */
const CLONE_FLAGS: CpFlags = {
  linux: ["-a", "--reflink=always"],
  darwin: ["-cRp"],
};
const LINK_FLAGS: CpFlags = { linux: ["-al"] };
/** Starting `cp` takes about as long as making this many hard links. */
const MIN_FILES_FOR_CP = 500;

const isHuge = ({ entries }: Package): boolean => entries.length >= MIN_FILES_FOR_CP;

/** Maps the user's folders to their copies in a worktree, innermost first. */
export function movesInto(top: string, checkouts: string[], dependencies: DependencyFolder[]): Move[] {
  const folders = dependencies.map(({ lender, path }): Move => [lender, join(top, path)]);
  return [[top, top], ...folders, ...checkouts.map((checkout): Move => [checkout, top])];
}

/** Makes one dependency folder, and returns the packages in it that are hard links. */
export async function placeDependencies(
  plan: DependencyPlan,
  placement: Placement,
): Promise<SharedPackage[]> {
  const { top, env, signal } = placement;
  const folder = join(top, plan.path);
  const isCloned = await (plan.canClone ??= canClone(plan, dirname(folder), env));
  // Asking for every package at once lets the store copy large files while this thread links small ones.
  const storing = isCloned ? [] : plan.large.map((one) => placement.storedCopy(plan, one));
  const shared = new Set<Package>();

  const place = async (one: Package): Promise<void> => {
    signal?.throwIfAborted();
    const [from, to] = [at(plan.source, one.path), at(folder, one.path)];
    await mkdir(dirname(to), { recursive: true });
    if (isCloned && (await runCp(CLONE_FLAGS, from, to, env))) return;
    const stored = await placement.storedCopy(plan, one);
    if (stored) shared.add(one);
    if (stored && isHuge(one) && (await runCp(LINK_FLAGS, stored, to, env))) return;
    const placeEntry = (entry: Entry): Promise<void> | void => {
      const path = at(to, entry.path);
      if (entry.kind === "folder") return mkdirSync(path);
      if (!stored || !tryLink(at(stored, entry.path), path))
        return copyWithTime(at(from, entry.path), path, entry);
    };
    await inSlices(one.entries, placeEntry, signal);
  };
  // Huge packages are linked by `cp`, on another core, while this thread links the others.
  const lanes = [true, false].map(async (huge) => {
    for (const one of plan.large) if (isHuge(one) === huge) await place(one);
  });
  await allFinished([...storing, ...lanes]);

  const moves: Move[] = [[plan.source, folder], ...placement.moves];
  await inSlices(
    plan.rest,
    (entry) => {
      // A clone also holds the symlinks and launchers of its package, which still name the checkout.
      if (isCloned && entry.kind !== "folder") rmSync(at(folder, entry.path), { force: true });
      return copyEntry(plan.source, folder, entry, moves);
    },
    signal,
  );
  const paths = plan.large.filter((one) => shared.has(one)).map((one) => posix.join(plan.path, one.path));
  return Promise.all(paths.map(async (path) => ({ path, inode: await inodeOf(join(top, path)) })));
}

function copyEntry(source: string, folder: string, entry: Entry, moves: Move[]): Promise<void> | void {
  const [from, to] = [at(source, entry.path), at(folder, entry.path)];
  if (entry.kind === "folder") return void mkdirSync(to, { recursive: true });
  if (entry.kind === "link") return copyLink(from, to, moves);
  return mayNameCheckout(entry.path) ? copyRewritten(from, to, entry, moves) : copyWithTime(from, to, entry);
}

/** False if the file system has no hard links, the file has too many, or the stored copy was just removed. */
function tryLink(from: string, to: string): boolean {
  try {
    linkSync(from, to);
    return true;
  } catch {
    return false;
  }
}

/** Tests cloning on one file, since `cp` would otherwise fail on every file of a package before giving up. */
async function canClone(
  { source, large: [one] }: DependencyPlan,
  into: string,
  env: Environment,
): Promise<boolean> {
  const file = one?.entries.find(({ kind, size }) => kind === "file" && size > 0);
  if (!one || !file) return false;
  const trial = join(into, `${COPY_PREFIX}trial`);
  return runCp(CLONE_FLAGS, join(source, one.path, file.path), trial, env).finally(() =>
    rm(trial, { force: true }),
  );
}

/** Returns false, and leaves nothing behind, if `cp` fails or has no such flags on this system. */
async function runCp(allFlags: CpFlags, from: string, to: string, env: Environment): Promise<boolean> {
  const flags = allFlags[process.platform];
  const file = process.platform === "darwin" ? "/bin/cp" : flags && (await findProgram(env, "cp"));
  if (!flags || !file) return false;
  const group = await startGroup({ file, args: [...flags, from, to], cwd: "/", env });
  for (const stream of [group.stdout, group.stderr]) stream.resume();
  const exitCode = await group.exited;
  await group.end();
  if (exitCode !== 0) await removeFolder(to);
  return exitCode === 0;
}

async function inodeOf(path: string): Promise<string> {
  return String((await unlessMissing(lstat(path, { bigint: true })))?.ino);
}

/** A command may have renamed a folder above a shared package. The sandbox would then protect the wrong path. */
export async function areInPlace(top: string, shared: SharedPackage[]): Promise<boolean> {
  const checks = shared.map(async ({ path, inode }) => {
    const folder = join(top, path);
    return (await isRealFolder(folder)) && (await inodeOf(folder)) === inode;
  });
  return !(await Promise.all(checks)).includes(false);
}

/** Makes a worktree share no file with the user's `checkout` or another worktree, and returns its new record. */
export async function unsharePackages(
  record: WorktreeRecord,
  checkout: string,
  signal?: AbortSignal,
): Promise<WorktreeRecord> {
  if (record.shared) {
    const isUnchanged = record.dependencyStamp === (await stampDependencies(record));
    await copySharedPackages(record.path, record.shared, signal);
    const own = { ...record, shared: [] };
    return isUnchanged ? { ...own, dependencyStamp: await stampDependencies(own) } : own;
  }
  if (!record.privateFor) await copyLinkedPackages(record, checkout, signal);
  return { ...record, shared: [], privateFor: "agent" };
}

/** Whether a write to the worktree's dependencies could also change another worktree's or the user's. */
export function sharesPackages({ shared, dependencies, privateFor }: WorktreeRecord): boolean {
  return shared ? shared.length > 0 : dependencies.length > 0 && !privateFor;
}

/** Replaces each hard link with a copy. Safe to interrupt and run again. */
async function copySharedPackages(top: string, shared: SharedPackage[], signal?: AbortSignal): Promise<void> {
  const folders = (await areInPlace(top, shared)) ? shared.map(({ path }) => join(top, path)) : [top];
  for (const folder of folders) {
    const entries = await listTree(folder, ({ path }) => path !== ".git");
    await inSlices(
      entries.filter(({ kind, linkCount }) => kind === "file" && linkCount > 1),
      async (entry) => {
        const file = at(folder, entry.path);
        const copy = join(dirname(file), `${COPY_PREFIX}file`);
        rmSync(copy, { force: true });
        await copyWithTime(file, copy, entry);
        await rename(copy, file);
      },
      signal,
    );
  }
}

/** Version 0.1 gave a worktree a symlink to each of the user's packages. This replaces them by copies. */
async function copyLinkedPackages(
  { path: top, dependencies }: WorktreeRecord,
  checkout: string,
  signal?: AbortSignal,
): Promise<void> {
  const moves = movesInto(top, [checkout], dependencies);
  for (const { path, lender } of dependencies) {
    if (!(await isRealFolder(join(top, path)))) continue;
    const entries = await listTree(join(top, path), ({ path }) => !basename(path).startsWith(COPY_PREFIX));
    for (const entry of entries.filter(({ kind }) => kind === "link")) {
      const [link, original] = [join(top, path, entry.path), join(lender, entry.path)];
      if (resolve(dirname(link), await readlink(link)) !== original) continue;
      // The copy is made beside the link, so that relative links inside it still work after the rename.
      const copy = join(dirname(link), COPY_PREFIX + basename(link));
      await removeFolder(copy);
      await inSlices(await listTree(original), (file) => copyEntry(original, copy, file, moves), signal);
      await unlink(link);
      await unlessMissing(rename(copy, link));
    }
  }
}

/** A fingerprint of the installed packages. It skips tool caches, and shared packages since those are read-only. */
export async function stampDependencies({
  path: top,
  dependencies,
  shared,
}: WorktreeRecord): Promise<string> {
  const readOnly = new Set(shared?.map(({ path }) => path));
  const stamps: string[] = [];
  for (const { path: folder } of dependencies) {
    const counts = ({ path }: Entry): boolean => isInstalled(path) && !readOnly.has(at(folder, path));
    stamps.push(fingerprintOf(await listTree(join(top, folder), counts)));
  }
  return stamps.join(" ");
}

/** Pnpm and uv install hard links to one store, so a package edited in a worktree would change the user's too. */
export function installerVariables(plans: DependencyPlan[]): Record<string, string> {
  const has = (name: string): boolean =>
    plans.some(({ large, rest }) => [...large, ...rest].some(({ path }) => path === name));
  const method = "clone-or-copy";
  return {
    ...(has(".pnpm") && {
      npm_config_package_import_method: method,
      pnpm_config_package_import_method: method,
    }),
    ...(has(".yarn-state.yml") && { YARN_NM_MODE: "classic" }),
    ...(has("pyvenv.cfg") && process.platform !== "darwin" && { UV_LINK_MODE: "copy" }),
  };
}
