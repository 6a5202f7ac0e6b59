import { realpath } from "node:fs/promises";
import { basename, dirname, relative } from "node:path";
import { shellEnvironment } from "../../kernel/setup/providers.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { ProjectOptions, Setup } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { changesBetween } from "../../platform/git/changes.js";
import { Git } from "../../platform/git/git.js";
import { isInside } from "../../platform/paths.js";
import { someOf, type Comparison, type LeftBehind } from "../../protocol/landing.js";
import { homesOf } from "../config/index.js";
import {
  GitDirectories,
  hiddenBy,
  openWorktreeStore,
  resolveLinks,
  slugIn,
  type WorktreeRecord,
  type WorktreeStore,
} from "../worktrees/index.js";

/** A branch as it is at one moment. Its work is the difference from `base` to `tip`. */
export interface BranchWork {
  branch: string;
  base: string;
  tip: string;
  /** Set if the branch belongs to an agent of the session that is landing it. */
  agentId?: string;
  /** The files that the user left out in review. */
  leftOut?: string[];
  leftBehind?: LeftBehind[];
}

interface CheckoutOptions {
  cwd: string;
  env: Environment;
  sessionId?: string;
  settings: () => Settings;
  /** The absolute paths of the files with unsaved changes in the editor. */
  unsavedFiles: () => string[];
  warn: (text: string) => void;
}

/** Opens a project's checkout without a session. */
export async function openCheckout(
  { cwd, env = process.env }: ProjectOptions,
  { settings, rules }: Pick<Setup, "settings" | "rules">,
  { unsavedFiles = () => [], warn = () => undefined }: Partial<CheckoutOptions> = {},
): Promise<UserCheckout> {
  const options = { cwd, env: shellEnvironment(env, settings), settings: () => settings, unsavedFiles, warn };
  const { skeinHome } = homesOf(env);
  const store = await openWorktreeStore({
    ...options,
    skeinHome,
    hiddenPaths: () => hiddenBy(rules, cwd, env),
  });
  return new UserCheckout(store, options);
}

/** The checkout that work lands in, with the agents' worktrees that the work comes from. */
export class UserCheckout {
  readonly git: Git;
  readonly top: string;
  readonly gitDir: string;
  readonly warn: (text: string) => void;

  constructor(
    readonly store: WorktreeStore,
    readonly options: CheckoutOptions,
  ) {
    this.git = store.repository.git;
    this.top = store.repository.top;
    this.gitDir = store.repository.gitDir;
    this.warn = options.warn;
  }

  /** The project's folder, from the top of the checkout. */
  async subfolder(): Promise<string> {
    return relative(this.top, await realpath(this.options.cwd));
  }

  /** Commits everything that the checkout holds now, without moving HEAD or the index. */
  async snapshot(): Promise<string> {
    return (await this.store.snapshotAround(this.top)).commit;
  }

  async compare(base: string, tip: string): Promise<Comparison> {
    return { base, tip, files: await changesBetween(this.git, base, tip) };
  }

  /** The current work on these branches, including uncommitted changes. Duplicate branches are dropped. */
  async works(branches: readonly string[]): Promise<BranchWork[]> {
    const works = await Promise.all(branches.map((branch) => this.work(branch)));
    return works.filter((work, at) => works.findIndex(({ branch }) => branch === work.branch) === at);
  }

  /** Looks up agents' branches. Rejects with a `UsageError` if the list is empty or a branch is not an agent's. */
  async find(branches: readonly string[]): Promise<WorktreeRecord[]> {
    if (branches.length === 0) throw new UsageError("Name at least one branch to land.");
    const { top } = this;
    const own = branches.find((name) => slugIn(name) === basename(top));
    // A worktree has a git directory of its own, so its repository may not know the branch as an agent's.
    if (own && (dirname(top) === this.store.root || (await new GitDirectories(top).borrowedFrom())))
      throw new Refusal(`This folder is the worktree of ${own}. Land it from your own checkout.`);
    return Promise.all(branches.map((name) => this.store.find(name)));
  }

  /** Like `works`, but refuses a branch that is unfinished or is not meant to land. */
  async landable(branches: readonly string[]): Promise<BranchWork[]> {
    const records = await this.find(branches);
    await this.refuseUnfinished(records);
    for (const { branch } of records.filter(({ gone }) => gone === "landed"))
      this.warn(
        `${branch} has landed before. If its work has gone from your files, undo that landing and land it again.`,
      );
    const works = await this.works(branches);
    await this.refuseChanged(works);
    return works;
  }

