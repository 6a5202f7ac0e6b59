import { stat, writeFile } from "node:fs/promises";
import { basename, dirname, join, posix, resolve } from "node:path";
import { unlessMissing, UsageError } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import type { Checkout } from "../../platform/git/repository.js";
import type { SnapshotOptions } from "../../platform/git/snapshot.js";
import { placeOutput, planOutput, type OutputPlan } from "./build-output.js";
import { installerVariables, movesInto, placeDependencies, stampDependencies } from "./dependencies.js";
import { planDependencies, type DependencyPlan, type Package } from "./dependency-plan.js";
import {
  copyLink,
  copyWithTime,
  exists,
  isRealFolder,
  isUnder,
  link,
  listTree,
  makeFolder,
} from "./file-operations.js";
import { copyGeneratedHooks, copyHookTools } from "./git-hooks.js";
import { ignoredAmong, ignoredIn, stampIgnored } from "./ignored-files.js";
import { inspect, keepStrayCommits } from "./inspect.js";
import { environmentIn, type Move } from "./moved-paths.js";
import { findPythonInstalls, type PythonInstalls } from "./python.js";
import { isScratch, type SharedPackage, type WorktreeRecord } from "./records.js";
import { setAsideLateFiles, setAsideOf } from "./removed-worktree-files.js";
import { WorktreeStore } from "./store.js";
import { fillSubmodules, submodulesOf } from "./submodules.js";

/**
 * Makes a worktree: its tracked files, submodules, included files, dependencies, build output and variables.
 * Agents, verifiers and the landing's check all get theirs here, so a command behaves alike in each. The record
 * is written before each step, so that a step can be run again after a kill.
 */

/**
 * Creates the folder from scratch, with the branch at `tip`. Call `markReady` afterwards. Worktrees requested before a
 * scan of their source checkout began share that scan. `askedAt` is from `performance.now()`.
 */
export async function createWorktree(
  store: WorktreeStore,
  draft: WorktreeRecord,
  tip: string,
  signal?: AbortSignal,
  askedAt?: number,
): Promise<{ record: WorktreeRecord; problems: string[]; scan: CheckoutScan }> {
  const { sparseCheckout, maxUntrackedBytes, worktreeSetup } = store.settings();
  const worktree = store.gitOf(draft.slug);
  // The git directory of a folder that the user deleted is about to be replaced, with its stash and branches.
  if (draft.ready && (await worktree.hasGitDirectories()))
    await keepStrayCommits(store, draft, await inspect(store, draft));
  await setAsideLateFiles(store, draft);
  const cleared = { gone: undefined, goneAt: undefined, privateFor: undefined };
  const record = await store.records.write({ ...draft, ...cleared, ready: false, tip });
  const scanning = store.scan(record.from, askedAt);
  scanning.catch(() => undefined);

  const detached = isScratch(record);
  await worktree.erase();
  if (!detached) await store.refs.setBranch(record.slug, record.base, tip);
  const config = await worktree.create(tip, { detached, sparse: detached ? [] : sparseCheckout, signal });
  const checkout = store.checkoutOf(record.slug);
  if (config.hooksFolder) await copyGeneratedHooks(store.repository, config.hooksFolder, checkout.top);
  const [isHidden, scan] = await Promise.all([store.hiddenIn(), scanning]);
  const { problems, ...added } = await populate(store, checkout, scan, {
    // A check and a set-up command run outside the sandbox, where nothing protects a shared file.
    share: !detached && !worktreeSetup?.trim(),
    maxUntrackedBytes,
    isHidden,
    signal,
  });
  await copyHookTools(store.repository, config.hooksPath, checkout.top, isHidden);
  return { record: { ...record, ...added }, problems, scan };
}

