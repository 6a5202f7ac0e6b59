import type { Journal } from "../../kernel/journal/journal.js";
import type { Snapshot } from "../../kernel/session/worktrees-port.js";
import { batched } from "../../platform/batched.js";
import { describeLeftOut } from "./left-out.js";
import { resolveLinks, snapshotRefs, type WorktreeStore } from "./store.js";

/** The bases of one session's agents. Each is held from `git gc`, since its agent may wait long in the queue. */
export class SessionSnapshots {
  /** Of the checkout that holds a folder. Calls made at the same moment share one snapshot. */
  readonly take = batched((cwd) => this.takeNow(cwd));
  private tookOne = false;
  private readonly said = new Set<string>();

  constructor(
    private readonly store: WorktreeStore,
    private readonly journal: Journal,
    private readonly sessionId: string,
  ) {}

  /** Lets them go, unless an agent may yet need its own. */
  async close(): Promise<void> {
    const isolated = this.journal.tree.agents.filter(({ isolation }) => isolation);
    if (this.tookOne && isolated.every(({ end }) => end && !end.continues))
      await this.store.dropSnapshots(this.sessionId);
  }

  private async takeNow(cwd: string): Promise<Snapshot> {
    const { workshop } = this.store;
    const { commit, leftOut, top, untrackedBytes } = await workshop.snapshotAround(await resolveLinks(cwd));
    const warnings = describeLeftOut(leftOut);
    if (untrackedBytes > workshop.options.settings().maxUntrackedBytes)
      warnings.push(
        `The snapshot copies ${Math.ceil(untrackedBytes / 2 ** 20)} MB of untracked files into git's store, and into each worktree. Have git ignore those that agents do not need.`,
      );
    for (const warning of warnings) {
      if (!this.said.has(warning)) this.journal.notice("warning", warning);
      this.said.add(warning);
    }
    await workshop.registry.setRefs({ [snapshotRefs(this.sessionId) + commit]: commit });
    this.tookOne = true;
    return { base: commit, from: top };
  }
}
