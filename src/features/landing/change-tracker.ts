import { isDeepStrictEqual } from "node:util";
import type { Journal } from "../../kernel/journal/journal.js";
import type { Inboxes } from "../../kernel/session/feature.js";
import { Semaphore } from "../../platform/async.js";
import { COORDINATOR } from "../../protocol/agent.js";
import {
  overlapsOf,
  someOf,
  type Comparison,
  type LandingState,
  type Overlap,
} from "../../protocol/landing.js";
import { findAgent, lineageOf } from "../../protocol/tree.js";
import type { WorktreeRecord } from "../worktrees/index.js";
import { UserCheckout, type BranchWork } from "./user-checkout.js";

const WRITING_TOOLS = /^(Edit|Write|NotebookEdit|Bash|PowerShell|mcp__.*)$/;
const MIN_PAUSE_MS = 750;
/** The pause after a sweep is this many times its length, so git takes a bounded share of the machine. */
const PAUSE_RATIO = 4;

/** Keeps each agent's changed files up to date while it works, and tells the coordinator of overlaps. */
export class ChangeTracker {
  private readonly stale = new Set<string>();
  private readonly turns = new Map<string, Semaphore>();
  private readonly earlierTurn = new Semaphore(1);
  private readonly unsubscribe: () => void;
  private timer: NodeJS.Timeout | undefined;
  private sweeping: Promise<void> | undefined;
  private pauseMs = MIN_PAUSE_MS;
  private closed = false;

  constructor(
    private readonly checkout: UserCheckout,
    private readonly journal: Journal,
    private readonly inboxes: Inboxes,
  ) {
    this.unsubscribe = journal.subscribe((event) => {
      if (event.type !== "tool.ended" || !WRITING_TOOLS.test(event.tool)) return;
      const owner = this.ownerOf(event.agentId);
      if (!owner) return;
      this.stale.add(owner);
      this.schedule();
    });
  }

  /** The agent whose worktree this one writes in. An agent without a worktree of its own writes in its ancestor's. */
  ownerOf(agentId: string): string | undefined {
    return lineageOf(this.journal.tree, agentId).findLast(({ worktree }) => worktree)?.agentId;
  }

  /** Recomputes these agents' changed files. On failure the old list stays, which is safe as it is only for display. */
  async refresh(agentIds: string[]): Promise<void> {
    await Promise.all(
      agentIds.map((agentId) => this.betweenMeasurements(agentId, () => this.measure(agentId))),
    );
  }

  /** Brings the list of earlier work up to date, and returns the branches that are new to it. */
  refreshEarlier(): Promise<string[]> {
    return this.earlierTurn.run(async () => {
      const { journal, checkout } = this;
      const isEarlier = ({ sessionId, agentId, branch, gone, throwaway, owner }: WorktreeRecord): boolean => {
        const agent = sessionId === journal.tree.sessionId ? findAgent(journal.tree, agentId) : undefined;
        return agent !== undefined && !gone && !throwaway && !owner && agent.worktree?.branch !== branch;
      };
      const records = (await checkout.store.records.all()).filter(isEarlier);
      const known = journal.tree.landing.earlier;
      for (const [branch, work] of Object.entries(known)) {
        if (!records.some((record) => record.branch === branch))
          journal.record({ type: "worktree.earlier", branch, ...work, files: [] });
      }
      for (const record of records) {
        const { branch, agentId, leftOut } = record;
        const work = await checkout.work(branch).catch(() => undefined);
        const found = work && { agentId, leftOut, ...(await checkout.compare(work.base, work.tip)) };
        if (!found || this.closed || !isEarlier(record)) continue;
        if (known[branch] ? !isDeepStrictEqual(found, known[branch]) : found.files.length > 0)
          journal.record({ type: "worktree.earlier", branch, ...found });
      }
      return Object.keys(journal.tree.landing.earlier).filter((branch) => !known[branch]);
    });
  }

  /** Runs `change` while the agent's worktree is not being measured, so that a stale result cannot overwrite it. */
  betweenMeasurements<T>(agentId: string, change: () => Promise<T>): Promise<T> {
    const turn = this.turns.get(agentId) ?? new Semaphore(1);
    this.turns.set(agentId, turn);
    return turn.run(change);
  }

  async close(): Promise<void> {
    this.closed = true;
    this.unsubscribe();
    clearTimeout(this.timer);
    await this.sweeping;
  }

  private schedule(): void {
    if (this.closed || this.timer || this.stale.size === 0) return;
    this.timer = setTimeout(() => void (this.sweeping = this.sweep()), this.pauseMs).unref();
  }

  private async sweep(): Promise<void> {
    const began = performance.now();
    for (const agentId of [...this.stale]) {
      if (!this.closed && this.stale.has(agentId)) await this.refresh([agentId]);
    }
    this.pauseMs = Math.max(MIN_PAUSE_MS, PAUSE_RATIO * (performance.now() - began));
    this.timer = undefined;
    this.schedule();
  }

  private async measure(agentId: string): Promise<void> {
    this.stale.delete(agentId);
    const { worktree, isolation } = this.journal.agent(agentId);
    if (!worktree || isolation?.throwaway) return;
    const work = await this.checkout.work(worktree.branch).catch(() => undefined);
    const found = work && (await this.checkout.compare(work.base, work.tip).catch(() => undefined));
    if (found && !this.closed && this.journal.agent(agentId).worktree) this.update(agentId, work, found);
  }

  private update(agentId: string, { leftOut = [], leftBehind = [] }: BranchWork, found: Comparison): void {
    // The list of left-out files is stored with the worktree, so an agent's next worktree starts with an empty one.
    if (leftOut.join("\0") !== (this.journal.tree.landing.leftOut[agentId] ?? []).join("\0"))
      this.journal.record({ type: "worktree.leftOut", agentId, paths: leftOut });
    const before = this.journal.tree.landing;
    const known = before.changes[agentId];
    const isSame = known ? known.base === found.base && known.tip === found.tip : found.files.length === 0;
    if (isSame && JSON.stringify(leftBehind) === JSON.stringify(before.leftBehind[agentId] ?? [])) return;
    this.journal.record({
      type: "worktree.changed",
      agentId,
      ...found,
      ...(leftBehind.length > 0 && { leftBehind }),
    });

    const mine = (state: LandingState): Overlap[] =>
      overlapsOf(state).filter(({ agentIds }) => agentIds.includes(agentId));
    const told = new Set(mine(before).map(({ path }) => path));
    const fresh = mine(this.journal.tree.landing).filter(({ path }) => !told.has(path));
    if (fresh.length === 0) return;
    const others = new Set(fresh.flatMap(({ agentIds }) => agentIds).filter((id) => id !== agentId));
    const name = (id: string): string => this.journal.agent(id).name ?? id;
    const paths = fresh.map(({ path }) => path);
    const text = `Overlap: ${name(agentId)} has changed ${someOf(paths, 10)}, and so has ${someOf([...others].map(name))}. Changes to the same lines will conflict when they land.`;
    this.inboxes.deliver(COORDINATOR, { kind: "note", text }, false);
  }
}
