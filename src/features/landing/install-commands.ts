/** Works out which installs a change to a project's manifests and lockfiles calls for. */
import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { parse as parseToml } from "smol-toml";
import * as z from "zod";
import type { FileChange } from "../../protocol/landing.js";

/** One version of a project's files. Paths are from the top of the checkout, which is `.`. */
export interface ProjectVersion {
  /** The names in a folder. Empty if there is no such folder. */
  list(folder: string): Promise<string[]>;
  /** Empty if there is no such file. */
  read(path: string): Promise<string>;
}

interface ProjectVersions {
  before: ProjectVersion;
  after: ProjectVersion;
  /** The user's files on disk, ignored ones included. */
  checkout: ProjectVersion;
  isWindows: boolean;
}

export interface PlannedInstall {
  /** From the top of the checkout. */
  folder: string;
  /** The file in `folder` without which the command cannot run. */
  manifest: string;
  /** The command for the user's checkout. It adds to what is installed there. */
  command: string;
  /** The command for a scratch worktree. If the lockfile changed, it installs exactly what the lockfile says. */
  exact: string;
  isPython?: boolean;
}

/**
 * Each manager has three commands: one that may update the lockfile, one that must not, and one for a project without
 * a lockfile.
 */
const NODE_MANAGERS = {
  npm: ["npm install", "npm ci", "npm install --no-package-lock"],
  pnpm: ["pnpm install --no-frozen-lockfile", "pnpm install --frozen-lockfile", "pnpm install --no-lockfile"],
  yarn: ["yarn install", "yarn install --frozen-lockfile", "yarn install --no-lockfile"],
  berry: ["yarn install --no-immutable", "yarn install --immutable", "yarn install --no-immutable"],
  bun: ["bun install", "bun install --frozen-lockfile", "bun install --no-save"],
} as const;
type NodeManager = keyof typeof NODE_MANAGERS;

const NODE_LOCKFILES = new Map<string, NodeManager>([
  ["pnpm-lock.yaml", "pnpm"],
  ["yarn.lock", "yarn"],
  ["bun.lock", "bun"],
  ["bun.lockb", "bun"],
  ["package-lock.json", "npm"],
  ["npm-shrinkwrap.json", "npm"],
]);

/** Files that show the package manager of a project without a lockfile, in its folder or its `node_modules`. */
const NODE_TRACES = new Map<string, NodeManager>([
  ["pnpm-workspace.yaml", "pnpm"],
  [".modules.yaml", "pnpm"],
  [".yarnrc.yml", "berry"],
  [".yarn-integrity", "yarn"],
]);

/** Cargo, Go, Gradle and Maven are absent because their builds fetch dependencies by themselves. */
const LOCKED_TOOLS = [
  { lockfile: "uv.lock", manifest: "pyproject.toml", command: "uv sync", exact: "uv sync --frozen" },
  { lockfile: "poetry.lock", manifest: "pyproject.toml", command: "poetry install" },
  { lockfile: "pdm.lock", manifest: "pyproject.toml", command: "pdm install" },
  { lockfile: "Pipfile.lock", manifest: "Pipfile", command: "pipenv install --dev" },
  { lockfile: "composer.lock", manifest: "composer.json", command: "composer install" },
  { lockfile: "Gemfile.lock", manifest: "Gemfile", command: "bundle install" },
];
const PYTHON_MANIFESTS = ["pyproject.toml", "Pipfile", "setup.py", "setup.cfg"];

/** The name goes into a shell command, so only plain characters match. */
const REQUIREMENTS = /(?:^|\/)(requirements\/\w[\w.-]*\.txt|(?:\w[\w.-]*)?requirements[\w.-]*\.txt)$/;
/** A manifest in one of these folders is usually data, or belongs to something that the check does not build. */
const SAMPLES = /(^|\/)(_*fixtures?_*|testdata|examples?|templates?|docs?|vendor|node_modules)(\/|$)/;

