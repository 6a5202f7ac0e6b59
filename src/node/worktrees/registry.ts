import { lstat, mkdir, rm, writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { UsageError } from "../../core/errors.js";
import { Semaphore } from "../../core/waiting.js";
import { BRANCH_FOLDER, branchOf } from "../../core/worktrees/names.js";
import type { Checkout, Repository } from "../git/repository.js";
import { unlessMissing } from "../missing.js";
import { lock } from "../storage/lock.js";

export async function exists(path: string): Promise<boolean> {
  return (await unlessMissing(lstat(path))) !== undefined;
}

/** It unlinks a link, and never follows one. */
export function removeFolder(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 3 });
}

export const headRef = (slug: string): string => `refs/heads/${branchOf(slug)}`;
export const baseRef = (slug: string): string => `refs/skein/bases/${slug}`;
export const discardRef = (slug: string): string => `refs/skein/discards/${slug}`;

/** Git's side of the worktrees under one root: their registration, refs and tracked files. */
export class Registry {
  private readonly turn = new Semaphore(1);
  private readonly filling = new Semaphore(Math.max(2, availableParallelism()));

  constructor(
    private readonly repository: Repository,
    private readonly root: string,
  ) {}

  /** Git is told where everything is, since an agent could point the worktree's `.git` file anywhere. */
  checkout(slug: string): Checkout {
    const { git, commonDir } = this.repository;
    const [top, gitDir] = [join(this.root, slug), join(commonDir, "worktrees", slug)];
    return {
      top,
      gitDir,
      git: git.at(top).with({ GIT_DIR: gitDir, GIT_COMMON_DIR: commonDir, GIT_WORK_TREE: top }),
    };
  }

  /** Sets each ref, or deletes it where the commit is undefined: all of them or none. */
  async setRefs(refs: Record<string, string | undefined>): Promise<void> {
    const lines = Object.entries(refs).map(([ref, id]) => (id ? `update ${ref} ${id}\n` : `delete ${ref}\n`));
    await this.inTurn(() => this.repository.git.run(["update-ref", "--stdin"], { input: lines.join("") }));
  }

  deleteRefs(prefix: string): Promise<void> {
    return this.inTurn(() => this.repository.git.deleteRefs(prefix));
  }

  /** Starts a worktree's branch at `tip`, or moves it there, and holds its base. */
  async setBranch(slug: string, base: string, tip: string): Promise<void> {
    await this.setRefs({ [baseRef(slug)]: base, [headRef(slug)]: tip }).catch(async (error: unknown) => {
      if (!(await this.repository.git.resolve(`refs/heads/${BRANCH_FOLDER}`))) throw error;
      throw new UsageError(
        `Git cannot make ${branchOf(slug)} while there is a branch named ${BRANCH_FOLDER}. Rename it: git branch -m ${BRANCH_FOLDER} NEW-NAME`,
      );
    });
  }

  /** Checks out the worktree's branch, or else `detached`, in place of whatever was there. */
  async create(slug: string, sparse: string[], signal?: AbortSignal, detached?: string): Promise<void> {
    const cone = conePatterns(sparse);
    const { top, gitDir, git } = this.checkout(slug);
    await this.erase(slug);
    await this.register(top, detached ? ["--detach", detached] : [branchOf(slug)]);

    // `git sparse-checkout` would change the user's configuration. The marks in the index are enough.
    const patterns = join(gitDir, "info", "sparse-checkout");
    const inherited = await exists(patterns);
    if (cone) await mkdir(dirname(patterns), { recursive: true }).then(() => writeFile(patterns, cone));
    const config = cone ? ["-c", "core.sparseCheckout=true", "-c", "core.sparseCheckoutCone=true"] : [];
    await this.filling.run(
      () => git.run([...config, "read-tree", "--reset", "-u", "HEAD"], { signal }),
      signal,
    );
    if (cone && !inherited) await rm(patterns);
  }

  async isAttached(slug: string): Promise<boolean> {
    const { top, gitDir } = this.checkout(slug);
    const parts = [join(top, ".git"), join(gitDir, "HEAD"), join(gitDir, "index")];
    return (await Promise.all(parts.map(exists))).every(Boolean);
  }

