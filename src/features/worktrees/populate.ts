/**
 * All that a worktree gets beyond its tracked files: submodules, included files, dependencies, build output and
 * variables. Agents, verifiers and the landing's check get theirs here, so a command behaves alike in each.
 */
import { stat, writeFile } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import { unlessMissing, UsageError } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import type { Checkout } from "../../platform/git/repository.js";
import type { SnapshotOptions } from "../../platform/git/snapshot.js";
import { isUnderFolder } from "./build-output-rules.js";
import { placeOutput, planOutput, type OutputPlan } from "./build-output.js";
import {
  copyLinkedPackages,
  copySharedPackages,
  installerVariables,
  movesInto,
  placeDependencies,
  stampDependencies,
} from "./dependencies.js";
import { planDependencies, type DependencyPlan, type Package } from "./dependency-plan.js";
import { copyLink, copyWithTime, isRealFolder, link, listTree, makeFolder } from "./files.js";
import { ignoredIn, isUnder } from "./ignored-files.js";
import { environmentIn, type Move } from "./moved-paths.js";
import { PackageStore } from "./package-store.js";
import { findPythonInstalls, type PythonInstalls } from "./python.js";
import type { SharedPackage, WorktreeRecord } from "./records.js";
import { exists } from "./registry.js";
import { fillSubmodules } from "./submodules.js";

/** The user's checkout, and the project's folder within it. */
export interface Home {
  top: string;
  project: string;
  activeVenv?: string;
}

export interface EnvironmentOptions {
  /** The folder that holds the repository's worktrees. */
  root: string;
  home: Home;
  env: Record<string, string | undefined>;
  /** Gives a test of whether a Read rule hides a path of the user's checkout. */
  hiddenPaths?: () => Promise<(path: string) => boolean>;
}

/** What a checkout has, beside its snapshot, for the worktrees that are made from it. */
export interface Survey {
  from: string;
  included: string[];
  dependencies: DependencyPlan[];
  output: { plans: OutputPlan[]; tooLarge: string[] };
  python: PythonInstalls;
  /** The worktrees of one survey wait for the same copy of each package. */
  stored: Map<Package, Promise<string | undefined>>;
}

export type Provided = Pick<
  WorktreeRecord,
  "included" | "dependencies" | "shared" | "output" | "pythonPath" | "variables"
>;

const INCLUDE_FILE = ".worktreeinclude";
/** Holds what Skein adds to a worktree and the checkout does not have. It ignores itself. */
const OWN_FOLDER = ".skein-env";

export class WorktreeEnvironments {
  readonly packages: PackageStore;

  constructor(private readonly options: EnvironmentOptions) {
    this.packages = new PackageStore(join(options.root, ".packages"));
  }

  async survey({ git, top }: Checkout): Promise<Survey> {
    const { home, env, hiddenPaths } = this.options;
    const [ignored, wanted, isHidden] = await Promise.all([
      ignoredIn(git),
      wantedIn(git, home.project),
      hiddenPaths?.(),
    ]);
    const dependencies = await planDependencies(top, home.top, ignored, home.activeVenv);
    const folders = [OWN_FOLDER, ...dependencies.map(({ path }) => path)];
    const included = wanted.filter(
      (path) => !path.endsWith("/") && isUnder(path, ignored) && !isUnder(path, folders),
    );
    const isLeftOut = (path: string): boolean =>
      isUnder(path, folders) ||
      join(top, path) === dirname(dirname(this.options.root)) ||
      isHidden?.(join(home.top, path)) === true;
    const [output, python] = await Promise.all([
      planOutput(top, ignored, isLeftOut),
      findPythonInstalls(git, home, dependencies, env),
    ]);
    return { from: top, included, dependencies, output, python, stored: new Map() };
  }

