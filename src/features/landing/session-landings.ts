import { randomUUID } from "node:crypto";
import type { Journal } from "../../kernel/journal/journal.js";
import type { Inboxes } from "../../kernel/session/feature.js";
import { abortable } from "../../platform/async.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import {
  hasSucceeded,
  type Checkpoint,
  type Landing,
  type LandingOutcome,
  type LandingRequest,
  type LandingStep,
} from "../../protocol/landing.js";
import type { UndoPoint } from "../../protocol/review.js";
import { findAgent, labelOf } from "../../protocol/tree.js";
import { ownFolderOf, type WorktreeRecord } from "../worktrees/index.js";
import { recoverInterrupted } from "./apply.js";
import { ChangeTracker } from "./change-tracker.js";
import { checkRunner } from "./check.js";
import { Checkpoints } from "./checkpoints.js";
import { checksOf, land, type LandingPermissions } from "./land.js";
import { landAsPullRequest } from "./pull-request.js";
import { mergeIntoWorktree } from "./send-back.js";
import { faultIn, sendBackMessage } from "./agent-messages.js";
import {
  outcomeAfterCrash,
  recordOutsideChanges,
  recordOutsideUndos,
  recordUndone,
} from "./reconcile-journal.js";
import { undo } from "./undo.js";
import { Refusal, selectionChanged, UserCheckout, type BranchWork } from "./user-checkout.js";

/** Runs a session's landings, undos and send-backs one at a time, and records each in the journal. */
export class SessionLandings {
  readonly changes: ChangeTracker;
  readonly checkpoints: Checkpoints;
  private current: { stop: AbortController; done: Promise<unknown> } | undefined;

  constructor(
    readonly checkout: UserCheckout,
    readonly journal: Journal,
    readonly inboxes: Inboxes,
  ) {
    this.changes = new ChangeTracker(checkout, journal, inboxes);
    this.checkpoints = new Checkpoints(checkout, journal);
  }

  /** Finishes or rolls back what a crash interrupted, and brings the journal up to date with the repository. */
  async start(): Promise<void> {
    const { journal, checkout } = this;
    try {
      await recoverInterrupted(checkout);
      for (const landing of journal.tree.landing.landings.filter(({ outcome }) => !outcome)) {
        const { works, outcome } = await outcomeAfterCrash(checkout, landing);
        journal.record({
          type: "landing.ended",
          landingId: landing.landingId,
          agentIds: this.agentsOf(works),
          outcome,
        });
      }
    } catch (error) {
      journal.notice("error", messageOf(error));
    }
    await this.followOtherProcesses(journal.tree.agents.length > 0);
    await this.changes.refresh(journal.tree.agents.map(({ agentId }) => agentId));
  }

  /** `mayHaveWork` spares a session that has had no worktree from reading the records of all the others. */
  async followOtherProcesses(mayHaveWork = this.hasHadWork): Promise<void> {
    if (this.current || !mayHaveWork) return;
    const { checkout, journal, changes } = this;
    try {
      const moved = await recordOutsideChanges(checkout, journal);
      const branches = moved.flatMap((agentId) => journal.agent(agentId).worktree?.branch ?? []);
      await recordOutsideUndos(checkout, journal, [...branches, ...(await changes.refreshEarlier())]);
      await changes.refresh(moved);
    } catch (error) {
      checkout.warn(`The agents' worktrees could not be read: ${messageOf(error)}`);
    }
  }

  /** `permissions` is given only when an agent lands, since the user needs no permission. */
  land(
    request: LandingRequest,
    permissions?: LandingPermissions,
    signal?: AbortSignal,
  ): Promise<LandingOutcome> {
    return this.oneAtATime(signal, async (signal) => {
      const { journal, checkout } = this;
      const records = await checkout.find(request.branches);
      const branches = [...new Set(records.map(({ branch }) => branch))];
      const landingId = randomUUID();
      const checks = checksOf(request, checkout);
      const by = permissions ? "coordinator" : "user";
      journal.record({ type: "landing.started", landingId, by, ...request, branches, ...checks });

      const run = checkRunner(checkout.options, journal);
      const onStep = (step: LandingStep): void =>
        journal.record({ type: "landing.progressed", landingId, step });
      let works: BranchWork[] = [];
      let outcome: LandingOutcome;
      try {
        await journal.flush();
        works = await checkout.landable(branches);
        const options = { ...request, ...permissions, landingId, works, run, onStep, signal };
        outcome = await (request.pullRequest
          ? landAsPullRequest(checkout, options, (id) =>
              Promise.resolve(id === journal.tree.sessionId ? journal.tree : undefined),
            )
          : land(checkout, options));
      } catch (error) {
        const cancelled =
          signal.reason instanceof Refusal ? signal.reason.message : "The landing was cancelled.";
        const isCancelled = signal.aborted && !(error instanceof Refusal);
        outcome = { status: "refused", reason: isCancelled ? cancelled : messageOf(error) };
      }
      const agentIds = this.agentsOf(works);
      journal.record({ type: "landing.ended", landingId, agentIds, outcome });
      if (hasSucceeded(outcome)) await this.refresh(agentIds);
      return outcome;
    });
  }

  /** Like `land`, but waits for a landing that is under way. */
  async landInTurn(
    request: LandingRequest,
    permissions: LandingPermissions | undefined,
    signal: AbortSignal,
  ): Promise<LandingOutcome> {
    await abortable(this.checkpoints.taken, signal);
    while (this.current) await abortable(this.current.done, signal);
    return this.land(request, permissions, signal);
  }

  undo(landingId?: string): Promise<UndoPoint> {
    return this.oneAtATime(undefined, async (signal) => {
      const undone = await undo(this.checkout, signal, landingId);
      await this.refresh(recordUndone(this.journal, undone.landingId, undone.branches));
      return undone;
    });
  }

