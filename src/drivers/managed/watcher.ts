import { randomUUID } from "node:crypto";
import type { BetaManagedAgentsEventParams as EventParams } from "@anthropic-ai/sdk/resources/beta/sessions/events";
import { backoffMs } from "../../kernel/budget/backoff.js";
import { abortable, deferred, sharedController, sleep } from "../../platform/async.js";
import type { Message, WaitReason } from "../../protocol/agent.js";
import type { RemoteOutcome, RemoteSession } from "../../protocol/remote.js";
import { budgetOf } from "./api.js";
import { hasExpired, SAVE_COMMAND } from "./container.js";
import { remoteSessionOf, type AttachedAgent } from "./context.js";
import { CostShares, sharesPassCap } from "./cost-shares.js";
import { toolsetOf } from "./shared-resources.js";
import { confirmationOf, userMessageOf, type ServiceEvent } from "./events.js";
import { Confirmations, toolsToConfirm } from "./permissions.js";
import { firstMessageOf } from "./prompts.js";
import { EventRecorder, recordExtraCharge } from "./recorder.js";
import { isRemoteError, type CallOptions } from "./requests.js";
import { CONTINUE_REQUEST, nextRemoteStep, SAVE_REQUEST, type RemoteStep } from "./session-state.js";

/** The service accepts only a budget that is above what has been spent. */
const LAST_CENTS = 1;
/** How long a session may take to start on a message that an interrupt left unread. */
const RESTART_MS = 10_000;
const SAVE_NOTE = `Do nothing else now. Run exactly this with bash, then end your turn:\n${SAVE_COMMAND}`;
const CONTINUE_NOTE =
  "You were cut off. Go on with your task from where you were. Your last call may have run in part.";

/** Streams a remote session's events, and sends it messages and confirmations, until its work ends. */
export class RemoteSessionWatcher {
  private readonly stopping = sharedController();
  private readonly call: CallOptions;
  private readonly confirmations: Confirmations;
  private changed = deferred();
  /** Makes `steer` look at the state again. */
  private readonly wake = (): void => this.changed.resolve();
  /** The history has been read once, so the state can be acted on. */
  private isCaughtUp = false;
  private hold: WaitReason | undefined;
  private isPaused = false;
  private wasAskedToSave = false;
  /** The count of status changes when the session was last interrupted. */
  private interruptedAt = -1;
  /** The count of status changes when a message was last refused. */
  private refusedAt = -1;

  /** With `ending`, the agent is only stopped and asked to save. */
  constructor(
    private readonly context: AttachedAgent,
    private readonly shares: CostShares,
    private readonly recorder: EventRecorder,
    private ending?: RemoteOutcome,
  ) {
    const onHold = (hold: WaitReason | undefined): void => {
      this.hold = hold;
      this.showState();
    };
    this.call = { signal: this.stopping.signal, onHold };
    this.confirmations = new Confirmations(context, this.wake);
  }

  async run(signal: AbortSignal): Promise<RemoteOutcome> {
    const { journal, setup, agentId } = this.context;
    const subscriptions = [
      setup.onChange(this.wake),
      journal.subscribe((event) => {
        const isForAgent = event.type === "message.queued" && event.agentId === agentId;
        if (isForAgent || event.type === "session.changed") this.wake();
      }),
    ];
    const steering = this.steer();
    const reading = Promise.race([this.follow(), this.watchSilence()]);
    try {
      return await abortable(Promise.race([steering, reading.then(() => steering)]), signal);
    } finally {
      this.stopping.abort(signal.reason);
      this.confirmations.close();
      for (const unsubscribe of subscriptions) unsubscribe();
      await steering.catch(() => undefined);
    }
  }

  private get session(): RemoteSession {
    return remoteSessionOf(this.context, this.context.agentId);
  }

  /** Reads the event stream, and polls the history while there is no stream. */
  private async follow(): Promise<void> {
    const { api, journal, settings, agentId, remoteId, state } = this.context;
    const onText = (text: string): void => journal.show({ type: "stream", agentId, kind: "text", text });
    for (let polls = 1; !state.endedBy; polls++) {
      const before = state.latest;
      // The stream opens first, so that an event which is too new for the history comes on it.
      const stream = await api.stream(remoteId, onText, this.call).catch(() => undefined);
      await this.catchUp(stream ? undefined : state.latest);
      this.isCaughtUp = true;
      this.wake();
      try {
        for await (const event of stream ?? []) this.record([event]);
      } catch {
        // Any events that the broken stream dropped are in the history.
      }
      if (state.latest !== before) polls = 1;
      await sleep(backoffMs(polls, settings().retryDelayMs * 2), this.call.signal);
    }
  }

