import { randomUUID } from "node:crypto";
import { ownFolderOf } from "../../features/worktrees/index.js";
import type { Outcome } from "../../kernel/loop/host-link.js";
import { haltOf, type Driver } from "../../kernel/session/feature.js";
import { afterAwake, sharedController } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { COORDINATOR, type WaitReason } from "../../protocol/agent.js";
import { formatCost } from "../../protocol/format.js";
import type { RemoteOutcome } from "../../protocol/remote.js";
import { isLive, labelOf, type AgentNode } from "../../protocol/tree.js";
import { Admission } from "./admission.js";
import { asksOf } from "./confirmations.js";
import { hasExpired } from "./container.js";
import { postingOf, type RemoteParts } from "./context.js";
import { Shares } from "./cost-shares.js";
import { Homecoming } from "./import-changes.js";
import { blueprintOf } from "./prompts.js";
import { chargeAside, Recorder } from "./recorder.js";
import { isKind, type Errand } from "./service.js";
import { Depot } from "./uploads.js";
import { Attendance } from "./watcher.js";

/** How long a stopped agent has to come to rest and save. */
const STOP_MS = 120_000;
/** How long an interrupted process tries to tell the service. */
const LEAVE_MS = 10_000;
/** About how many calls to the service it takes to stop an agent. */
const CALLS_TO_STOP = 16;
const HALTED: RemoteOutcome = { status: "halted", text: "" };

/** Runs agents on Managed Agents. They take no slot and no thread here, and go on while Skein is closed. */
export class RemoteDriver implements Driver {
  readonly admission: Admission;
  private readonly shares: Shares;
  private readonly depot: Depot;
  /** Agents that are ending, which the tree does not show yet. */
  private readonly released = new Set<string>();
  private tidying: Promise<void> | undefined;

  constructor(
    readonly parts: RemoteParts,
    private readonly closing: AbortSignal,
  ) {
    this.admission = new Admission(parts, this.closing);
    this.depot = new Depot(parts, this.closing);
    this.shares = new Shares(parts.journal, parts.pauses, parts.settings);
  }

  async run(agentId: string, _abandonCalls: boolean, signal: AbortSignal): Promise<Outcome> {
    const { journal, pauses } = this.parts;
    const { parentId, agentType, path, cwd } = journal.agent(agentId);
    this.released.delete(agentId);
    journal.record({ type: "agent.started", agentId, parentId, agentType, path, cwd, threadId: 0 });
    for (;;) {
      try {
        signal.throwIfAborted();
        return await this.attempt(agentId, signal);
      } catch (error) {
        if (haltOf(signal)?.kind === "suspend") return HALTED;
        if (signal.aborted) return this.stop(agentId);
        if (!isKind(error, "passing", "unsure")) throw error;
        await pauses.pause(agentId, error.message, signal).catch((refusal: unknown) => {
          if (signal.aborted) return;
          // By this a resume knows that the agent failed on the service, and picks it up.
          const charge = { costUsd: 0, unpricedTokens: 0, estimated: false, aside: true };
          journal.record({ type: "request.ended", agentId, attemptId: "remote", retryable: true, ...charge });
          throw refusal;
        });
      }
    }
  }

  /** An agent is ending. With `continues` it is only interrupted, and a resume goes on with it. */
  async release({ agentId }: AgentNode, continues: boolean): Promise<void> {
    const { journal } = this.parts;
    const posting = journal.tree.remote.postings[agentId];
    if (continues) {
      if (!posting?.remoteId || posting.isClosed || posting.outcome) return;
      const { remoteId } = posting;
      return this.within(LEAVE_MS, 1, (errand) => this.interrupt(remoteId, errand)).catch(
        (error: unknown) => {
          this.warnOfRunaway(agentId, error);
        },
      );
    }
    await this.stop(agentId);
    const { isSafe, isClosed } = journal.tree.remote.postings[agentId] ?? {};
    if (isSafe && !isClosed) journal.record({ type: "remote.closed", agentId, keep: false });
    await this.within(STOP_MS, CALLS_TO_STOP, (errand) => this.sweep(errand));
  }

  /** Deletes what an earlier process left on the service. */
  tidy(): void {
    this.tidying = this.sweep({ signal: this.closing });
  }

