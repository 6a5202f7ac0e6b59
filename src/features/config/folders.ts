import { statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { Environment } from "../../platform/environment.js";

export function homesOf(env: Environment = process.env): { userHome: string; skeinHome: string } {
  const userHome = resolve((process.platform === "win32" && env.USERPROFILE) || env.HOME || homedir());
  return { userHome, skeinHome: resolve(env.SKEIN_HOME || join(userHome, ".skein")) };
}

function managedFolder(): string {
  if (process.platform === "win32") return "C:\\Program Files\\ClaudeCode";
  return process.platform === "darwin" ? "/Library/Application Support/ClaudeCode" : "/etc/claude-code";
}

/**
 * The folders from the top of the project's repository down to the project. Undefined outside a repository, and for
 * one at the home folder or owned by another user, whose files were not written for this project.
 */
export function foldersFromTop(project: string, userHome: string): string[] | undefined {
  const all = [...foldersAbove(project), project];
  const ownerOf = (folder: string): number | undefined => {
    try {
      return statSync(join(folder, ".git")).uid;
    } catch {
      return undefined;
    }
  };
  const top = all.findLast((folder) => ownerOf(folder) !== undefined);
  if (top === undefined || top === userHome) return undefined;
  const owners = [process.getuid?.() ?? 0, statSync(project, { throwIfNoEntry: false })?.uid];
  return owners.includes(ownerOf(top)) ? all.slice(all.indexOf(top)) : undefined;
}

export function foldersOf(cwd: string, env: Environment, managed = managedFolder()): ConfigFolders {
  const homes = homesOf(env);
  const claudeHome = resolve(env.CLAUDE_CONFIG_DIR || join(homes.userHome, ".claude"));
  const project = resolve(cwd);
  const above = foldersFromTop(project, homes.userHome)?.slice(0, -1) ?? [];
  return { project, above, ...homes, claudeHome, managed };
}

/** Lists the ancestors of a folder, from the root down. */
export function foldersAbove(folder: string): string[] {
  const parent = dirname(folder);
  return parent === folder ? [] : [...foldersAbove(parent), parent];
}

export interface ConfigFolders {
  project: string;
  /** The folders above the project that are in its repository, from the top down. */
  above: string[];
  userHome: string;
  skeinHome: string;
  /** `~/.claude`. */
  claudeHome: string;
  /** Where an administrator puts managed settings. */
  managed: string;
}
