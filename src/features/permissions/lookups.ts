import { lstat, readdir, readlink, realpath } from "node:fs/promises";
import { basename, dirname, isAbsolute, join } from "node:path";
import type { CheckerOptions } from "../../kernel/permissions/checker.js";
import type { Disk, ListGitFiles } from "../../kernel/permissions/operations.js";
import type { GitScope } from "../../kernel/permissions/shell/git.js";
import { Semaphore } from "../../platform/async.js";
import type { Environment } from "../../platform/environment.js";
import { Git } from "../../platform/git/git.js";
import { bashParser } from "./bash-parser.js";

const MAX_LINKS = 40;

/** Writing through a link whose target does not exist creates the target, so such a link is followed too. */
async function realPath(path: string, links = { left: MAX_LINKS }): Promise<string> {
  const real = await realpath(path).catch(() => undefined);
  if (real !== undefined || dirname(path) === path) return real ?? path;
  const folder = await realPath(dirname(path), links);
  const entry = join(folder, basename(path));
  const target = await readlink(entry).catch(() => undefined);
  // The operating system rejects a symlink loop too, so the path returned for one does not matter.
  if (target === undefined || links.left-- <= 0) return entry;
  return realPath(isAbsolute(target) ? target : `${folder}/${target}`, links);
}

export const gateDisk: Disk = {
  realPath: (path) => realPath(path),
  async list(path) {
    const entries = await readdir(path, { withFileTypes: true }).catch(() => undefined);
    return entries?.map((entry) => ({
      name: entry.name,
      kind: entry.isDirectory() ? "folder" : entry.isSymbolicLink() ? "link" : "file",
    }));
  },
  exists: (path) =>
    lstat(path).then(
      () => true,
      () => false,
    ),
};

const TIME_LIMIT_MS = 20_000;
const NAMES = ["--name-only", "--no-renames", "-z"];

/** Lists the files that git could print from one repository. Its history is read once, and then only what is new. */
function gitFileLister(env: Environment): ListGitFiles {
  const history = { tips: new Set<string>(), paths: new Set<string>() };
  const turns = new Semaphore(1);

  async function inHistory(git: Git, signal: AbortSignal): Promise<string[]> {
    const listed = await git.text(["rev-list", "--no-walk", "--all", "--reflog"], { signal });
    const fresh = listed.split("\n").filter((tip) => tip !== "" && !history.tips.has(tip));
    if (fresh.length > 0) {
      const input = `${[...fresh, ...[...history.tips].map((tip) => `^${tip}`)].join("\n")}\n`;
      const log = ["log", "--ignore-missing", "--stdin", "--format=", "--root", "-c", "--no-show-signature"];
      for (const path of await git.fields([...log, ...NAMES], { input, signal }))
        if (path !== "") history.paths.add(path);
      for (const tip of fresh) history.tips.add(tip);
    }
    return [...history.paths];
  }

  async function list(folder: string, scope: GitScope): Promise<string[]> {
    const signal = AbortSignal.timeout(TIME_LIMIT_MS);
    const top = await new Git(folder, env).text(["rev-parse", "--show-toplevel"], { signal });
    const git = new Git(top, env);
    const inFolder =
      scope === "changed"
        ? ["diff", ...NAMES]
        : ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    const lists = await Promise.all([
      git.fields(inFolder, { signal }),
      git.fields(["diff", "--cached", ...NAMES], { signal }),
      scope === "ever" ? turns.run(() => inHistory(git, signal)) : [],
    ]);
    return [...new Set(lists.flat())].map((path) => join(top, path));
  }

  return (folder, scope) => list(folder, scope).catch(() => undefined);
}

/** The disk, the Bash parser and git, as the checker uses them. */
export function lookupsIn(env: Environment): Pick<CheckerOptions, "disk" | "parser" | "gitFiles"> {
  return { disk: gateDisk, parser: bashParser, gitFiles: gitFileLister(env) };
}
