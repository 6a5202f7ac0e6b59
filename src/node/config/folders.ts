import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { Environment } from "../../core/commands/environment.js";
import type { Folders } from "../../core/setup/reading.js";

export function homesOf(env: Environment = process.env): { userHome: string; skeinHome: string } {
  const userHome = resolve((process.platform === "win32" && env.USERPROFILE) || env.HOME || homedir());
  return { userHome, skeinHome: resolve(env.SKEIN_HOME || join(userHome, ".skein")) };
}

function managedFolder(): string {
  if (process.platform === "win32") return "C:\\Program Files\\ClaudeCode";
  return process.platform === "darwin" ? "/Library/Application Support/ClaudeCode" : "/etc/claude-code";
}

export function foldersOf(cwd: string, env: Environment, managed = managedFolder()): Folders {
  const homes = homesOf(env);
  const claudeHome = resolve(env.CLAUDE_CONFIG_DIR || join(homes.userHome, ".claude"));
  return { project: resolve(cwd), ...homes, claudeHome, managed };
}
