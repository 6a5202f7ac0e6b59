import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Git } from "../git/git.js";
import type { Checkout } from "../git/repository.js";
import type { SnapshotOptions } from "../git/snapshot.js";
import { unlessMissing } from "../missing.js";
import { copyTree, isRealFolder } from "./copy.js";
import {
  installerVariables,
  planDependencies,
  provide,
  pythonPathOf,
  type DependencyPlan,
} from "./dependencies.js";
import { ignoredIn, isUnder } from "./extras.js";
import type { WorktreeRecord } from "./records.js";
import { exists } from "./registry.js";
import { fillSubmodules } from "./submodules.js";

/** The user's checkout, and the project's folder within it. */
export interface Home {
  top: string;
  project: string;
  activeVenv?: string;
}

/** What a checkout has, beside its snapshot, for the worktrees that are made from it. */
export interface Survey {
  from: string;
  included: string[];
  dependencies: DependencyPlan[];
}

const INCLUDE_FILE = ".worktreeinclude";

export async function survey({ git, top }: Checkout, home: Home): Promise<Survey> {
  const [ignored, wanted] = await Promise.all([ignoredIn(git), wantedIn(git, home.project)]);
  const dependencies = await planDependencies(top, home.top, ignored, home.activeVenv);
  const folders = dependencies.map(({ path }) => path);
  const included = wanted.filter(
    (path) => !path.endsWith("/") && isUnder(path, ignored) && !isUnder(path, folders),
  );
  return { from: top, included, dependencies };
}

async function wantedIn(git: Git, project: string): Promise<string[]> {
  const lists = await Promise.all(["", project].map((folder) => exists(join(git.cwd, folder, INCLUDE_FILE))));
  if (!lists.includes(true)) return [];
  return git.fields(["ls-files", "-z", "--others", "--ignored", `--exclude-per-directory=${INCLUDE_FILE}`]);
}

export type Furnishings = Pick<WorktreeRecord, "included" | "dependencies" | "pythonPath" | "variables">;

/** Adds submodules, included files and dependencies to a checkout of tracked files. */
export async function furnish(
  { git, top }: Checkout,
  source: Survey,
  home: Home,
  options: SnapshotOptions,
): Promise<Furnishings & { problems: string[] }> {
  const problems = await fillSubmodules(git, home.top, options);
  const included: string[] = [];
  for (const path of source.included) {
    if (!(await makeFolder(top, dirname(path))) || (await exists(join(top, path)))) continue;
    await unlessMissing(copyTree(join(source.from, path), join(top, path), [[source.from, top]]));
    included.push(path);
  }
  const plans: DependencyPlan[] = [];
  for (const plan of source.dependencies) {
    options.signal?.throwIfAborted();
    if (await provide(plan, top, [source.from, home.top])) plans.push(plan);
  }
  const dependencies = plans.map(({ path, lender }) => ({ path, lender }));
  return {
    included,
    dependencies,
    pythonPath: await pythonPathOf(top, join(top, home.project), plans),
    variables: installerVariables(plans),
    problems,
  };
}

/** False if a link is on the way, since it could lead out of the worktree. */
export async function makeFolder(top: string, path: string): Promise<boolean> {
  if (path === ".") return true;
  if (!(await makeFolder(top, dirname(path)))) return false;
  if (!(await exists(join(top, path)))) await mkdir(join(top, path));
  return isRealFolder(join(top, path));
}