  /** Makes git know a folder again, as after `git worktree prune`, and leaves its files as they are. */
  async reattach(slug: string): Promise<void> {
    const { top, gitDir, git } = this.checkout(slug);
    if (!(await exists(join(gitDir, "HEAD")))) {
      // Git registers only an empty folder, and names the registration after it.
      const standIn = join(this.root, ".attaching", slug);
      await Promise.all([removeFolder(standIn), this.inTurn(() => removeFolder(gitDir))]);
      await this.register(standIn, [branchOf(slug)]);
      await removeFolder(standIn);
    }
    await writeFileAtomic(join(gitDir, "gitdir"), `${join(top, ".git")}\n`);
    await rm(join(top, ".git"), { force: true });
    await writeFile(join(top, ".git"), `gitdir: ${gitDir}\n`);
    if (!(await exists(join(gitDir, "index")))) await git.run(["read-tree", "HEAD"]);
  }

  /** While it is locked, `git worktree remove` and `prune` leave it alone. */
  async setLocked(slug: string, locked: boolean): Promise<void> {
    const file = join(this.checkout(slug).gitDir, "locked");
    await unlessMissing(locked ? writeFile(file, "A Skein agent is working here.") : rm(file));
  }

  /** A git that was killed leaves these. Call it only when nothing is running in the worktree. */
  async clearLockFiles(slug: string): Promise<void> {
    const own = ["index", "HEAD", "ORIG_HEAD"].map((name) => join(this.checkout(slug).gitDir, name));
    const refs = [headRef, baseRef, discardRef].map((ref) => join(this.repository.commonDir, ref(slug)));
    await Promise.all([...own, ...refs].map((file) => unlessMissing(rm(`${file}.lock`))));
  }

  /** Removes the folder and its registration. The refs stay. */
  async erase(slug: string): Promise<void> {
    const { top, gitDir } = this.checkout(slug);
    await removeFolder(top);
    if (await exists(gitDir)) await this.inTurn(() => removeFolder(gitDir));
  }

  /** Whether the user has the branch checked out somewhere else. */
  async isCheckedOutElsewhere(slug: string): Promise<boolean> {
    const list = await this.inTurn(() => this.repository.git.text(["worktree", "list", "--porcelain", "-z"]));
    return list
      .split("\0\0")
      .map((entry) => entry.split("\0"))
      .some((lines) => lines.includes(`branch ${headRef(slug)}`) && !lines[0]?.endsWith(`/${slug}`));
  }

  private async register(path: string, what: string[]): Promise<void> {
    await this.inTurn(() => this.repository.git.run(["worktree", "add", "--no-checkout", path, ...what]));
  }

  /** Git reads every registration when it adds one, and fails on one that is half written. */
  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    return this.turn.run(async () => {
      const release = await lock(join(this.root, ".lock"));
      return work().finally(release);
    });
  }
}

/** These folders whole, and the files beside them and beside their parents. */
function conePatterns(setting: string[]): string | undefined {
  const folders = setting.map((folder) => {
    const parts = folder.split(/[\\/]/).filter((part) => part !== "" && part !== ".");
    if (isAbsolute(folder) || parts.length === 0 || parts.includes("..") || /[*?[\n]/.test(folder))
      throw new UsageError(
        `The sparseCheckout setting holds ${JSON.stringify(folder)}. Name folders from the top of the repository, such as "packages/web".`,
      );
    return parts;
  });
  if (folders.length === 0) return undefined;
  const whole = new Set(folders.map((parts) => parts.join("/")));
  const lines = new Set(["/*\n!/*/\n"]);
  for (const parts of folders)
    for (let depth = 1; depth <= parts.length; depth++) {
      const folder = parts.slice(0, depth).join("/");
      lines.add(whole.has(folder) ? `/${folder}/\n` : `/${folder}/\n!/${folder}/*/\n`);
      if (whole.has(folder)) break;
    }
  return [...lines].join("");
}
