/** Finds a checkout's dependency folders and reads each once, for any number of worktrees. */
import { realpath } from "node:fs/promises";
import { join, posix } from "node:path";
import { unlessMissing } from "../../platform/errors.js";
import { isInside } from "../../platform/paths.js";
import { eachOf, exists, isRealFolder, listTree, type Entry } from "./file-operations.js";
import type { DependencyFolder } from "./records.js";

export interface Package {
  /** From the dependency folder. */
  path: string;
  /** Its folders, and the files that are the same in every worktree. Paths are from the package. */
  entries: Entry[];
}

export interface DependencyPlan extends DependencyFolder {
  /** The folder to copy. It differs from the user's folder (`lender`) when the parent agent is itself in a worktree. */
  source: string;
  /** The packages that are worth sharing between worktrees. */
  large: Package[];
  /** All that `large` does not hold, symlinks and launchers inside large packages included. */
  rest: Entry[];
  /** Whether the file system can clone these files. The first worktree finds out for all. */
  canClone?: Promise<boolean>;
}

/** Stands in for an activated virtual environment that lives outside the project. */
const OUTSIDE_VENV = ".skein-venv";
const DEPENDENCY_FOLDER = /(^|\/)(node_modules|vendor|vendor\/bundle|\.yarn\/(cache|unplugged))$/;
const CACHE = /^\.(cache|tmp|temp|vite.*|astro|nx|turbo)$|(^|site-packages\/)__pycache__$|\.tsbuildinfo$/;
/** Where pnpm, Bun, Deno and Yarn keep each package together with links to those that it needs. */
const VIRTUAL_STORE = /^\.(pnpm|bun|deno|store)(\/|$)/;
const NAMES_CHECKOUT =
  /^((bin|Scripts)\/)?[^/]+(?<!\.zip)$|(^|\/)(\.bin|site-packages)\/[^/]+$|\.dist-info\/direct_url\.json$/;

/** The sandbox mounts each shared package read-only for every command, and each mount takes time. */
const MAX_SHARED = 128;
const MIN_SHARED_BYTES = 64 * 1024;
const BLOCK_BYTES = 4096;

/** Whether a file in a dependency folder is a launcher or installer metadata, which may contain absolute paths. */
export function mayNameCheckout(path: string): boolean {
  return NAMES_CHECKOUT.test(path);
}

/** Whether a path in a dependency folder was installed, and is not something that a tool wrote as it ran. */
export function isInstalled(path: string): boolean {
  return VIRTUAL_STORE.test(path)
    ? !path.endsWith("/.cache")
    : !/^\.|(^|\/)(__pycache__|\.cache)$/.test(path);
}

/** `ignored` are the ignored paths of the checkout `from`. `home` is the user's own checkout. */
export async function planDependencies(
  from: string,
  home: string,
  ignored: string[],
  activeVenv?: string,
): Promise<DependencyPlan[]> {
  const found: Omit<DependencyPlan, "large" | "rest">[] = [];
  // A folder may ignore its own files, as virtual environments do, and is then not listed as a whole.
  const candidates = new Set(ignored.map((path) => path.replace(/\/(pyvenv\.cfg)?$/, "")));
  for (const path of ignored.filter((path) => /(^|\/)\.yarn\/$/.test(path)))
    candidates.add(`${path}cache`).add(`${path}unplugged`);
  await eachOf([...candidates], async (path) => {
    const folder = join(from, path);
    if (!DEPENDENCY_FOLDER.test(path) && !(await exists(join(folder, "pyvenv.cfg")))) return;
    // A symlink in an agent's worktree could lead to files that the agent may not read.
    if (from !== home && !(await isRealFolder(folder))) return;
    const source = await unlessMissing(realpath(folder));
    const lender = path === OUTSIDE_VENV && activeVenv ? activeVenv : join(home, path);
    if (source) found.push({ path, source, lender });
  });
  if (
    activeVenv &&
    !isInside(home, activeVenv) &&
    !candidates.has(OUTSIDE_VENV) &&
    (await exists(join(activeVenv, "pyvenv.cfg")))
  )
    found.push({ path: OUTSIDE_VENV, source: await realpath(activeVenv), lender: activeVenv });

  const listed = [];
  for (const folder of found.sort((a, b) => (a.path < b.path ? -1 : 1))) {
    const entries = await listTree(folder.source, ({ path }) => !CACHE.test(path));
    if (entries[0]?.kind === "folder")
      listed.push({ folder, entries, packages: packagesIn(folder.path, entries) });
  }
  const largest = new Set(
    listed
      .flatMap(({ packages }) => packages)
      .filter(({ bytes }) => bytes >= MIN_SHARED_BYTES)
      .sort((a, b) => b.bytes - a.bytes)
      .slice(0, MAX_SHARED),
  );
  return listed.map(({ folder, entries, packages }) => {
    const large = packages.filter((one) => largest.has(one));
    const taken = new Set(large.flatMap((one) => one.entries));
    return {
      ...folder,
      large: large.map(({ path, entries }) => ({
        path,
        entries: entries.map((entry) => ({ ...entry, path: entry.path.slice(path ? path.length + 1 : 0) })),
      })),
      rest: entries.filter((entry) => !taken.has(entry)),
    };
  });
}

/** Groups entries by package. A scope or a virtual store counts as one package. */
function packagesIn(folder: string, entries: Entry[]): (Package & { bytes: number })[] {
  const name = posix.basename(folder);
  const isVenv = entries.some(({ path }) => path === "pyvenv.cfg");
  const packageOf = (path: string): string | undefined => {
    if (isVenv) return /^.*?site-packages\/[^/]+/.exec(path)?.[0];
    if (name !== "node_modules") return "";
    return /^[^.]/.test(path) || VIRTUAL_STORE.test(path) ? path.split("/", 1)[0] : undefined;
  };
  const packages = new Map<string, Package & { bytes: number }>();
  for (const entry of entries) {
    const path = packageOf(entry.path);
    if (path === undefined || entry.kind === "link" || (entry.kind === "file" && mayNameCheckout(entry.path)))
      continue;
    const group = packages.get(path) ?? { path, entries: [], bytes: 0 };
    packages.set(path, group);
    group.entries.push(entry);
    group.bytes += entry.size + BLOCK_BYTES;
  }
  // The sandbox would read such a path as a pattern, and protect the wrong folder.
  return [...packages.values()].filter(({ path }) => !/[*?[\]]/.test(folder + path));
}