/** Marks the worktree as ready and records its current contents. Any later change counts as the agent's work. */
export async function markReady(store: WorktreeStore, record: WorktreeRecord): Promise<WorktreeRecord> {
  const checkout = store.checkoutOf(record.slug);
  const [stamps, dependencyStamp] = record.throwaway
    ? [{}]
    : await Promise.all([
        stampIgnored(checkout, record, await submodulesOf(checkout.git)),
        stampDependencies(record),
      ]);
  const readyAt = record.readyAt ?? Date.now();
  const ready = { ...record, stamps, dependencyStamp, ready: true, readyAt, tip: undefined };
  await store.records.write(ready);
  await setAsideOf(store, ready).putBack(ready.path);
  return ready;
}

/** The ignored files and installs that a new worktree takes from a checkout, in addition to its snapshot. */
export interface CheckoutScan {
  from: string;
  included: string[];
  dependencies: DependencyPlan[];
  output: { plans: OutputPlan[]; tooLarge: string[] };
  python: PythonInstalls;
}

const INCLUDE_FILE = ".worktreeinclude";
/** The folder for files that Skein generates in a worktree. Its own `.gitignore` hides it from git. */
const OWN_FOLDER = ".skein-env";

/** Looks through the checkout at `from`, which is the user's or a parent agent's worktree. */
export async function scanCheckout(store: WorktreeStore, from: string): Promise<CheckoutScan> {
  const { env, hiddenPaths } = store.options;
  const home = { top: store.repository.top, project: store.project };
  const isWorktree = dirname(from) === store.root && (await store.gitOf(basename(from)).hasGitDirectories());
  const { git, top } = isWorktree ? store.checkoutOf(basename(from)) : store.repository;
  const [ignored, wanted, isHidden] = await Promise.all([
    ignoredIn(git),
    listIncluded(git, home.project),
    hiddenPaths?.(),
  ]);
  const dependencies = await planDependencies(
    top,
    home.top,
    ignored,
    env.VIRTUAL_ENV && resolve(env.VIRTUAL_ENV),
  );
  const folders = [OWN_FOLDER, ...dependencies.map(({ path }) => path)];
  const included = wanted.filter(
    (path) => !path.endsWith("/") && isUnder(path, ignored) && !isUnder(path, folders),
  );
  const isLeftOut = (path: string): boolean =>
    isUnder(path, folders) ||
    join(top, path) === dirname(dirname(store.root)) ||
    isHidden?.(join(home.top, path)) === true;
  const [output, python] = await Promise.all([
    planOutput(top, ignored, isLeftOut),
    findPythonInstalls(git, home, dependencies, env),
  ]);
  return { from: top, included, dependencies, output, python };
}

/** Adds everything but the tracked files. With `share`, large packages are hard links that the caller must protect. */
async function populate(
  store: WorktreeStore,
  { git, top }: Checkout,
  scan: CheckoutScan,
  options: SnapshotOptions & { share: boolean },
): Promise<Partial<WorktreeRecord> & { problems: string[] }> {
  const {
    repository: home,
    options: { env },
  } = store;
  const { share, signal } = options;
  const problems = await fillSubmodules(git, home.top, options);
  const moves = movesInto(top, [scan.from, home.top], scan.dependencies);
  const included = await copyIncluded(scan, top, moves);

  const storedCopy = (plan: DependencyPlan, one: Package): Promise<string | undefined> | undefined =>
    share ? store.packages.copyOf(plan, one, scan.from === home.top) : undefined;
  const plans: DependencyPlan[] = [];
  const shared: SharedPackage[] = [];
  for (const plan of scan.dependencies) {
    // A sparse checkout may lack the parent folder, or the commit may have tracked files at this path.
    if (!(await makePlaceFor(top, plan.path)) || (await exists(join(top, plan.path)))) continue;
    shared.push(...(await placeDependencies(plan, { top, moves, env, storedCopy, signal })));
    plans.push(plan);
  }
  const dependencies = plans.map(({ path, lender }) => ({ path, lender }));
  await ignoreAll(git, plans);

  const output: string[] = [];
  for (const plan of scan.output.plans) {
    if (!(await makeFolder(top, dirname(plan.path)))) continue;
    await placeOutput(plan, scan.from, top, moves, signal);
    output.push(plan.path);
  }
  if (scan.output.tooLarge.length > 0)
    problems.push(
      `This ignored build output is too large to copy into a worktree: ${scan.output.tooLarge.join(", ")}. Build it there if it is needed.`,
    );

  const variables = installerVariables(plans);
  // Cargo relies on file times, so with a shared target folder one worktree would run what another had built.
  if (env.CARGO_TARGET_DIR) variables.CARGO_TARGET_DIR = join(await ownFolderIn(top), "cargo");
  const pythonPath = await pythonPathIn(top, scan.python);
  return { included, dependencies, shared, output, pythonPath, variables, problems };
}

