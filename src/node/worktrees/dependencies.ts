import { mkdir, readdir, readFile, readlink, rename, stat, unlink, writeFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, posix, resolve } from "node:path";
import { isInside } from "../../core/toolkit/place.js";
import type { Move } from "../../core/worktrees/environment.js";
import { unlessMissing } from "../missing.js";
import { copyLink, copyRewritten, copyTree, eachOf, isRealFolder, link } from "./copy.js";
import { copyDependents, planNodeModules, planVirtualEnvironment, type Step } from "./dependency-plan.js";
import type { DependencyFolder } from "./records.js";
import { exists, removeFolder } from "./registry.js";

export interface DependencyPlan extends DependencyFolder {
  /** The folder to make a likeness of. It is not the lender when the parent is itself in a worktree. */
  source: string;
  steps: Step[];
}

/** Stands in for an activated virtual environment that lives outside the project. */
const OUTSIDE_VENV = ".skein-venv";

/** `ignored` are the ignored paths of the checkout `from`. `home` is the user's own checkout. */
export async function planDependencies(
  from: string,
  home: string,
  ignored: string[],
  activeVenv?: string,
): Promise<DependencyPlan[]> {
  const node: DependencyPlan[] = [];
  const python: DependencyPlan[] = [];
  const at = (path: string): Omit<DependencyPlan, "steps"> => ({
    path,
    source: join(from, path),
    lender: path === OUTSIDE_VENV && activeVenv ? activeVenv : join(home, path),
  });
  // A virtual environment may ignore its own files, and is then not listed as a whole.
  const candidates = new Set(ignored.map((path) => path.replace(/\/(pyvenv\.cfg)?$/, "")));
  await eachOf([...candidates], async (path) => {
    const { source } = at(path);
    // A link in an agent's worktree could lead to files that the agent may not read.
    if (from !== home && !(await isRealFolder(source))) return;
    if (posix.basename(path) === "node_modules" && (await unlessMissing(stat(source)))?.isDirectory())
      node.push({ ...at(path), steps: await planNodeModules(source) });
    else if (await exists(join(source, "pyvenv.cfg")))
      python.push({ ...at(path), steps: await planVirtualEnvironment(source) });
  });
  if (
    activeVenv &&
    !isInside(home, activeVenv) &&
    !candidates.has(OUTSIDE_VENV) &&
    (await exists(join(activeVenv, "pyvenv.cfg")))
  )
    python.push({ ...at(OUTSIDE_VENV), source: activeVenv, steps: await planVirtualEnvironment(activeVenv) });
  await copyDependents(from, node);
  return [...node, ...python];
}

/** Where the user's folders are in a worktree, the most particular first. */
export function movesInto(top: string, checkouts: string[], dependencies: DependencyFolder[]): Move[] {
  const lent = dependencies.map(({ lender, path }): Move => [lender, join(top, path)]);
  return [[top, top], ...lent, ...checkouts.map((checkout): Move => [checkout, top])];
}

/** False if the worktree has no place for it, as outside a sparse checkout, or has tracked files there. */
export async function provide(
  { path, source, lender, steps }: DependencyPlan,
  top: string,
  checkouts: string[],
): Promise<boolean> {
  const folder = join(top, path);
  if (!(await isRealFolder(dirname(folder))) || (await exists(folder))) return false;
  const moves = movesInto(top, checkouts, [{ path, lender }]);
  await mkdir(folder);
  for (const step of steps) if (step.kind === "folder") await mkdir(join(folder, step.path));
  await eachOf(steps, (step) => unlessMissing(apply(step)));
  // It is ignored here even if it was ignored in the user's checkout by a rule that did not come along.
  await writeFile(join(folder, ".gitignore"), "*\n", { flag: "wx" }).catch(() => undefined);
  return true;

  async function apply({ path, kind }: Step): Promise<void> {
    const [from, to, lent] = [join(source, path), join(folder, path), join(lender, path)];
    if (kind === "script") await copyRewritten(from, to, moves);
    // Only the user's packages are borrowed: another worktree may be removed first.
    else if (kind === "package" && source === lender) await link(lent, to);
    else if (kind === "link")
      await ((await leadsTo(from, lent)) ? link(lent, to) : copyLink(from, to, moves));
    else if (kind !== "folder") await copyTree(from, to, moves);
  }
}

