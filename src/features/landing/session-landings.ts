import { randomUUID } from "node:crypto";
import type { Journal } from "../../kernel/journal/journal.js";
import type { Inboxes } from "../../kernel/session/feature.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import type { Landing, LandingOutcome, LandingRequest, LandingStep } from "../../protocol/landing.js";
import { recoverInterrupted } from "./apply.js";
import { ChangeTracker } from "./change-tracker.js";
import { checkRunner } from "./check.js";
import { Checkpoints } from "./checkpoints.js";
import { checksOf, land, type LandingPermissions } from "./land.js";
import { mergeIntoWorktree } from "./merge.js";
import { faultIn, sendBackMessage } from "./agent-messages.js";
import { outcomeAfterCrash, recordOutsideChanges } from "./reconcile-journal.js";
import { undo } from "./undo.js";
import { Refusal, UserCheckout, type BranchWork } from "./user-checkout.js";

const agentsOf = (works: readonly BranchWork[]): string[] => works.flatMap(({ agentId }) => agentId ?? []);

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
          agentIds: agentsOf(works),
          outcome,
        });
      }
    } catch (error) {
      journal.notice("error", messageOf(error));
    }
    await this.followOtherProcesses();
    await this.changes.refresh(journal.tree.agents.map(({ agentId }) => agentId));
  }

  async followOtherProcesses(): Promise<void> {
    if (this.current) return;
    try {
      await this.changes.refresh(await recordOutsideChanges(this.checkout, this.journal));
    } catch (error) {
      this.checkout.warn(`The agents' worktrees could not be read: ${messageOf(error)}`);
    }
  }

  /** `permissions` is given only when the coordinator lands, since the user needs no permission. */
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
        outcome = await land(checkout, { ...request, ...permissions, landingId, works, run, onStep, signal });
      } catch (error) {
        const reason = signal.aborted ? "The landing was cancelled." : messageOf(error);
        outcome = { status: "refused", reason };
      }
      journal.record({ type: "landing.ended", landingId, agentIds: agentsOf(works), outcome });
      if (outcome.status === "landed" || outcome.status === "empty")
        await this.changes.refresh(agentsOf(works));
      return outcome;
    });
  }

  /** Resolves to the branches of the landing that it undid. */
  undo(): Promise<string[]> {
    return this.oneAtATime(undefined, async (signal) => {
      const { landingId, branches } = await undo(this.checkout, signal);
      const works = await this.checkout.works(branches).catch(() => []);
      const agentIds = agentsOf(works);
      for (const { agentId, branch } of works) {
        if (!agentId || this.journal.agent(agentId).worktree?.branch === branch) continue;
        const text = `The undone work is back on ${branch}. The review does not show it, since its agent has left that worktree. To land it again: skein land ${branch}`;
        this.journal.notice("warning", text, agentId);
      }
      this.journal.record({ type: "landing.undone", landingId, agentIds });
      await this.changes.refresh(agentIds);
      return branches;
    });
  }

  /** Sends a failure to the agent at fault. Pass false for `wakes` if another message is about to wake the agent. */
  sendBack({ landingId, outcome, branches, toBranch }: Landing, wakes: boolean): Promise<void> {
    return this.oneAtATime(undefined, async () => {
      const fault = faultIn(outcome);
      const { branch, agentId } = fault?.culprit ?? {};
      if (!fault || !branch || !agentId)
        throw new UsageError("No agent of this session is at fault in that landing.");
      const earlier = branches.slice(0, branches.indexOf(branch));
      const marked = await mergeIntoWorktree(this.checkout, branch, earlier, toBranch);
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