  /** Checks the status of a silent session. No event reports archiving, and a dead stream can stay open. */
  private async watchSilence(): Promise<void> {
    const { api, settings, remoteId, state } = this.context;
    for (let silentMs = 0; !state.endedBy;) {
      const [statuses, latest] = [state.counts.statuses, state.latest];
      const { streamIdleMs } = settings();
      const waitMs = Math.min(RESTART_MS, streamIdleMs);
      await sleep(waitMs, this.call.signal);
      silentMs = this.isCaughtUp && state.latest === latest ? silentMs + waitMs : 0;
      if (silentMs < (state.isDueToRestart ? waitMs : streamIdleMs)) continue;
      silentMs = 0;
      await this.unlessDeleted(async () => {
        const { phase } = await api.status(remoteId, this.call);
        if (phase === (state.stopReason === undefined ? "running" : "idle")) return;
        await this.catchUp();
        if (phase === "over") this.record([{ type: "terminated", id: "over" }]);
        if (phase === "idle" && state.counts.statuses === statuses && state.latest === latest)
          state.noteStillIdle();
        this.wake();
      });
    }
  }

  /** Reads the history. Without `since`, that includes the messages that are only queued. */
  private catchUp(since?: string): Promise<void> {
    const { api, remoteId } = this.context;
    return this.unlessDeleted(async () => this.record(await api.history(remoteId, since, this.call)));
  }

  private async unlessDeleted(read: () => Promise<void>): Promise<void> {
    await read().catch((error: unknown) => {
      if (!isRemoteError(error, "missing")) throw error;
      this.record([{ type: "deleted", id: "deleted" }]);
    });
  }

  private record(events: ServiceEvent[]): void {
    for (const event of events) this.recorder.take(event);
    this.recorder.show();
    this.wake();
  }

  private async steer(): Promise<RemoteOutcome> {
    const { settings } = this.context;
    const { signal } = this.call;
    for (let failures = 0; ;) {
      signal.throwIfAborted();
      const { promise } = (this.changed = deferred());
      try {
        const step = this.isCaughtUp ? await this.act() : "wait";
        if (step === "end") return this.outcome();
        if (step === "wait") await abortable(promise, signal);
        else failures = 0;
      } catch (error) {
        // The state may have changed, or the call arrived. The history shows which, so nothing is sent twice.
        if (
          !isRemoteError(error, "unanswered", "conflict", "missing") ||
          ++failures >= settings().maxAttempts
        )
          throw error;
        await sleep(backoffMs(failures, settings().retryDelayMs), signal);
        await this.catchUp();
        if (error.kind === "conflict") await this.checkIfOver();
      }
    }
  }

  private async act(): Promise<RemoteStep> {
    const { context } = this;
    const { agentId, state } = context;
    await this.recorder.noteDeliveries();
    // The service would give an expired session an empty container, whose save would undo the earlier work.
    if (state.stopReason !== undefined && hasExpired(this.session, context.api)) state.endedBy ??= "expired";
    const { estimatedUsd } = this.session;
    if (estimatedUsd > 0 && state.endedBy !== "deleted")
      recordExtraCharge(context, agentId, -estimatedUsd, true);
    await this.followLoweredCap();
    const wanted = await toolsToConfirm(context, agentId);

    const { inbox, tools, readOnly, turns, maxTurns = Infinity } = context.journal.agent(agentId);
    const isAtWork = state.stopReason === undefined || state.stopReason === "requires_action";
    if (isAtWork && state.saveRequests === 0 && turns + Number(state.isInRequest) > maxTurns)
      this.fail("It reached its turn limit before it had finished.");
    this.showState();
    const { heldUsd, asks: asked } = this.session;
    const asks = [...new Set([...asked, ...wanted, ...(this.ending ? tools : [])])].sort();
    const unsent = inbox.filter(({ id }) => !state.received.has(id));
    const step = nextRemoteStep(state, {
      hasMessage: unsent.some(({ wakes }) => wakes),
      refusesMessages: this.refusedAt === state.counts.statuses,
      hasShare: heldUsd > 0,
      mustRestrictTools: asks.length > asked.length,
      mayChange: !readOnly,
      isEnding: this.ending !== undefined,
      wasAskedToSave: this.wasAskedToSave,
      isInterrupting: this.interruptedAt === state.counts.statuses,
    });

    const answers = state.endedBy ? [] : this.confirmations.gather(this.ending !== undefined);
    if (answers.length > 0 && step !== "tighten") {
      await this.send(answers.map(confirmationOf));
      for (const { callId, refusal } of answers) state.noteAnswer(callId, refusal === undefined);
      return "continue";
    }
    await this.perform(step, unsent, asks);
    return step;
  }

  /** Takes back a share that no longer fits the cap. The agent then stops at its budget, and gets a new share. */
  private async followLoweredCap(): Promise<void> {
    const { journal, settings, agentId, state } = this.context;
    const heldUsd = LAST_CENTS / 100;
    if (this.ending || state.endedBy || state.isAtBudget || this.session.heldUsd <= heldUsd) return;
    if (!sharesPassCap(journal.tree, settings())) return;
    try {
      await this.setBudgetLeft(LAST_CENTS);
      journal.record({ type: "remote.share", agentId, heldUsd });
    } catch (error) {
      // A request that ended meanwhile has passed the new budget. Its event causes another try.
      if (!isRemoteError(error, "conflict")) throw error;
    }
  }

