import { cp, lstat, rm } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { isAbsolute, join } from "node:path";
import { Semaphore } from "../../platform/async.js";
import { unlessMissing, UsageError } from "../../platform/errors.js";
import { asArgument } from "../../platform/git/changes.js";
import type { Checkout, Repository } from "../../platform/git/repository.js";
import { lock } from "../../platform/storage/lock.js";
import { AgentDirectory } from "./agent-directory.js";
import { batched } from "../../platform/batched.js";
import { borrowConfig, type BorrowedConfig } from "./borrowed-config.js";
import { GitDirectories } from "./git-directories.js";
import { aheadRef, baseRef, BRANCH_FOLDER, branchOf, discardRef, headRef, heldRef } from "./names.js";
import { WorktreeGit, type Shared, type WorktreeRefs } from "./worktree-git.js";

export { baseRef, discardRef, headRef };

export async function exists(path: string): Promise<boolean> {
  return (await unlessMissing(lstat(path))) !== undefined;
}

/** It unlinks a link, and never follows one. */
export function removeFolder(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 3 });
}

/** Git's side of the worktrees under one root: their git directories, refs and tracked files. */
export class Registry {
  private readonly turn = new Semaphore(1);
  private readonly filling = new Semaphore(Math.max(2, availableParallelism()));
  private readonly shared: Shared;

  /**
   * Imports what was committed in a worktree, gives it the user's refs as they are now, and repairs its git
   * directories. Its agent may be running.
   */
  readonly sync: (slug: string) => Promise<WorktreeRefs> = batched((slug) =>
    this.using(slug, (worktree) => worktree.sync()),
  );

  constructor(
    private readonly repository: Repository,
    private readonly root: string,
  ) {
    const config = batched(() => borrowConfig(repository));
    this.shared = { repository, config: () => config(""), updateRefs: (lines) => this.updateRefs(lines) };
  }

  /** The host's view of a worktree, with the HEAD and index that it had at the last `sync`. */
  checkout(slug: string): Checkout {
    return this.directories(slug).checkout(this.repository.git);
  }

  /** Puts the branch, HEAD and the index at a commit of the user's repository. With `files`, the files too. */
  moveTo(slug: string, commit: string, { files = false } = {}): Promise<void> {
    return this.using(slug, (worktree) => worktree.moveTo(commit, files));
  }

  /** The last commit of a worktree's branch, whether or not its folder is there. Undefined if both were deleted. */
  async tipOf(slug: string): Promise<string | undefined> {
    const { git } = this.repository;
    const isThere = await exists(join(this.root, slug));
    if (isThere && (await this.isAttached(slug))) return (await this.sync(slug)).tip;
    const [branch, ahead] = await Promise.all([git.resolve(headRef(slug)), git.resolve(aheadRef(slug))]);
    // The folder may have been deleted before its last commits were imported.
    if (branch && (await this.isAttached(slug))) return (await this.sync(slug)).tip;
    if (!branch || !ahead) return branch ?? ahead;
    return (await git.text(["merge-base", branch, ahead], { tolerate: [1] })) === branch ? ahead : branch;
  }

  /** Sets each ref, or deletes it where the commit is undefined: all of them or none. */
  setRefs(refs: Record<string, string | undefined>): Promise<void> {
    return this.updateRefs(
      Object.entries(refs).map(([ref, id]) => (id ? `update ${ref} ${id}` : `delete ${ref}`)),
    );
  }

  deleteRefs(prefix: string): Promise<void> {
    return this.inTurn(() => this.repository.git.deleteRefs(prefix));
  }

  /** Starts a worktree's branch at `tip`, or moves it there, and holds its base. */
  async setBranch(slug: string, base: string, tip: string): Promise<void> {
    const ref = (await this.isCheckedOutElsewhere(slug)) ? aheadRef(slug) : headRef(slug);
    await this.setRefs({ [baseRef(slug)]: base, [ref]: tip }).catch(async (error: unknown) => {
      if (!(await this.repository.git.resolve(`refs/heads/${BRANCH_FOLDER}`))) throw error;
      throw new UsageError(
        `Git cannot make ${branchOf(slug)} while there is a branch named ${BRANCH_FOLDER}. Rename it: git branch -m ${BRANCH_FOLDER} NEW-NAME`,
      );
    });
  }

