import { dirname, join, relative, sep } from "node:path";
import { isInside } from "../../platform/paths.js";

/** The folders that matter to a decision, as real paths. */
export interface PermissionRoots {
  project: string;
  /** The top of the user's checkout, or the project where there is no repository. */
  checkout: string;
  additional: string[];
  /** Every worktree of this session. */
  worktrees: string[];
  /** The worktree that the agent works in. */
  worktree?: string;
  outputDir?: string;
  skeinHome: string;
  userHome?: string;
  /** Where the configuration really is. A symlink or CLAUDE_CONFIG_DIR can give it any name. */
  configPaths?: string[];
}

/** The folder in Skein's home that holds the tokens for MCP servers. */
export const LOGINS_FOLDER = "logins";

export const PROTECTED_NAMES = [
  ".git",
  ".gitconfig",
  ".skein",
  ".claude",
  ".claude.json",
  ".mcp.json",
  ".worktreeinclude",
  ".vscode",
];

/** Files that tell shells, package managers, build tools and git hooks what to run. Commands may rewrite them. */
const TOOL_SETTINGS = `.idea .husky .cargo .devcontainer .devcontainer.json .yarn .mvn .gitmodules
  .bashrc .bash_profile .bash_login .bash_aliases .bash_logout .zshrc .zprofile .zshenv .zlogin .zlogout .profile
  .envrc .npmrc .yarnrc .yarnrc.yml .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs bunfig.toml .bunfig.toml .bazelrc
  .bazelversion .bazeliskrc .pre-commit-config.yaml lefthook.yml lefthook.yaml .lefthook.yml .lefthook.yaml
  gradle-wrapper.properties maven-wrapper.properties .ripgreprc pyrightconfig.json`.split(/\s+/);

const holder = (folders: (string | undefined)[], path: string): string | undefined =>
  folders.find((folder) => folder !== undefined && isInside(folder, path));

/** The same file in the user's checkout. */
export function inCheckout({ worktrees, checkout }: PermissionRoots, path: string): string {
  const worktree = holder(worktrees, path);
  return worktree === undefined ? path : join(checkout, relative(worktree, path));
}

export function isFreeToRead(roots: PermissionRoots, path: string): boolean {
  const { project, checkout, additional, worktrees, outputDir } = roots;
  // A project in a subfolder, and every worktree, gets its packages from the top of the checkout.
  return (
    holder([project, ...additional, ...worktrees, outputDir, join(checkout, "node_modules")], path) !==
    undefined
  );
}

export function isOwnWorktree({ worktree }: PermissionRoots, path: string): boolean {
  return worktree !== undefined && isInside(worktree, path);
}

/** Whether a worktree agent's path is in the user's checkout or in another agent's worktree. */
export function isOthersCheckout(roots: PermissionRoots, path: string): boolean {
  if (roots.worktree === undefined || isOwnWorktree(roots, path)) return false;
  return holder([roots.checkout, ...roots.worktrees], path) !== undefined;
}

export function isInProject({ project, additional }: PermissionRoots, path: string): boolean {
  return holder([project, ...additional], path) !== undefined;
}

/** Git's own files, and those that configure Skein or the editor: writing one can run code or widen rights. */
export function isProtected(roots: PermissionRoots, path: string): boolean {
  const { worktrees, checkout, skeinHome, configPaths = [] } = roots;
  if (holder(configPaths, inCheckout(roots, path))) return true;
  if (!holder(worktrees, path) && isInside(skeinHome, path) && !isInside(skeinHome, checkout)) return true;
  return namesIn(roots, path).some(
    (name) => PROTECTED_NAMES.includes(name) || name.endsWith(".code-workspace"),
  );
}

export function holdsLogins({ skeinHome }: PermissionRoots, path: string): boolean {
  return isInside(join(skeinHome, LOGINS_FOLDER), path);
}

export function isToolSetting(roots: PermissionRoots, path: string): boolean {
  return namesIn(roots, path).some(
    (name, at, names) => TOOL_SETTINGS.includes(name) || (name === "git" && names[at - 1] === ".config"),
  );
}

/** The parts of a path below the top of its checkout, in lower case. */
function namesIn({ worktrees, checkout }: PermissionRoots, path: string): string[] {
  const top = holder([...worktrees, checkout], path);
  // Agent memory files are only notes and configure nothing, so they are not protected.
  return (top === undefined ? path : relative(top, path))
    .toLowerCase()
    .replaceAll(sep, "/")
    .replace(/(^|\/)\.claude\/agent-memory[^/]*\//, "/")
    .split("/");
}

/** Whether a path is the root, a folder directly in it, the home folder, a working folder, or a parent of one. */
export function isCritical({ project, worktree, userHome }: PermissionRoots, path: string): boolean {
  const parent = dirname(path);
  return (
    dirname(parent) === parent ||
    [project, worktree, userHome].some((folder) => folder !== undefined && isInside(path, folder))
  );
}
