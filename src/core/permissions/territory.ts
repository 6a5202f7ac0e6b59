import { join, relative, sep } from "node:path";
import { isInside } from "../toolkit/place.js";

/** The folders that matter to a decision, as real paths. */
export interface Territory {
  project: string;
  /** The top of the user's checkout, or the project where there is no repository. */
  checkout: string;
  additional: string[];
  /** All of this session's. */
  worktrees: string[];
  /** The one that the agent works in. */
  worktree?: string;
  outputDir?: string;
  skeinHome: string;
}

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

const holder = (folders: (string | undefined)[], path: string): string | undefined =>
  folders.find((folder) => folder !== undefined && isInside(folder, path));

/** The same file in the user's checkout. */
export function inCheckout({ worktrees, checkout }: Territory, path: string): string {
  const worktree = holder(worktrees, path);
  return worktree === undefined ? path : join(checkout, relative(worktree, path));
}

export function isFreeToRead(territory: Territory, path: string): boolean {
  const { project, checkout, additional, worktrees, outputDir } = territory;
  // A project in a subfolder, and every worktree, gets its packages from the top of the checkout.
  return (
    holder([project, ...additional, ...worktrees, outputDir, join(checkout, "node_modules")], path) !==
    undefined
  );
}

export function isOwnWorktree({ worktree }: Territory, path: string): boolean {
  return worktree !== undefined && isInside(worktree, path);
}

/** For a worktree agent, the user's checkout and other agents' worktrees. For the rest, nothing. */
export function isOthersCheckout(territory: Territory, path: string): boolean {
  if (territory.worktree === undefined || isOwnWorktree(territory, path)) return false;
  return holder([territory.checkout, ...territory.worktrees], path) !== undefined;
}

export function isInProject({ project, additional }: Territory, path: string): boolean {
  return holder([project, ...additional], path) !== undefined;
}

/** Git's own files, and those that configure Skein or the editor: writing one can run code or widen rights. */
export function isProtected({ worktrees, checkout, skeinHome }: Territory, path: string): boolean {
  const worktree = holder(worktrees, path);
  if (worktree === undefined && isInside(skeinHome, path) && !isInside(skeinHome, checkout)) return true;
  const top = worktree ?? holder([checkout], path);
  // An agent's memory is notes, and configures nothing.
  return (top === undefined ? path : relative(top, path))
    .toLowerCase()
    .replaceAll(sep, "/")
    .replace(/(^|\/)\.claude\/agent-memory[^/]*\//, "/")
    .split("/")
    .some((name) => PROTECTED_NAMES.includes(name) || name.endsWith(".code-workspace"));
}
