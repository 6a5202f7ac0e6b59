import { symlinkSync } from "node:fs";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { folder, git, writeFiles } from "./scratch.js";

export const AUTHOR = "Ada Example <ada@example.invalid>";

/** Gives a repository a user, and a bare `origin` that has its `main`. Returns the remote's folder. */
export function withRemote(dir: string, remote = folder()) {
  git(dir, "config", "user.name", "Ada Example");
  git(dir, "config", "user.email", "ada@example.invalid");
  git(dir, "init", "-q", "--bare", "-b", "main", remote);
  git(dir, "remote", "add", "origin", remote);
  git(dir, "push", "-q", "-u", "origin", "main");
  return remote;
}

/** Commits files as an agent would, under a name that is not the user's. */
export function commit(worktree: string, message: string, files: Record<string, string> = {}) {
  writeFiles(worktree, files);
  git(worktree, "add", "-A");
  git(worktree, "commit", "-qm", message);
}

/** A PATH with only what a landing and a simple check need, so that no test finds the machine's own gh or glab. */
export function pathWithoutForges() {
  const bin = folder();
  for (const name of ["git", "git-lfs", "sh", "bash", "env", "cat", "cp", "rm", "grep", "ps", "ssh-keygen"]) {
    const found = execFileSync("sh", ["-c", `command -v ${name} || true`], { encoding: "utf8" }).trim();
    if (found) symlinkSync(found, join(bin, name));
  }
  return bin;
}