/** What to add to the environment of a command that runs in a worktree. */
export function variablesOf(store: WorktreeStore, record: WorktreeRecord): Record<string, string> {
  const moves = movesInto(record.path, [store.repository.top], record.dependencies);
  return { ...record.variables, ...environmentIn(store.options.env, moves, record.pythonPath) };
}

async function listIncluded(git: Git, project: string): Promise<string[]> {
  const files = ["", project].map((folder) => join(git.cwd, folder, INCLUDE_FILE));
  const found = await Promise.all(files.map((file) => unlessMissing(stat(file))));
  // Git would wait for ever on a named pipe.
  const odd = files.find((_, index) => found[index]?.isFile() === false);
  if (odd)
    throw new UsageError(`${odd} is not a regular file. Replace it with a list of patterns, or remove it.`);
  if (!found.some(Boolean)) return [];
  return git.fields(["ls-files", "-z", "--others", "--ignored", `--exclude-per-directory=${INCLUDE_FILE}`]);
}

async function copyIncluded({ from, included }: CheckoutScan, top: string, moves: Move[]): Promise<string[]> {
  const copied: string[] = [];
  for (const path of included) {
    const [source, to] = [join(from, path), join(top, path)];
    const [entry] = await listTree(source);
    if (!entry || !(await makeFolder(top, dirname(path))) || (await exists(to))) continue;
    await (entry.kind === "link" ? copyLink(source, to, moves) : copyWithTime(source, to, entry));
    copied.push(path);
  }
  return copied;
}

/** The folder that holds `.yarn/cache` or `vendor/bundle` may itself have no tracked file. */
async function makePlaceFor(top: string, path: string): Promise<boolean> {
  const parent = posix.dirname(path);
  if (!/(^|\/)(\.yarn|vendor)$/.test(parent)) return isRealFolder(join(top, parent));
  return (await isRealFolder(join(top, dirname(parent)))) && makeFolder(top, parent);
}

/** A folder may be ignored in the user's checkout by a rule that the worktree does not have. */
async function ignoreAll(git: Git, plans: DependencyPlan[]): Promise<void> {
  const folders = plans.map(({ path }) => path);
  const ignored = await ignoredAmong(git, folders);
  for (const folder of folders) if (!ignored.includes(folder)) await ignoreContents(join(git.cwd, folder));
}

async function ignoreContents(folder: string): Promise<void> {
  await writeFile(join(folder, ".gitignore"), "*\n", { flag: "wx" }).catch(() => undefined);
}

async function ownFolderIn(top: string): Promise<string> {
  if (!(await makeFolder(top, OWN_FOLDER)))
    throw new Error(`${OWN_FOLDER} in the project must not be a symlink.`);
  await ignoreContents(join(top, OWN_FOLDER));
  return join(top, OWN_FOLDER);
}

async function pythonPathIn(top: string, { roots, aliases }: PythonInstalls): Promise<string[]> {
  const folders = roots.map((root) => join(top, root));
  if (aliases.length === 0) return folders;
  const folder = join(await ownFolderIn(top), "python");
  for (const { name, path } of aliases) {
    // Setuptools leaves the extension off a module that is a single file.
    const file = (await exists(join(top, path))) ? path : `${path}.py`;
    const alias = join(folder, ...name.split(".")) + (file.endsWith(".py") ? ".py" : "");
    if (await exists(alias)) continue;
    if (await makeFolder(top, join(OWN_FOLDER, "python", ...name.split(".").slice(0, -1))))
      await link(join(top, file), alias);
  }
  return [...folders, folder];
}