  /** Once `closing` is aborted. */
  async close(): Promise<void> {
    await this.tidying;
  }

  private async attempt(agentId: string, signal: AbortSignal): Promise<Outcome> {
    const { journal, pauses } = this.parts;
    const posting = journal.tree.remote.postings[agentId];
    const hasMail = journal.agent(agentId).inbox.some(({ wakes }) => wakes);
    // The last process died between fetching its work and ending it.
    if (posting?.outcome && !hasMail) return posting.outcome;
    const errand = {
      signal,
      onHold: (hold: WaitReason | undefined) => pauses.show(agentId, "running", hold),
    };
    const isFresh = !posting || posting.isClosed;
    if (isFresh) await this.open(agentId, signal);
    this.checkAddress(agentId);
    const remoteId =
      postingOf(this.parts, agentId).remoteId ?? (await this.create(agentId, !isFresh, errand));
    const outcome = await this.attend(agentId, remoteId, errand);
    const now = postingOf(this.parts, agentId);
    return hasMail && now.isClosed && hasExpired(now, this.parts.service)
      ? this.attempt(agentId, signal)
      : outcome;
  }

  /** Fixes what the agent starts from: its parent's snapshot, or its own worktree if it has had one. */
  private async open(agentId: string, signal: AbortSignal): Promise<void> {
    const { journal, worktrees, service, pauses } = this.parts;
    pauses.show(agentId, "running", { cause: "set-up", reason: "Packing the project" });
    let source = journal.agent(agentId).isolation?.base;
    if (source === undefined || ownFolderOf(journal.tree, journal.agent(agentId))) {
      await worktrees.prepare(agentId, signal);
      source = (await worktrees.snapshot(journal.agent(agentId).cwd)).base;
    }
    const { parentId, permissionMode } = journal.agent(agentId);
    // Without a mode of its own it may read what its parent may, so siblings share a parcel.
    const reader = permissionMode ? agentId : (parentId ?? COORDINATOR);
    const { sent } = await this.admission.agreedParcel(reader, source, signal);
    const terms = { key: randomUUID(), address: service.address, source, sent };
    journal.record({ type: "remote.opening", agentId, ...terms, asks: await asksOf(this.parts, agentId) });
  }

  /** `mayExist`: an earlier try may have made the session. */
  private async create(agentId: string, mayExist: boolean, errand: Errand): Promise<string> {
    const { journal, service, pauses, settings } = this.parts;
    const { signal } = errand;
    const { key, sent, asks, heldUsd } = postingOf(this.parts, agentId);
    const agent = journal.agent(agentId);
    const blueprint = blueprintOf(this.parts, agent, asks);
    const budgetCents = Math.round(heldUsd * 100) || (await this.shares.reserve(agentId, signal));
    let remoteId = mayExist ? await service.find(key, errand) : undefined;
    for (let attempt = 1; remoteId === undefined; attempt++) {
      pauses.show(agentId, "running", { cause: "set-up", reason: "Uploading the project" });
      const files = await this.depot.filesFor(sent, signal);
      pauses.show(agentId, "running", { cause: "set-up", reason: "Starting its remote session" });
      const plan = { key, title: labelOf(agent), blueprint, files, budgetCents };
      remoteId = await service.create(plan, errand).catch((error: unknown) => {
        // An upload, the environment or the definition may have been deleted or archived since it was last used.
        const isStale = isKind(error, "missing", "conflict") && attempt === 1;
        if (!isStale && (!isKind(error, "unsure") || attempt >= settings().maxAttempts)) throw error;
        if (isKind(error, "missing")) this.depot.forget(Object.values(files));
        return service.find(key, errand);
      });
    }
    journal.record({ type: "remote.attached", agentId, remoteId });
    await pauses.flush(agentId, signal);
    return remoteId;
  }