  async refuseUnfinished(records: readonly WorktreeRecord[]): Promise<void> {
    for (const { branch, throwaway } of records) {
      if (throwaway) throw new Refusal(`${branch} is a verifier's throwaway copy. Nothing lands from it.`);
      if (await this.store.isWorking(branch))
        throw new Refusal(`The agent on ${branch} is still working. Wait for it to end, or stop it.`);
    }
  }

  /**
   * Refuses if, since the work was read, the user has discarded it, left out other files, or has unsaved edits in it.
   */
  async refuseChanged(works: readonly BranchWork[]): Promise<void> {
    for (const work of works) {
      const { branch, gone, leftOut } = await this.store.find(work.branch);
      if (gone === "discarded") throw selectionChanged(branch, "discard");
      if (leftOut.toSorted().join("\0") !== (work.leftOut ?? []).toSorted().join("\0"))
        throw selectionChanged(branch, "leaveOut");
    }
    await this.refuseUnsaved(works);
  }

  async refuseUnsaved(works: readonly BranchWork[]): Promise<void> {
    const unsaved = await Promise.all(
      this.options.unsavedFiles().map((file) => resolveLinks(file).catch(() => file)),
    );
    for (const work of unsaved.length > 0 ? works : []) {
      const { branch, gone, path } = await this.store.find(work.branch);
      const edited = unsaved
        .filter((file) => !gone && isInside(path, file))
        .map((file) => relative(path, file));
      if (edited.length > 0)
        throw new Refusal(
          `The editor has unsaved changes to ${someOf(edited)} in the worktree of ${branch}. Save or revert them, then try again.`,
        );
    }
  }

  /** Removes landed worktrees, or moves the base of one that has newer work. Safe to call twice. */
  removeLanded(works: readonly BranchWork[]): Promise<void> {
    return this.updateWorktrees("landing", works, async ({ branch, tip }) => {
      const { removed, unlanded } = await this.store.landed(branch, tip);
      if (unlanded)
        this.warn(
          `The worktree of ${branch} stays, since it also holds ${someOf(unlanded)}. Copy what you need from it, then discard it.`,
        );
      else if (!removed)
        this.warn(
          `The worktree of ${branch} stays, since work went on in it during the landing. Land it again to take that too.`,
        );
    });
  }

  /** Makes work landable again after an undo. Safe to call twice. */
  restoreUndone(works: readonly BranchWork[]): Promise<void> {
    return this.updateWorktrees("undo", works, ({ branch, base, tip }) =>
      this.store.restore(branch, { base, tip }).catch(async (cause: unknown) => {
        // The session may have been pruned. The undo ref is about to be deleted, so keep the work on a branch.
        const kept = `${branch}-undone-${tip.slice(0, 7)}`;
        await this.git.run(["update-ref", `refs/heads/${kept}`, tip]);
        throw new Error(`its worktree cannot be restored, so its work is on the branch ${kept}.`, { cause });
      }),
    );
  }

  /** The user's files are already written, so a failure to update a worktree is only a warning. */
  private async updateWorktrees(
    action: string,
    works: readonly BranchWork[],
    step: (work: BranchWork) => Promise<unknown>,
  ): Promise<void> {
    for (const work of works) {
      await step(work).catch((error: unknown) =>
        this.warn(`The ${action} is done, but ${work.branch} could not be updated: ${messageOf(error)}`),
      );
    }
  }

  async work(name: string): Promise<BranchWork> {
    const record = await this.store.find(name);
    const { branch, gone, sessionId, agentId, leftOut } = record;
    if (gone === "discarded") throw new Refusal(`${branch} was discarded. Restore it first.`);
    const { base, tip, leftBehind } = gone
      ? { base: record.base, tip: record.base, leftBehind: [] }
      : await this.store.work(branch);
    const isOwn = sessionId === this.options.sessionId;
    return { branch, base, tip, leftOut, leftBehind, agentId: isOwn ? agentId : undefined };
  }
}

/** Thrown when Skein declines an operation before changing anything. The message tells the user what to do. */
export class Refusal extends Error {
  override readonly name = "Refusal";
}

/** The reason for ending a landing whose branch the user has changed in review. */
export function selectionChanged(branch: string, by: "discard" | "leaveOut"): Refusal {
  return new Refusal(
    by === "discard"
      ? `${branch} was discarded during the landing, so nothing landed.`
      : `The files left out of ${branch} changed during the landing. Land again.`,
  );
}