  /** Fills a checkout of tracked files. With `share`, large packages are hard links that the caller must protect. */
  async populate(
    { git, top }: Checkout,
    survey: Survey,
    options: SnapshotOptions & { share: boolean },
  ): Promise<Provided & { problems: string[] }> {
    const { home, env } = this.options;
    const { share, signal } = options;
    const problems = await fillSubmodules(git, home.top, options);
    const moves = movesInto(top, [survey.from, home.top], survey.dependencies);
    const included = await copyIncluded(survey, top, moves);

    const storedCopy = (plan: DependencyPlan, one: Package): Promise<string | undefined> | undefined => {
      if (share && !survey.stored.has(one)) {
        const [original, source] = [join(plan.lender, one.path), join(plan.source, one.path)];
        survey.stored.set(one, this.packages.copyOf(original, source, one.entries, survey.from === home.top));
      }
      return share ? survey.stored.get(one) : undefined;
    };
    const plans: DependencyPlan[] = [];
    const shared: SharedPackage[] = [];
    for (const plan of survey.dependencies) {
      // A sparse checkout may have no place for the folder, and the commit may have tracked files there.
      if (!(await makePlaceFor(top, plan.path)) || (await exists(join(top, plan.path)))) continue;
      shared.push(...(await placeDependencies(plan, { top, moves, env, storedCopy, signal })));
      plans.push(plan);
    }
    const dependencies = plans.map(({ path, lender }) => ({ path, lender }));
    await ignoreAll(
      git,
      dependencies.map(({ path }) => path),
    );

    const output: string[] = [];
    for (const plan of survey.output.plans) {
      if (!(await makeFolder(top, dirname(plan.path)))) continue;
      await placeOutput(plan, survey.from, top, moves, signal);
      output.push(plan.path);
    }
    if (survey.output.tooLarge.length > 0)
      problems.push(
        `This ignored build output is too large to copy into a worktree: ${survey.output.tooLarge.join(", ")}. Build it there if it is needed.`,
      );

    const variables = installerVariables(plans);
    // Cargo goes by file times, so in a shared folder one worktree would run what another had built.
    if (env.CARGO_TARGET_DIR) variables.CARGO_TARGET_DIR = join(await ownFolderIn(top), "cargo");
    const pythonPath = await pythonPathIn(top, survey.python);
    return { included, dependencies, shared, output, pythonPath, variables, problems };
  }

  /** Returns the record of a worktree that shares no file with the user or another worktree. */
  async makePrivate(record: WorktreeRecord, signal?: AbortSignal): Promise<WorktreeRecord> {
    if (record.shared) {
      const isUnchanged = record.dependencyStamp === (await stampDependencies(record));
      await copySharedPackages(record.path, record.shared, signal);
      const own = { ...record, shared: [] };
      return isUnchanged ? { ...own, dependencyStamp: await stampDependencies(own) } : own;
    }
    if (!record.privateFor) await copyLinkedPackages(record, this.movesOf(record), signal);
    return { ...record, shared: [], privateFor: "agent" };
  }

  /** What to add to the environment of a command that runs in a worktree. */
  variablesOf(record: WorktreeRecord): Record<string, string> {
    return {
      ...record.variables,
      ...environmentIn(this.options.env, this.movesOf(record), record.pythonPath),
    };
  }

  private movesOf({ path, dependencies }: WorktreeRecord): Move[] {
    return movesInto(path, [this.options.home.top], dependencies);
  }
}

/** Whether a write to the worktree's dependencies could reach anybody else's. */
export function sharesPackages({ shared, dependencies, privateFor }: WorktreeRecord): boolean {
  return shared ? shared.length > 0 : dependencies.length > 0 && !privateFor;
}

async function wantedIn(git: Git, project: string): Promise<string[]> {
  const files = ["", project].map((folder) => join(git.cwd, folder, INCLUDE_FILE));
  const found = await Promise.all(files.map((file) => unlessMissing(stat(file))));
  // Git would wait for ever on a named pipe.
  const odd = files.find((_, index) => found[index]?.isFile() === false);
  if (odd)
    throw new UsageError(`${odd} is not a regular file. Replace it with a list of patterns, or remove it.`);
  if (!found.some(Boolean)) return [];
  return git.fields(["ls-files", "-z", "--others", "--ignored", `--exclude-per-directory=${INCLUDE_FILE}`]);
}

async function copyIncluded({ from, included }: Survey, top: string, moves: Move[]): Promise<string[]> {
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
async function ignoreAll(git: Git, folders: string[]): Promise<void> {
  if (folders.length === 0) return;
  const input = folders.map((folder) => `./${folder}\0`).join("");
  const ignored = await git.fields(["check-ignore", "-z", "--stdin"], { input, tolerate: [1, 128] });
  for (const folder of folders.filter(
    (folder) => !ignored.some((one) => isUnderFolder(posix.normalize(one), folder)),
  ))
    await writeFile(join(git.cwd, folder, ".gitignore"), "*\n", { flag: "wx" }).catch(() => undefined);
}

async function ownFolderIn(top: string): Promise<string> {
  if (!(await makeFolder(top, OWN_FOLDER)))
    throw new Error(`${OWN_FOLDER} in the project must not be a symlink.`);
  await writeFile(join(top, OWN_FOLDER, ".gitignore"), "*\n", { flag: "wx" }).catch(() => undefined);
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
