/** Gives a worktree the ignored programs that the project's git hooks run, such as a linter downloaded to `bin/`. */
import { constants, copyFile, cp, readdir, readFile, stat } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import { asArgument } from "../../platform/git/changes.js";
import type { Checkout } from "../../platform/git/repository.js";
import { AgentDirectory } from "./agent-git-directory.js";
import { exists, makeFolder } from "./file-operations.js";
import { ignoredAmong } from "./ignored-files.js";

/** The files in which hook managers keep their commands. */
const MANAGER_FILE = /^(\.lintstagedrc|lint-staged\.config\.|\.?lefthook[.-]|\.pre-commit-config\.)/;
const MAX_SCRIPT_BYTES = 64 * 1024;

/** Hook managers such as husky generate their scripts and have git ignore them, so no snapshot has them. */
export async function copyGeneratedHooks(
  { git, top }: Checkout,
  folder: string,
  worktree: string,
): Promise<void> {
  const list = ["--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", "--exclude-standard"];
  for (const path of await git.fields([...list, "--", asArgument(folder)])) {
    if (path.endsWith("/") || (await exists(join(worktree, path)))) continue;
    await new AgentDirectory(worktree).makeFolder(dirname(path));
    await cp(join(top, path), join(worktree, path), { verbatimSymlinks: true });
  }
}

/**
 * Copies each ignored executable that a hook refers to, directly or through other scripts. Other ignored programs are
 * not copied, since one may be a build of the project, which would lack the agent's changes.
 */
export async function copyHookTools(
  { git, top }: Checkout,
  hooksPath: string,
  worktree: string,
  isHidden: (path: string) => boolean,
): Promise<void> {
  const filesIn = async (folder: string, isWanted: (name: string) => boolean): Promise<string[]> =>
    (await readdir(folder).catch(() => [])).filter(isWanted).map((name) => join(folder, name));
  const isHook = (name: string): boolean => !name.includes(".");
  const scripts = new Set([
    ...(await filesIn(hooksPath, isHook)),
    ...(await filesIn(join(top, ".husky"), isHook)),
    ...(await filesIn(top, (name) => MANAGER_FILE.test(name))),
  ]);
  const missing: string[] = [];
  // The set grows during the loop, so the scripts that a script names are read too.
  for (const script of scripts)
    for (const path of await pathsIn(script)) {
      const source = join(top, path);
      const file = scripts.has(source) ? undefined : await stat(source).catch(() => undefined);
      if (!file?.isFile() || isHidden(path)) continue;
      const isProgram = (file.mode & 0o100) !== 0;
      if (isProgram || path.endsWith(".sh")) scripts.add(source);
      if (isProgram && !(await exists(join(worktree, path)))) missing.push(path);
    }
  for (const path of await ignoredAmong(git, missing))
    if (await makeFolder(worktree, dirname(path)))
      await copyFile(join(top, path), join(worktree, path), constants.COPYFILE_FICLONE);
}

/**
 * Lists possible repository paths in a script. Each is also tried without its first segment, which may be a variable
 * for the repository's root.
 */
async function pathsIn(script: string): Promise<string[]> {
  const file = await stat(script).catch(() => undefined);
  if (!file?.isFile() || file.size > MAX_SCRIPT_BYTES) return [];
  const text = await readFile(script, "utf8").catch(() => "");
  const words = text.split(/[^\w.@+/-]+/).filter((word) => word.includes("/"));
  const paths = words.flatMap((word) => [word, word.slice(word.indexOf("/") + 1)]);
  return [...new Set(paths.map((path) => posix.normalize(path)))].filter((path) => !/^(\/|\.\.)/.test(path));
}
