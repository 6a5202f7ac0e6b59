import { join } from "node:path";
import type { Environment } from "../../platform/environment.js";
import type { GitScope, ListGitFiles } from "../../kernel/permissions/disk.js";
import { Semaphore } from "../../platform/async.js";
import { Git } from "../../platform/git/git.js";

const TIME_LIMIT_MS = 20_000;
const NAMES = ["--name-only", "--no-renames", "-z"];

/** Lists the files that git could print from one repository. Its history is read once, and then only what is new. */
export function gitFileLister(env: Environment): ListGitFiles {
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
    const commands =
      scope === "changed"
        ? [
            ["diff", ...NAMES],
            ["diff", "--cached", ...NAMES],
          ]
        : [
            ["ls-files", "-z", "--cached", "--others", "--exclude-standard"],
            ["diff", "--cached", ...NAMES],
          ];
    const lists = await Promise.all([
      ...commands.map((args) => git.fields(args, { signal })),
      scope === "ever" ? turns.run(() => inHistory(git, signal)) : [],
    ]);
    return [...new Set(lists.flat())].map((path) => join(top, path));
  }

  return (folder, scope) => list(folder, scope).catch(() => undefined);
}