  /** Resolves to the branches whose landings the restore took back. */
  restoreCheckpoint(checkpoint: Checkpoint): Promise<string[]> {
    return this.oneAtATime(undefined, async () => {
      const undone = await this.checkpoints.restore(checkpoint);
      const branchesOf = (works: BranchWork[]): string[] => works.map(({ branch }) => branch);
      for (const { id, works } of undone)
        await this.refresh(recordUndone(this.journal, id, branchesOf(works)));
      return undone.flatMap(({ works }) => branchesOf(works));
    });
  }

  async leaveOut(branch: string, path: string, isLeftOut: boolean): Promise<void> {
    const { journal, changes, checkout } = this;
    const { agentId } = await this.cancelFor(branch, "leaveOut");
    await changes.betweenMeasurements(agentId, async () => {
      const paths = await checkout.store.leaveOut(branch, path, isLeftOut);
      if (journal.agent(agentId).worktree?.branch === branch)
        journal.record({ type: "worktree.leftOut", agentId, paths });
    });
    if (branch in journal.tree.landing.earlier) await changes.refreshEarlier();
  }

  async discard(name: string): Promise<void> {
    const { agentId, branch } = await this.cancelFor(name, "discard");
    await this.checkout.store.discard(branch);
    this.journal.record({ type: "worktree.discarded", agentId, branch });
  }

  /** Reads these agents' worktrees again, and all earlier work. */
  async refresh(agentIds: string[]): Promise<void> {
    await Promise.all([this.changes.refresh(agentIds), this.changes.refreshEarlier()]);
  }

  /** Sends a failure to the agent at fault. Pass false for `wakes` if another message is about to wake the agent. */
  sendBack(landing: Landing, wakes: boolean): Promise<void> {
    const { landingId, outcome, branches } = landing;
    return this.oneAtATime(undefined, async () => {
      const fault = faultIn(outcome);
      const { branch, agentId } = fault?.culprit ?? {};
      if (!fault || !branch || !agentId)
        throw new UsageError("No agent of this session is at fault in that landing.");
      if (branch in this.journal.tree.landing.earlier)
        throw new UsageError(
          `${labelOf(this.journal.agent(agentId))} no longer works on ${branch}. Fix the work in its worktree, or leave out the files at fault.`,
        );
      const earlier = branches.slice(0, branches.indexOf(branch));
      const marked = await mergeIntoWorktree(this.checkout, branch, earlier, landing);
      const conflicts = marked.length === 0 && fault.status === "conflict" ? fault.paths : marked;
      await this.changes.refresh([agentId]);
      this.journal.record({ type: "landing.sentBack", landingId });
      const text = sendBackMessage(fault, earlier, conflicts);
      this.inboxes.deliver(agentId, { kind: "note", text }, wakes);
    });
  }

  /** When the coordinator writes to an agent whose branch last failed to land, the failure goes with the message. */
  async attachFailure(message: unknown): Promise<void> {
    const { agents, landing } = this.journal.tree;
    const to = typeof message === "object" && message && "to" in message ? message.to : undefined;
    const recipient = agents.findLast(({ agentId, name }) => to === agentId || (name && to === name));
    if (!recipient?.worktree) return;
    const { agentId, worktree } = recipient;
    const latest = landing.landings.findLast(({ branches }) => branches.includes(worktree.branch));
    if (!latest || latest.sentBack || faultIn(latest.outcome)?.culprit?.agentId !== agentId) return;
    await this.sendBack(latest, false).catch((error: unknown) => {
      const text = `The failure could not go back to its agent: ${messageOf(error)}`;
      this.journal.notice("warning", text, agentId);
    });
  }

  /** Resolves when the running landing has ended. */
  async cancel(): Promise<void> {
    this.current?.stop.abort();
    await this.current?.done;
  }

  private get hasHadWork(): boolean {
    const { tree } = this.journal;
    const { earlier, discarded, landings } = tree.landing;
    const isRecorded = Object.keys({ ...earlier, ...discarded }).length + landings.length > 0;
    return isRecorded || tree.agents.some((agent) => ownFolderOf(tree, agent));
  }

  /** The agents whose latest work this is. What becomes of earlier work does not change an agent's own status. */
  private agentsOf(works: readonly BranchWork[]): string[] {
    const { earlier } = this.journal.tree.landing;
    return works.flatMap(({ agentId, branch }) => (agentId && !(branch in earlier) ? agentId : []));
  }

  /** Ends a landing of this branch, since the user is changing what they want of it. Rejects if it is too late. */
  private async cancelFor(name: string, change: "discard" | "leaveOut"): Promise<WorktreeRecord> {
    const { checkout, journal } = this;
    const record = await checkout.store.find(name);
    const { branch, sessionId, agentId } = record;
    if (sessionId !== journal.tree.sessionId || !findAgent(journal.tree, agentId))
      throw new UsageError(`No agent of this session made ${branch}.`);
    const latest = journal.tree.landing.landings.at(-1);
    if (!record.gone && latest && !latest.outcome && latest.branches.includes(branch)) {
      this.current?.stop.abort(selectionChanged(branch, change));
      await this.current?.done;
    }
    if ((await checkout.store.find(branch)).gone === "landed")
      throw new Refusal(`${branch} has already landed. Undo that landing first.`);
    return record;
  }

  private async oneAtATime<T>(
    outer: AbortSignal | undefined,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    if (this.current) throw new Refusal("A landing is under way. Wait for it to end, or cancel it.");
    const stop = new AbortController();
    const result = work(outer ? AbortSignal.any([outer, stop.signal]) : stop.signal);
    this.current = { stop, done: result.catch(() => undefined) };
    return result.finally(() => (this.current = undefined));
  }
}