  private async setBudgetLeft(cents: number): Promise<void> {
    const { api, remoteId, state } = this.context;
    const spent = Math.max(state.spentCents, (await api.status(remoteId, this.call)).totals.cents);
    await api.update(remoteId, { budget: budgetOf(spent + cents) }, this.call);
  }

  private async perform(step: RemoteStep, unsent: Message[], asks: string[]): Promise<void> {
    const { context, call } = this;
    const { journal, api, pauses, agentId, remoteId, state } = context;
    const note = (kind: string, text: string): Message[] => [{ id: kind + randomUUID(), kind: "note", text }];
    const { statuses } = state.counts;
    switch (step) {
      case "wait":
      case "end":
        return;
      case "interrupt":
        await this.send([{ type: "user.interrupt" }]);
        this.interruptedAt = statuses;
        return;
      case "tighten": {
        const tools = [toolsetOf(journal.agent(agentId).tools, asks)];
        await api.update(remoteId, { agent: { tools } }, call);
        return journal.record({ type: "remote.asks", agentId, asks });
      }
      case "top-up": {
        await this.setBudgetLeft(await this.whilePaused(() => this.shares.reserve(agentId, call.signal)));
        if (state.counts.statuses === statuses) state.noteBudgetRaised();
        return;
      }
      case "send-messages":
        return this.sendMessages(unsent).catch((error: unknown) => {
          if (isRemoteError(error, "conflict")) this.refusedAt = statuses;
          throw error;
        });
      case "continue":
        return this.sendMessages(note(CONTINUE_REQUEST, CONTINUE_NOTE));
      case "ask-to-save":
        await this.sendMessages(note(SAVE_REQUEST, SAVE_NOTE));
        this.wasAskedToSave = this.ending !== undefined;
        return;
      case "retry": {
        const reason = `The service gave up retrying: ${state.lastError ?? "it gave no reason."}`;
        if (state.saveRequests > 0 || !context.questions.canAsk) return this.fail(reason);
        await this.whilePaused(() => pauses.pause(agentId, reason, call.signal));
        return context.inboxes.deliver(agentId, { kind: "note", text: CONTINUE_NOTE }, true);
      }
      case "fail": {
        const what =
          state.stopReason === "refusal"
            ? "The model refused"
            : `The service stopped it (${state.stopReason})`;
        return this.fail(`${what}${state.lastError ? `: ${state.lastError}` : "."}`);
      }
    }
  }

  private async sendMessages(messages: Message[]): Promise<void> {
    const { pauses, agentId, state } = this.context;
    const briefing =
      state.received.size === 0 ? await firstMessageOf(this.context, this.recorder.earlier) : [];
    await pauses.flush(agentId, this.call.signal);
    await this.send(messages.map((message, at) => userMessageOf(message, at === 0 ? briefing : [])));
    if (!messages.every(({ id }) => state.received.has(id))) await this.catchUp();
  }

  private async send(events: EventParams[]): Promise<void> {
    this.record(await this.context.api.send(this.context.remoteId, events, this.call));
  }

  /** An archived session refuses everything, and no event says why. */
  private async checkIfOver(): Promise<void> {
    if (this.context.state.endedBy) return;
    const { phase } = await this.context.api.status(this.context.remoteId, this.call);
    if (phase === "over") this.record([{ type: "terminated", id: "over" }]);
  }

  private fail(reason: string): void {
    this.ending ??= { status: "failed", reason, text: "" };
  }

  private outcome(): RemoteOutcome {
    const { endedBy, lastError, report, lastOutput, stopReason, wasInterrupted } = this.context.state;
    const hadFinished = stopReason === "end_turn" && !wasInterrupted && report !== "";
    if (endedBy && !hadFinished)
      this.fail(
        endedBy === "expired"
          ? "Its container has expired. A message starts it again in a new one."
          : `Its remote session was ${endedBy}${endedBy === "terminated" && lastError ? `: ${lastError}` : "."}`,
      );
    if (this.ending) return { ...this.ending, text: report || lastOutput };
    return report ? { status: "reported", text: report } : { status: "silent", text: lastOutput };
  }

  /** Keeps `showState` quiet during a wait that shows a state of its own. */
  private async whilePaused<T>(wait: () => Promise<T>): Promise<T> {
    this.isPaused = true;
    return wait().finally(() => (this.isPaused = false));
  }

  private showState(): void {
    if (this.isPaused || this.stopping.signal.aborted) return;
    const { retrying } = this.context.state;
    const theirs: WaitReason | undefined = retrying && {
      cause: retrying.isRateLimit ? "rate-limit" : "network",
      reason: retrying.reason,
    };
    this.context.pauses.show(this.context.agentId, "running", this.hold ?? theirs);
  }
}
