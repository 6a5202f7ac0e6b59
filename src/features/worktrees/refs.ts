import { lstat, readdir } from "node:fs/promises";
import { join } from "node:path";
import { Semaphore } from "../../platform/async.js";
import { batched } from "../../platform/batched.js";
import { unlessMissing, UsageError } from "../../platform/errors.js";
import type { Repository } from "../../platform/git/repository.js";
import { lock } from "../../platform/storage/lock.js";
import type { Refs } from "./agent-git-directory.js";
import { aheadRef, baseRef, BRANCH_FOLDER, branchOf, headRef, heldRef } from "./names.js";

/** The refs of the user's repository. Callers share one listing, and must not change it. */
export interface RefListing {
  refs: Refs;
  /** Symbolic refs, such as `refs/remotes/origin/HEAD`, with their targets. */
  symbolic: Refs;
  /** The folder in which each checked-out branch is checked out. */
  checkedOutAt: Record<string, string>;
}

const LISTED = [
  ...["heads", "tags", "remotes", "notes", "replace"].map((kind) => `refs/${kind}`),
  ...["bases", "ahead", "held", "left"].map((kind) => `refs/skein/${kind}`),
];
/** Two changes this close together may get the same file time. Some file systems count only whole seconds. */
const CLOCK_TICK_MS = { fine: 20, coarse: 2000 };

/** Reads and changes the refs of the user's repository, for all of its worktrees. */
export class RepositoryRefs {
  private readonly writing = new Semaphore(1);
  private cached?: { stamp: string; listing: RefListing };
  private readonly sharedRead = batched(() => this.read());

  constructor(
    private readonly repository: Repository,
    private readonly root: string,
  ) {}

  /** Starts git only if a ref may have changed since the last call. */
  list(): Promise<RefListing> {
    return this.sharedRead("");
  }

  /** Sets each ref, or deletes it where the commit is undefined. Either all change or none does. */
  set(refs: Partial<Refs>): Promise<void> {
    return this.update(
      Object.entries(refs).map(([ref, id]) => (id ? `update ${ref} ${id}` : `delete ${ref}`)),
    );
  }

  /** Runs lines of `git update-ref --stdin`. */
  async update(lines: string[]): Promise<void> {
    if (lines.length === 0) return;
    const input = lines.map((line) => `${line}\n`).join("");
    await this.locked(() => this.repository.git.run(["update-ref", "--stdin"], { input }));
  }

  deleteUnder(prefix: string): Promise<void> {
    return this.locked(() => this.repository.git.deleteRefs(prefix));
  }

  /** Creates or moves a worktree's branch, and keeps its base from `git gc`. */
  async setBranch(slug: string, base: string, tip: string): Promise<void> {
    const listing = await this.list();
    if (listing.refs[`refs/heads/${BRANCH_FOLDER}`])
      throw new UsageError(
        `Git cannot make ${branchOf(slug)} while there is a branch named ${BRANCH_FOLDER}. Rename it: git branch -m ${BRANCH_FOLDER} NEW-NAME`,
      );
    const ref = isCheckedOutByUser(listing, slug) ? aheadRef(slug) : headRef(slug);
    await this.set({ [baseRef(slug)]: base, [ref]: tip });
  }

  /** Deletes a worktree's branch, unless the user has it checked out, together with the `others` refs. */
  async deleteBranch(slug: string, others: string[] = []): Promise<void> {
    const own = isCheckedOutByUser(await this.list(), slug) ? [] : [headRef(slug), aheadRef(slug)];
    await this.set(Object.fromEntries([...others, ...own, heldRef(slug)].map((ref) => [ref, undefined])));
  }

  private async read(): Promise<RefListing> {
    const startedAt = Date.now();
    const times = await changeTimesOfRefs(this.repository.commonDir);
    const stamp = times.join(" ");
    if (this.cached?.stamp === stamp) return this.cached.listing;

    const format = "--format=%(refname)%00%(objectname)%00%(symref)%00%(worktreepath)";
    const listing: RefListing = { refs: {}, symbolic: {}, checkedOutAt: {} };
    for (const line of (await this.repository.git.text(["for-each-ref", format, ...LISTED])).split("\n")) {
      const [name = "", id, target, folder] = line.split("\0");
      if (target) listing.symbolic[name] = target;
      else if (id) listing.refs[name] = id;
      if (folder) listing.checkedOutAt[name] = folder;
    }
    const isOld = (time: number): boolean =>
      startedAt - time > CLOCK_TICK_MS[time % 1000 ? "fine" : "coarse"];
    this.cached = times.every(isOld) ? { stamp, listing } : undefined;
    return listing;
  }

  /** Git gives up on a ref that another git is changing, so changes run one at a time, across processes too. */
  private locked<T>(work: () => Promise<T>): Promise<T> {
    return this.writing.run(async () => {
      const release = await lock(join(this.root, ".lock"));
      return work().finally(release);
    });
  }
}

/** Whether the user has the branch checked out. The worktree itself, which version 0.1 registered, does not count. */
export function isCheckedOutByUser({ checkedOutAt }: RefListing, slug: string): boolean {
  return checkedOutAt[headRef(slug)]?.endsWith(`/${slug}`) === false;
}

/** Git changes a ref or a HEAD by renaming a file into place, which changes the time of the file's folder. */
async function changeTimesOfRefs(commonDir: string): Promise<number[]> {
  const timesOf = async (path: string, depth: number): Promise<number[]> => {
    const stats = await unlessMissing(lstat(path));
    // The time of a symlink says nothing of its target, so a time in the future turns the cache off.
    if (stats?.isSymbolicLink()) return [Infinity];
    const entries = stats && depth > 0 ? await unlessMissing(readdir(path, { withFileTypes: true })) : [];
    const folders = (entries ?? []).filter((entry) => !entry.isFile());
    const inner = await Promise.all(folders.map(({ name }) => timesOf(join(path, name), depth - 1)));
    return [stats?.ctimeMs ?? 0, ...inner.flat()];
  };
  const depths = { HEAD: 0, "packed-refs": 0, reftable: 0, worktrees: 2, refs: Infinity };
  const times = Object.entries(depths).map(([name, depth]) => timesOf(join(commonDir, name), depth));
  return (await Promise.all(times)).flat();
}