const DEPENDENCY_FIELDS = new Map([
  ["package.json", /^(\w*dependencies|overrides|resolutions|workspaces|pnpm)$/i],
  ["composer.json", /^require(-dev)?$/],
]);
const table = z.record(z.string(), z.unknown()).catch({});

/** One install for each package manager and folder whose dependencies the changes touch. */
export async function installsFor(
  changes: readonly FileChange[],
  versions: ProjectVersions,
): Promise<PlannedInstall[]> {
  const changed = changes.filter(({ status }) => status !== "deleted").map(({ path }) => path);
  const installs = new Map<string, PlannedInstall>();
  for (const path of changed) {
    const install = await installFor(path, changed, versions);
    if (!install) continue;
    const installed = await versions.checkout.list(install.folder);
    const isUsed = ["node_modules", ".venv", "venv"].some((name) => installed.includes(name));
    if (isUsed || !SAMPLES.test(install.folder)) installs.set(`${install.folder} ${install.exact}`, install);
  }
  return [...installs.values()];
}

async function installFor(
  path: string,
  changed: string[],
  versions: ProjectVersions,
): Promise<PlannedInstall | undefined> {
  const [folder, name] = [posix.dirname(path), posix.basename(path)];
  if (NODE_LOCKFILES.has(name) || name === "pnpm-workspace.yaml")
    return nodeInstall(folder, changed, versions);
  if (name === "package.json") {
    if (!(await changesDependencies(path, versions))) return undefined;
    return nodeInstall(await workspaceOf(folder, versions.after), changed, versions);
  }
  const requirements = REQUIREMENTS.exec(path)?.[1];
  if (requirements) {
    const project = posix.join(path.slice(0, -requirements.length), ".").replace(/\/$/, "");
    return pipInstall(project, requirements.split("/")[0] ?? "", `-r ${requirements}`, versions);
  }

  const tools = LOCKED_TOOLS.filter(({ lockfile, manifest }) => name === lockfile || name === manifest);
  if (tools.length === 0 && !PYTHON_MANIFESTS.includes(name)) return undefined;
  if (!(await changesDependencies(path, versions))) return undefined;
  for (const root of upFrom(folder)) {
    const names = await versions.after.list(root);
    const tool = tools.find(({ lockfile }) => names.includes(lockfile));
    if (tool) return toolInstall(root, tool, changed);
  }
  if (name === "setup.py" || name === "setup.cfg") return pipInstall(folder, name, "-e .", versions);
  if (name !== "pyproject.toml") return tools[0] && toolInstall(folder, tools[0], changed);
  return pipInstall(folder, name, await editableTarget(path, versions), versions);
}

function toolInstall(
  folder: string,
  { lockfile, manifest, command, exact = command }: (typeof LOCKED_TOOLS)[number],
  changed: string[],
): PlannedInstall {
  const isLocked = changed.includes(posix.join(folder, lockfile));
  const isPython = PYTHON_MANIFESTS.includes(manifest);
  return { folder, manifest, command, exact: isLocked ? exact : command, isPython };
}

async function nodeInstall(
  folder: string,
  changed: string[],
  { after, checkout }: ProjectVersions,
): Promise<PlannedInstall> {
  const inFolder = (name: string): string => posix.join(folder, name);
  const [tracked, ...local] = await Promise.all([
    after.list(folder),
    checkout.list(folder),
    checkout.list(inFolder("node_modules")),
  ]);
  const names = [...tracked, ...local.flat()];
  const lockfiles = [...NODE_LOCKFILES.keys()].filter((name) => names.includes(name));
  const updated = lockfiles.find((name) => changed.includes(inFolder(name)));
  const { packageManager } = parseManifest("package.json", await after.read(inFolder("package.json")));
  const [, declared, major] = /^(npm|pnpm|yarn|bun)@(\d+)/.exec(String(packageManager)) ?? [];

  let manager =
    NODE_LOCKFILES.get(updated ?? "") ??
    (declared as NodeManager | undefined) ??
    NODE_LOCKFILES.get(lockfiles[0] ?? "") ??
    [...NODE_TRACES].find(([name]) => names.includes(name))?.[1] ??
    "npm";
  if (manager === "yarn") {
    const isBerry = Number(major) > 1 || /^__metadata:/m.test(await after.read(inFolder("yarn.lock")));
    if (isBerry) manager = "berry";
  }
  const [loose, frozen, unlocked] = NODE_MANAGERS[manager];
  const command = lockfiles.length > 0 ? loose : unlocked;
  return { folder, manifest: "package.json", command, exact: updated ? frozen : command };
}