async function leadsTo(path: string, target: string): Promise<boolean> {
  return resolve(dirname(path), await readlink(path)) === target;
}

/** Replaces every borrowed package by a copy. It may be stopped at any point, and run again. */
export async function makePrivate(
  top: string,
  home: string,
  dependencies: DependencyFolder[],
  signal?: AbortSignal,
): Promise<void> {
  const moves = movesInto(top, [home], dependencies);
  for (const { path, lender } of dependencies)
    if (await isRealFolder(join(top, path))) await visit(join(top, path), lender);

  async function visit(folder: string, lender: string): Promise<void> {
    const entries = await readdir(folder, { withFileTypes: true });
    await eachOf(
      entries.filter(({ name }) => !name.startsWith(".skein-copy-")),
      async (entry) => {
        const [path, lent] = [join(folder, entry.name), join(lender, entry.name)];
        if (entry.isDirectory()) return visit(path, lent);
        if (!entry.isSymbolicLink() || !(await leadsTo(path, lent))) return;
        // Beside the link, so that relative links inside it hold before and after the rename.
        const copy = join(folder, `.skein-copy-${entry.name}`);
        await removeFolder(copy);
        if (!(await exists(lent))) return unlink(path);
        await copyTree(lent, copy, moves, signal);
        await unlink(path);
        await rename(copy, path);
      },
    );
  }
}

/** Pnpm and uv install hard links to one store, so a package edited in a worktree would change the user's too. */
export function installerVariables(plans: DependencyPlan[]): Record<string, string> {
  const has = (name: string): boolean => plans.some(({ steps }) => steps.some(({ path }) => path === name));
  const method = "clone-or-copy";
  return {
    ...(has(".pnpm") && {
      npm_config_package_import_method: method,
      pnpm_config_package_import_method: method,
    }),
    ...(has("pyvenv.cfg") && process.platform !== "darwin" && { UV_LINK_MODE: "copy" }),
  };
}

/**
 * The folders of a worktree that Python must search first. With them, even the user's own interpreter, whose
 * editable installs name the user's checkout, imports the worktree's code.
 */
export async function pythonPathOf(top: string, project: string, plans: DependencyPlan[]): Promise<string[]> {
  const environments = plans.filter(({ path }) => basename(path) !== "node_modules");
  if (environments.length === 0) {
    const marks = await Promise.all(
      ["pyproject.toml", "setup.py"].map((name) => exists(join(project, name))),
    );
    if (!marks.includes(true)) return [];
    return [(await exists(join(project, "src"))) ? join(project, "src") : project];
  }
  const found = new Set<string>();
  for (const { path, steps } of environments)
    for (const step of steps.filter(
      ({ kind, path }) => kind === "script" && /\.pth$|__editable__.*\.py$/.test(path),
    )) {
      const text = (await unlessMissing(readFile(join(top, path, step.path), "utf8"))) ?? "";
      for (const folder of step.path.endsWith(".pth") ? text.split(/\r?\n/) : mappedRoots(text))
        if (isAbsolute(folder) && isInside(top, folder)) found.add(folder);
    }
  return [...found];
}

/** Setuptools writes `MAPPING = {'name': '/path/to/name'}` into the finder of an editable install. */
function mappedRoots(finder: string): string[] {
  const pairs = (/^MAPPING.*$/m.exec(finder)?.[0] ?? "").matchAll(/'(\w+)': '([^']+)'/g);
  return [...pairs].flatMap(([, name, path = ""]) => (basename(path) === name ? [dirname(path)] : []));
}