  private async attend(
    agentId: string,
    remoteId: string,
    errand: Errand,
    ending?: RemoteOutcome,
  ): Promise<RemoteOutcome> {
    const { parts } = this;
    const { journal, service, pauses } = parts;
    const recorder = await Recorder.open(parts, agentId);
    const { course } = recorder;
    try {
      const rested = await new Attendance(parts, this.shares, agentId, remoteId, recorder, ending).run(
        errand.signal,
      );
      if (course.over === "terminated")
        recorder.chargeExtras((await service.status(remoteId, errand)).totals);
      if (course.over === "deleted" && rested.status !== "reported") this.chargeRestOfShare(agentId);
      await recorder.flush();
      pauses.show(agentId, "running", { cause: "set-up", reason: "Fetching its changes" });
      const outcome = await new Homecoming(parts, agentId, remoteId, course, errand).fetch(rested);
      if (course.over)
        journal.record({ type: "remote.closed", agentId, keep: !postingOf(parts, agentId).isSafe });
      return outcome;
    } finally {
      await recorder.close();
    }
  }

  /** Brings a session that may still be at work to rest, and its changes here. It is tried once for each end. */
  private async stop(agentId: string): Promise<RemoteOutcome> {
    const { journal, service } = this.parts;
    const posting = journal.tree.remote.postings[agentId];
    const wasTried = this.released.has(agentId);
    this.released.add(agentId);
    if (wasTried || !posting || posting.isClosed || (posting.outcome && posting.heldUsd === 0)) return HALTED;
    const { remoteId, key, heldUsd } = posting;
    return this.within(STOP_MS, CALLS_TO_STOP, async (errand) => {
      if (remoteId) {
        this.checkAddress(agentId);
        // If it is refused, reading the session shows why.
        await this.interrupt(remoteId, errand).catch((error: unknown) => {
          if (!isKind(error, "conflict", "missing")) throw error;
        });
        return this.attend(agentId, remoteId, errand, HALTED);
      }
      // A session that was made unbeknown has had no message, so it holds no work and costs nothing.
      const made = heldUsd > 0 ? await service.find(key, errand).catch(() => undefined) : undefined;
      if (made) journal.record({ type: "remote.attached", agentId, remoteId: made });
      journal.record({ type: "remote.closed", agentId, keep: false });
      return HALTED;
    }).catch((error: unknown) => {
      const warning = this.warnOfRunaway(agentId, error);
      this.chargeRestOfShare(agentId);
      return { ...HALTED, text: `[Skein: ${warning}]` };
    });
  }

  private async interrupt(remoteId: string, errand: Errand): Promise<void> {
    await this.parts.service.send(remoteId, [{ type: "interrupt" }], { ...errand, isUrgent: true });
  }

  private warnOfRunaway(agentId: string, error: unknown): string {
    const { remoteId, heldUsd } = postingOf(this.parts, agentId);
    const warning =
      `Its remote session, ${remoteId}, could not be stopped, and may spend the ${formatCost(heldUsd)} left of its ` +
      `share. Its work is kept there, and resuming the agent goes on with it. ${messageOf(error)}`;
    this.parts.journal.notice("warning", warning, agentId);
    return warning;
  }

  /** What cannot be known is charged at its worst, until the session is read again. */
  private chargeRestOfShare(agentId: string): void {
    const { heldUsd } = postingOf(this.parts, agentId);
    if (heldUsd > 0) chargeAside(this.parts, agentId, heldUsd, true);
  }

  private checkAddress(agentId: string): void {
    const { address } = postingOf(this.parts, agentId);
    if (address === this.parts.service.address) return;
    throw new Error(`It runs on ${address}. Give that as the "remoteUrl" setting, and resume it.`);
  }

  private sweep(errand: Errand): Promise<void> {
    const isAtWork = ({ agentId }: AgentNode): boolean => !this.released.has(agentId);
    return this.depot.sweep(!this.liveAgents.some(isAtWork), errand);
  }

  private get liveAgents(): AgentNode[] {
    return this.parts.journal.tree.agents.filter((agent) => agent.path === "remote" && isLive(agent));
  }

  /** Every remote agent may be making as many `calls`, so the time that the rate limit takes for those is added. */
  private async within<T>(ms: number, calls: number, work: (errand: Errand) => Promise<T>): Promise<T> {
    const queueMs = (this.liveAgents.length * calls * 60_000) / this.parts.settings().remoteCallsPerMinute;
    const limit = sharedController();
    const cancel = afterAwake(ms + queueMs, () =>
      limit.abort(new Error("The service did not answer in time.")),
    );
    return work({ signal: limit.signal }).finally(cancel);
  }
}
