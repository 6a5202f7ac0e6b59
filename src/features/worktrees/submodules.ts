import { join } from "node:path";
import { messageOf } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import { findRepository } from "../../platform/git/repository.js";
import { takeSnapshot, type SnapshotOptions } from "../../platform/git/snapshot.js";
import { exists } from "./file-operations.js";

export interface Submodule {
  path: string;
  commit: string;
}

/** Each repository in the index. One that was added with `git add` is in no `.gitmodules`. */
export async function repositoriesIn(git: Git): Promise<Submodule[]> {
  return (await git.fields(["ls-files", "--stage", "-z"])).flatMap((entry) => {
    const [, commit, path] = /^160000 (\w+) \d\t(.*)$/s.exec(entry) ?? [];
    return commit && path ? [{ path, commit }] : [];
  });
}

/** A new worktree has repositories only if it has a `.gitmodules`, so without one its index need not be read. */
export async function submodulesOf(git: Git): Promise<Submodule[]> {
  return (await exists(join(git.cwd, ".gitmodules"))) ? repositoriesIn(git) : [];
}

/**
 * Fills the submodules that the user has checked out, from those checkouts and with their uncommitted work.
 * Nothing is fetched. Returns what went wrong.
 */
export async function fillSubmodules(git: Git, home: string, options: SnapshotOptions): Promise<string[]> {
  const problems: string[] = [];
  for (const { path, commit } of await submodulesOf(git)) {
    const [source, folder] = [join(home, path), join(git.cwd, path)];
    if (!(await exists(join(source, ".git"))) || !(await exists(folder))) continue;
    try {
      const within = {
        ...options,
        isHidden: (file: string) => options.isHidden?.(`${path}/${file}`) ?? false,
      };
      const snapshot = await takeSnapshot(await findRepository(git.at(source)), within);
      const inner = git.at(folder);
      await inner.run(["clone", "--quiet", "--shared", "--no-checkout", "--", source, "."]);
      await inner.run(["update-ref", "--no-deref", "HEAD", commit]);
      await inner.run(["read-tree", "--reset", "-u", snapshot.head === commit ? snapshot.commit : commit]);
      problems.push(...(await fillSubmodules(inner, source, within)));
    } catch (error) {
      options.signal?.throwIfAborted();
      problems.push(`The submodule ${path} could not be checked out in the worktree: ${messageOf(error)}`);
    }
  }
  return problems;
}
