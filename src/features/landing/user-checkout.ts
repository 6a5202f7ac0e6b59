import { realpath } from "node:fs/promises";
import { basename, dirname, relative } from "node:path";
import type { Settings } from "../../kernel/setup/settings.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import type { Repository } from "../../platform/git/repository.js";
import { isInside } from "../../platform/paths.js";
import { someOf, type LeftBehind } from "../../protocol/landing.js";
import {
  GitDirectories,
  resolveLinks,
  slugIn,
  type WorktreeRecord,
  type WorktreeStore,
} from "../worktrees/index.js";

/** A branch as it is at one moment. Its work is the difference from `base` to `tip`. */
export interface Work {
  branch: string;
  base: string;
  tip: string;
  /** Set if an agent of the session that is landing it made it. */
  agentId?: string;
  /** Files of it that the user wants no landing to take. */
  leftOut?: string[];
  leftBehind?: LeftBehind[];
}

export interface Surroundings {
  cwd: string;
  env: Record<string, string | undefined>;
  sessionId?: string;
  settings: () => Settings;
  /** Absolute paths. */
  unsavedFiles: () => string[];
  warn: (text: string) => void;
}

/** The user's checkout, and the worktrees around it. */
export class Site {
  readonly repository: Repository;

  constructor(
    readonly store: WorktreeStore,
    readonly surroundings: Surroundings,
  ) {
    this.repository = store.repository;
  }

  /** The project's folder, from the top of the checkout. */
  async subfolder(): Promise<string> {
    return relative(this.repository.top, await realpath(this.surroundings.cwd));
  }

  /** A commit with all that the checkout holds now. */
  async snapshot(): Promise<string> {
    return (await this.store.snapshotAround(this.repository.top)).commit;
  }

  /** What these branches hold now, uncommitted work included. Each counts once. */
  async works(branches: readonly string[]): Promise<Work[]> {
    const works = await Promise.all(branches.map((branch) => this.work(branch)));
    return works.filter((work, at) => works.findIndex(({ branch }) => branch === work.branch) === at);
  }

  /** Rejects with a `UsageError` unless there is a branch, and each is an agent's. */
  async find(branches: readonly string[]): Promise<WorktreeRecord[]> {
    if (branches.length === 0) throw new UsageError("Name at least one branch to land.");
    const { top } = this.repository;
    const own = branches.find((name) => slugIn(name) === basename(top));
    // A worktree has a git directory of its own, so its repository may not know the branch as an agent's.
    if (own && (dirname(top) === this.store.root || (await new GitDirectories(top).borrowedFrom())))
      throw new Refusal(`This folder is the worktree of ${own}. Land it from your own checkout.`);
    return Promise.all(branches.map((name) => this.store.find(name)));
  }

  /** As `works`, but refuses what is not finished or not meant to land. */
  async landable(branches: readonly string[]): Promise<Work[]> {
    for (const { branch, throwaway, gone } of await this.find(branches)) {
      if (throwaway) throw new Refusal(`${branch} is a verifier's throwaway copy. Nothing lands from it.`);
      if (await this.store.isWorking(branch)) {
        throw new Refusal(`The agent on ${branch} is still working. Wait for it to end, or stop it.`);
      }
      if (gone === "landed")
        this.surroundings.warn(
          `${branch} has landed before. If its work has gone from your files, undo that landing and land it again.`,
        );
    }
    const works = await this.works(branches);
    await this.refuseChanged(works);
    return works;
  }

  /** Refuses work that the user has discarded or trimmed since it was read, or has edited without saving. */
  async refuseChanged(works: readonly Work[]): Promise<void> {
    const unsaved = await Promise.all(
      this.surroundings.unsavedFiles().map((file) => resolveLinks(file).catch(() => file)),
    );
    for (const work of works) {
      const { branch, gone, leftOut, path } = await this.store.find(work.branch);
      if (gone === "discarded")
        throw new Refusal(`${branch} was discarded during the landing, so nothing landed.`);
      if (leftOut.toSorted().join("\0") !== (work.leftOut ?? []).toSorted().join("\0"))
        throw new Refusal(`The files left out of ${branch} changed during the landing. Land again.`);
      const edited = unsaved
        .filter((file) => !gone && isInside(path, file))
        .map((file) => relative(path, file));
      if (edited.length > 0)
        throw new Refusal(
          `The editor has unsaved changes to ${someOf(edited)} in the worktree of ${branch}. Save or revert them, then try again.`,
        );
    }
  }

  /** Removes landed worktrees, or moves the base of one that has newer work. It may be called twice. */
  retire(works: readonly Work[]): Promise<void> {
    return this.tidy("landing", works, async ({ branch, tip }) => {
      const { removed, unlanded } = await this.store.landed(branch, tip);
      if (unlanded)
        this.surroundings.warn(
          `The worktree of ${branch} stays, since it also holds ${someOf(unlanded)}. Copy what you need from it, then discard it.`,
        );
      else if (!removed)
        this.surroundings.warn(
          `The worktree of ${branch} stays, since work went on in it during the landing. Land it again to take that too.`,
        );
    });
  }

  /** Makes work landable again after an undo. It may be called twice. */
  reinstate(works: readonly Work[]): Promise<void> {
    return this.tidy("undo", works, ({ branch, base, tip }) =>
      this.store.restore(branch, { base, tip }).catch(async (cause: unknown) => {
        // Its session may have been pruned. The undo point is about to go, and must not take the work with it.
        const kept = `${branch}-undone-${tip.slice(0, 7)}`;
        await this.repository.git.run(["update-ref", `refs/heads/${kept}`, tip]);
        throw new Error(`its worktree cannot be restored, so its work is on the branch ${kept}.`, { cause });
      }),
    );
  }

  /** The result is in place whatever happens to the worktrees, so a failure here must not read as its failure. */
  private async tidy(
    deed: string,
    works: readonly Work[],
    step: (work: Work) => Promise<unknown>,
  ): Promise<void> {
    for (const work of works) {
      await step(work).catch((error: unknown) =>
        this.surroundings.warn(
          `The ${deed} is done, but ${work.branch} could not be brought in line: ${messageOf(error)}`,
        ),
      );
    }
  }

  private async work(name: string): Promise<Work> {
    const record = await this.store.find(name);
    const { branch, gone, sessionId, agentId, leftOut } = record;
    if (gone === "discarded") throw new Refusal(`${branch} was discarded. Restore it first.`);
    const { base, tip, leftBehind } = gone
      ? { base: record.base, tip: record.base, leftBehind: [] }
      : await this.store.work(branch);
    const isOwn = sessionId === this.surroundings.sessionId;
    return { branch, base, tip, leftOut, leftBehind, agentId: isOwn ? agentId : undefined };
  }
}

/** Skein will not go on, and has changed nothing. The message says what the user can do about it. */
export class Refusal extends Error {
  override readonly name = "Refusal";
}
