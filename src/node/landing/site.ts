import { realpath } from "node:fs/promises";
import { relative } from "node:path";
import { Refusal } from "../../core/landing/refusal.js";
import type { Settings } from "../../core/setup/settings.js";
import type { Repository } from "../git/repository.js";
import { takeSnapshot } from "../git/snapshot.js";
import type { WorktreeStore } from "../worktrees/store.js";

/** A branch as it is at one moment. Its work is the difference from `base` to `tip`. */
export interface Work {
  branch: string;
  base: string;
  tip: string;
  /** Set if an agent of the session that is landing it made it. */
  agentId?: string;
}

export interface Surroundings {
  cwd: string;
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
    const { maxUntrackedBytes } = this.surroundings.settings();
    return (await takeSnapshot(this.repository, { maxUntrackedBytes })).commit;
  }

  /** What these branches hold now, uncommitted work included. Each counts once. */
  async works(branches: readonly string[]): Promise<Work[]> {
    const works = await Promise.all(branches.map((branch) => this.work(branch)));
    return works.filter((work, at) => works.findIndex(({ branch }) => branch === work.branch) === at);
  }

  /** As `works`, but refuses what is not finished or not meant to land. */
  async landable(branches: readonly string[]): Promise<Work[]> {
    for (const name of branches) {
      const { branch, throwaway } = await this.store.find(name);
      if (throwaway) throw new Refusal(`${branch} is a verifier's throwaway copy. Nothing lands from it.`);
      if (await this.store.isWorking(branch)) {
        throw new Refusal(`The agent on ${branch} is still working. Wait for it to end, or stop it.`);
      }
    }
    return this.works(branches);
  }

  /** Removes a landed worktree, or moves its base if it has newer work. It may be called twice. */
  async retire({ branch, tip }: Work): Promise<void> {
    await this.store.landed(branch, tip);
  }

  /** Makes work landable again after an undo. It may be called twice. */
  async reinstate({ branch, base, tip }: Work): Promise<void> {
    await this.store.restore(branch, { base, tip }).catch(async (cause: unknown) => {
      // Its session may have been pruned. The undo point is about to go, and must not take the work with it.
      const kept = `${branch}-undone-${tip.slice(0, 7)}`;
      await this.repository.git.run(["update-ref", `refs/heads/${kept}`, tip]);
      throw new Error(`its worktree cannot be restored, so its work is on the branch ${kept}.`, { cause });
    });
  }

  private async work(name: string): Promise<Work> {
    const { branch, base, gone, sessionId, agentId } = await this.store.find(name);
    if (gone === "discarded") throw new Refusal(`${branch} was discarded. Restore it first.`);
    const tip = gone === "landed" ? base : await this.store.tip(branch);
    return { branch, base, tip, agentId: sessionId === this.surroundings.sessionId ? agentId : undefined };
  }
}