  /** Checks out the worktree's branch, or else `detached`, in place of whatever was there. */
  async create(
    slug: string,
    sparse: string[],
    signal?: AbortSignal,
    detached?: string,
  ): Promise<BorrowedConfig> {
    const cone = conePatterns(sparse);
    await this.erase(slug);
    const commit = detached ?? (await this.tipOf(slug));
    if (!commit)
      throw new Error(`The branch ${branchOf(slug)} was deleted while its worktree was being made.`);
    const config = this.shared.config();
    const create = (worktree: WorktreeGit): Promise<void> =>
      config.then((borrowed) =>
        worktree.create({ commit, detached: !!detached, cone, config: borrowed, signal }),
      );
    const [borrowed] = await Promise.all([config, this.filling.run(() => this.using(slug, create), signal)]);
    if (borrowed.hooksFolder) await this.copyHooks(slug, borrowed.hooksFolder);
    return borrowed;
  }

  /** Whether the worktree's git directories are whole enough for `checkout`. */
  isAttached(slug: string): Promise<boolean> {
    return exists(this.directories(slug).stateFile);
  }

  /** A git that was killed leaves these. Call it only when nothing is running in the worktree. */
  async clearLockFiles(slug: string): Promise<void> {
    const { agent, view } = this.directories(slug);
    const own = ["index", "HEAD", "ORIG_HEAD", "packed-refs"].map((name) => join(agent.path, name));
    const refs = [headRef, baseRef, discardRef, aheadRef, heldRef].map((ref) =>
      join(this.repository.commonDir, ref(slug)),
    );
    await this.using(slug, async () => {
      const files = [...own, join(view, "index"), join(view, "HEAD"), ...refs];
      await Promise.all(files.map((file) => unlessMissing(rm(`${file}.lock`))));
      for (const name of await agent.filesIn("refs")) if (name.endsWith(".lock")) await agent.remove(name);
    });
  }

  /** Removes the folder and its git directories. The refs in the user's repository stay. */
  erase(slug: string): Promise<void> {
    const { top, folder, stateFile } = this.directories(slug);
    return this.using(slug, async () => {
      await rm(stateFile, { force: true });
      // An earlier Skein registered each worktree with git.
      const registration = join(this.repository.commonDir, "worktrees", slug);
      for (const path of [top, folder, registration]) await removeFolder(path);
    });
  }

  /** Whether the user has the branch checked out somewhere else. */
  async isCheckedOutElsewhere(slug: string): Promise<boolean> {
    const path = await this.repository.git.text(["for-each-ref", "--format=%(worktreepath)", headRef(slug)]);
    return path !== "" && !path.endsWith(`/${slug}`);
  }

  /** Hook managers such as husky generate their scripts and have git ignore them, so no snapshot has them. */
  private async copyHooks(slug: string, folder: string): Promise<void> {
    const { git, top } = this.repository;
    const list = ["--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", "--exclude-standard"];
    const worktree = new AgentDirectory(join(this.root, slug));
    for (const path of await git.fields([...list, "--", asArgument(folder)])) {
      const target = join(worktree.path, path);
      if (path.endsWith("/") || (await exists(target))) continue;
      await worktree.makeFolder(join(path, ".."));
      await cp(join(top, path), target, { verbatimSymlinks: true });
    }
  }

  private directories(slug: string): GitDirectories {
    return new GitDirectories(join(this.root, slug));
  }

  /** Calls on one worktree's git take turns, across processes too. */
  private async using<T>(slug: string, work: (worktree: WorktreeGit) => Promise<T>): Promise<T> {
    const release = await lock(join(this.root, `.git-${slug}.lock`));
    return work(new WorktreeGit(this.shared, join(this.root, slug))).finally(release);
  }

  private async updateRefs(lines: string[]): Promise<void> {
    const input = lines.map((line) => `${line}\n`).join("");
    await this.inTurn(() => this.repository.git.run(["update-ref", "--stdin"], { input }));
  }

  /** Git gives up on a ref that another git is changing, so changes to the user's refs take turns. */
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