/** The folder to install a package from: the workspace around it, unless it has a lockfile of its own. */
async function workspaceOf(folder: string, files: ProjectVersion): Promise<string> {
  for (const root of upFrom(folder)) {
    const names = await files.list(root);
    if (root === folder && names.some((name) => NODE_LOCKFILES.has(name))) return root;
    if (names.includes("pnpm-workspace.yaml")) return root;
    const { workspaces } = parseManifest("package.json", await files.read(posix.join(root, "package.json")));
    if (workspaces) return root;
  }
  return folder;
}

/** A virtual environment in the folder is used even if the user has not activated it. */
async function pipInstall(
  folder: string,
  manifest: string,
  target: string,
  { checkout, isWindows }: ProjectVersions,
): Promise<PlannedInstall> {
  const names = await checkout.list(folder);
  const venv = [".venv", "venv"].find((name) => names.includes(name));
  const [own, shared] = isWindows ? [`${venv}/Scripts/python`, "python"] : [`${venv}/bin/python`, "python3"];
  const command = `${venv ? own : shared} -m pip install ${target}`;
  return { folder, manifest, command, exact: command, isPython: true };
}

/** The project itself, with the extras whose packages have changed. */
async function editableTarget(path: string, { before, after }: ProjectVersions): Promise<string> {
  const extrasIn = async (files: ProjectVersion): Promise<Record<string, unknown>> =>
    table.parse(table.parse(parseManifest(path, await files.read(path)).project)["optional-dependencies"]);
  const [was, is] = await Promise.all([extrasIn(before), extrasIn(after)]);
  const extras = Object.keys(is).filter(
    (name) => /^[\w.-]+$/.test(name) && !isDeepStrictEqual(was[name], is[name]),
  );
  return extras.length > 0 ? `-e ".[${extras.join(",")}]"` : "-e .";
}

/** A new version number, script or linter setting in a manifest needs no install. */
async function changesDependencies(path: string, { before, after }: ProjectVersions): Promise<boolean> {
  const name = posix.basename(path);
  const fields = DEPENDENCY_FIELDS.get(name);
  if (!fields && name !== "pyproject.toml") return true;
  const declaredIn = async (files: ProjectVersion): Promise<unknown> => {
    const manifest = parseManifest(name, await files.read(path));
    if (!fields) return dependencyTables(manifest);
    return Object.fromEntries(Object.entries(manifest).filter(([field]) => fields.test(field)));
  };
  return !isDeepStrictEqual(await declaredIn(before), await declaredIn(after));
}

/** Collects every key of `pyproject.toml` that mentions dependencies, since each tool uses a table of its own. */
function dependencyTables(value: unknown): unknown[] {
  return Object.entries(table.parse(value)).flatMap(([key, inner]) =>
    /dependenc/.test(key) ? [[key, inner]] : dependencyTables(inner),
  );
}

/** A manifest that does not parse counts as empty. The project's own tools report the error. */
function parseManifest(name: string, text: string): Record<string, unknown> {
  try {
    const clean = text.replace(/^\uFEFF/, "");
    return table.parse(name.endsWith(".toml") ? parseToml(clean) : JSON.parse(clean));
  } catch {
    return {};
  }
}

/** A folder and those above it, innermost first. */
function upFrom(folder: string): string[] {
  return folder === "." ? [folder] : [folder, ...upFrom(posix.dirname(folder))];
}
