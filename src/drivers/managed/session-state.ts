import { savedFileIn } from "./container.js";
import { idIn, type ServiceEvent } from "./events.js";
import { localToolName, mayChangeFiles, ownCommandOf, type RemoteCall } from "./tool-calls.js";

/** Why a remote session is idle. Any other reason that the service gives is a failure. */
type StopReason = "end_turn" | "requires_action" | "budget_reached" | "retries_exhausted" | (string & {});

/** The ids of Skein's own messages start with these. */
export const SAVE_REQUEST = "save:";
export const CONTINUE_REQUEST = "go-on:";

function keyOf(event: ServiceEvent): string {
  // A worker and the service may both report the same result.
  if (event.type === "result") return `result ${event.callId}`;
  // A message or interrupt comes once when it is queued, and again when it is read. An interrupt may have no id.
  return event.id
    ? `${event.id} ${["message", "interrupt"].includes(event.type) && !event.at}`
    : `${event.type} ${event.at}`;
}

/** A remote session's state, derived from its events. Events may come twice, and messages out of order. */
export class RemoteSessionState {
  /** The ids of Skein's messages that the service has. */
  readonly received = new Set<string>();
  /** Calls that wait for a confirmation. */
  readonly waiting = new Map<string, RemoteCall>();
  /** Calls that went through a confirmation, and were allowed. */
  readonly confirmed: RemoteCall[] = [];
  /** How many events of each kind there have been. */
  readonly counts = { requests: 0, calls: 0, results: 0, compactions: 0, statuses: 0 };
  endedBy: "terminated" | "deleted" | "expired" | undefined;
  /** The latest error or refusal of this turn. */
  lastError: string | undefined;
  retrying: { reason: string; isRateLimit: boolean } | undefined;
  report = "";
  lastOutput = "";
  /** The file that the agent's latest save wrote. */
  savedFile: string | undefined;
  /** How many times in a row the agent has been asked only to save. */
  saveRequests = 0;
  wasInterrupted = false;
  isAtBudget = false;
  isInRequest = false;
  spentCents = 0;
  /** When the latest event was processed. */
  latest: string | undefined;

  private readonly seen = new Set<string>();
  private readonly answered = new Set<string>();
  /** Calls that the service has said it waits for. The stream can say so before it sends the call itself. */
  private readonly listed = new Set<string>();
  private readonly unread = new Set<string>();
  private readonly open = new Map<string, RemoteCall & { changesBefore: number; asks?: boolean }>();
  private idle: { reason: StopReason; at: number } | undefined = { reason: "end_turn", at: 0 };
  /** A message or a higher budget will start the session, but its status does not show that yet. */
  private isAboutToRun = false;
  private hasEndedTurn = false;
  private changes = 0;
  private changesSaved = 0;

  /** Why the session is idle, or undefined while it works. */
  get stopReason(): StopReason | undefined {
    const reason = this.idle?.reason;
    if (reason === "budget_reached") return reason;
    if (reason === "requires_action") return this.waiting.size > 0 ? reason : undefined;
    // A message that is queued starts another turn, after an interrupt too.
    const hasMore = reason === "end_turn" && this.unread.size > 0;
    return this.isAboutToRun || hasMore ? undefined : reason;
  }

  /** The session waits for a confirmation or for a self-hosted worker, and accepts no message meanwhile. */
  get isBlocked(): boolean {
    return this.idle?.reason === "requires_action";
  }

  /** The session was interrupted with a message unread, and should start again at once. */
  get isDueToRestart(): boolean {
    return this.idle !== undefined && this.wasInterrupted && this.stopReason === undefined;
  }

  /** The agent may have changed a file since it last saved. */
  get isUnsaved(): boolean {
    return this.changes > this.changesSaved;
  }

  /** The call that a result is for. */
  callOf(callId: string): RemoteCall | undefined {
    return this.open.get(callId);
  }

  /** Applies the event unless it has been seen before, and returns whether it was new. */
  take(event: ServiceEvent): boolean {
    const key = keyOf(event);
    if (this.seen.has(key)) return false;
    this.seen.add(key);
    if (event.at && !(Date.parse(this.latest ?? "") > Date.parse(event.at))) this.latest = event.at;
    this.apply(event);
    return true;
  }

  /** Notes that the service accepted a confirmation, without waiting for the event that echoes it. */
  noteAnswer(callId: string, allowed: boolean): void {
    const call = this.waiting.get(callId);
    this.answered.add(callId);
    if (!call) return;
    this.waiting.delete(callId);
    if (allowed) this.confirmed.push(call);
    else if (mayChangeFiles(call) && this.open.get(callId)?.changesBefore === this.changes - 1)
      this.changes--;
  }

  /** Notes that the service accepted a higher budget, which restarts a session that had reached the old one. */
  noteBudgetRaised(): void {
    this.isAtBudget = false;
    if (this.idle?.reason !== "budget_reached") return;
    this.idle.reason = "end_turn";
    this.isAboutToRun = true;
  }

  /** Notes that the service reports the session as idle, although it was expected to start again. */
  noteStillIdle(): void {
    if (!this.idle || this.isBlocked || this.stopReason !== undefined) return;
    this.isAboutToRun = false;
    this.unread.clear();
    this.idle.reason = "end_turn";
    this.wasInterrupted = true;
  }

  private apply(event: ServiceEvent): void {
    switch (event.type) {
      case "message":
        return this.onMessage(event);
      case "interrupt":
        // An interrupt that came after the turn had ended cut nothing short.
        this.wasInterrupted ||= this.stopReason !== "end_turn";
        return;
      case "confirmation":
        return this.noteAnswer(event.callId, event.allowed);
      case "text":
        if (this.saveRequests > 0 || !event.text.trim()) return;
        this.report = [this.report, event.text].filter(Boolean).join("\n\n");
        this.lastOutput = event.text;
        return;
      case "call":
        return this.onCall(
          { callId: event.id, tool: localToolName(event.name), input: event.input },
          event.asks,
        );
      case "result":
        return this.onResult(event);
      case "request":
        // An interrupt has no effect if it came while the session waited for a confirmation.
        this.wasInterrupted = false;
        this.isInRequest = true;
        return;
      case "reply":
        this.counts.requests++;
        this.isInRequest = false;
        if (!event.isError) this.retrying = undefined;
        return;
      case "totals":
        this.spentCents = Math.max(this.spentCents, event.cents);
        return;
      case "compaction":
        this.counts.compactions++;
        return;
      case "error":
        if (this.saveRequests === 0) this.lastError = event.message;
        this.retrying = event.isRetrying
          ? { reason: event.message, isRateLimit: event.isRateLimit }
          : undefined;
        return;
      case "thread-idle":
        this.hasEndedTurn ||= event.reason === "end_turn";
        return;
      case "rescheduled":
        this.retrying ??= { reason: "The service is starting it again after a fault", isRateLimit: false };
        return this.setStatus(undefined);
      case "running":
        return this.setStatus(undefined);
      case "idle":
        return this.onIdle(event);
      case "terminated":
      case "deleted":
        this.endedBy = this.endedBy === "deleted" ? this.endedBy : event.type;
        return;
    }
  }

  private onMessage({ id: eventId, at, texts }: Extract<ServiceEvent, { type: "message" }>): void {
    const id = idIn(texts) ?? eventId;
    if (!this.received.has(id)) {
      this.received.add(id);
      this.wasInterrupted = false;
      if (id.startsWith(SAVE_REQUEST)) this.saveRequests++;
      else Object.assign(this, { saveRequests: 0, lastError: undefined });
      if (!at) this.unread.add(eventId);
      // After a failed turn, nothing else shows that the failure is over.
      if (!at && this.idle && !["requires_action", "budget_reached"].includes(this.idle.reason))
        this.idle.reason = "end_turn";
    }
    if (!at) return;
    this.unread.delete(eventId);
    if (this.idle && Date.parse(at) < this.idle.at) return;
    if (this.idle) this.isAboutToRun = true;
    if (!id.startsWith(SAVE_REQUEST)) this.report = "";
  }

  private onCall(call: RemoteCall, asks: boolean | undefined): void {
    this.counts.calls++;
    this.open.set(call.callId, { ...call, changesBefore: this.changes, asks });
    if ((asks ?? this.listed.has(call.callId)) && !this.answered.has(call.callId))
      this.waiting.set(call.callId, call);
    if (mayChangeFiles(call)) this.changes++;
    if (ownCommandOf(call) !== "save" && this.saveRequests === 0) this.report = "";
  }

  private onResult({ callId, text, isError }: Extract<ServiceEvent, { type: "result" }>): void {
    const call = this.open.get(callId);
    this.counts.results++;
    this.answered.add(callId);
    this.waiting.delete(callId);
    this.open.delete(callId);
    const file = call && ownCommandOf(call) === "save" && !isError ? savedFileIn(text) : undefined;
    if (!call || !file) return;
    this.savedFile = file;
    // A command that is still open may have gone on after the save.
    const open = [...this.open.values()].filter(mayChangeFiles).map(({ changesBefore }) => changesBefore);
    this.changesSaved = Math.min(call.changesBefore, ...open);
  }

  private onIdle({ reason, waitsFor, explanation, at }: Extract<ServiceEvent, { type: "idle" }>): void {
    const isAtBudget = reason === "budget_reached";
    // The request that reached the budget may also have been the turn's last.
    const why = isAtBudget && this.hasEndedTurn ? "end_turn" : reason;
    this.setStatus({ reason: why, at: Date.parse(at ?? "") });
    this.isAtBudget = isAtBudget;
    this.retrying = undefined;
    this.isInRequest = false;
    this.lastError = explanation ?? this.lastError;
    if (why === "end_turn") {
      this.waiting.clear();
      this.open.clear();
    }
    // A call's event may not say whether it asks. One that said it does not ask is waiting for a worker.
    for (const callId of waitsFor) this.listed.add(callId);
    for (const call of waitsFor.flatMap((callId) => this.open.get(callId) ?? []))
      if (call.asks !== false && !this.answered.has(call.callId)) this.waiting.set(call.callId, call);
  }

  private setStatus(idle: RemoteSessionState["idle"]): void {
    this.counts.statuses++;
    this.idle = idle;
    this.isAboutToRun = this.hasEndedTurn = this.isAtBudget = false;
  }
}

const SAVE_REQUESTS = 2;

/** What Skein knows about a remote agent, apart from the session's events. */
export interface LocalFacts {
  /** A message that wakes the agent has not been sent yet. */
  hasMessage: boolean;
  /** The service has refused a message since the last change of status, as it does once the budget is passed. */
  refusesMessages: boolean;
  /** Some of the agent's share of the cost cap is left. */
  hasShare: boolean;
  /** A tool that runs without confirmation must now wait for one. */
  mustRestrictTools: boolean;
  /** The agent's changes would be accepted, so they are worth saving. */
  mayChange: boolean;
  /** The agent must end, and may do nothing but save. */
  isEnding: boolean;
  /** The agent has been asked to save since it began to end. */
  wasAskedToSave: boolean;
  /** The session has been interrupted, and its status has not changed since. */
  isInterrupting: boolean;
}

export type RemoteStep =
  | "wait"
  | "interrupt"
  | "tighten"
  | "top-up"
  | "send-messages"
  | "continue"
  | "ask-to-save"
  | "retry"
  | "fail"
  | "end";

/** What to do next for a remote session, apart from answering its calls. */
export function nextRemoteStep(state: RemoteSessionState, now: LocalFacts): RemoteStep {
  const { stopReason } = state;
  if (state.endedBy) return "end";
  if (stopReason === undefined) {
    // Tools can be changed only while idle, and the change applies from the next turn, so this turn must end.
    if (now.mustRestrictTools || (now.isEnding && !now.wasAskedToSave))
      return now.isInterrupting || state.waiting.size > 0 ? "wait" : "interrupt";
    const takesMessages =
      !now.refusesMessages && !now.isEnding && !state.isBlocked && state.waiting.size === 0;
    return now.hasMessage && takesMessages ? "send-messages" : "wait";
  }
  // The service takes no message while it waits for a confirmation or is at its budget.
  if (stopReason === "requires_action") return "wait";
  const canRun = now.hasShare && !state.isAtBudget;
  const needsSave = now.mayChange && state.isUnsaved;
  if (now.isEnding) {
    if (!needsSave || !canRun || now.wasAskedToSave) return "end";
    return now.mustRestrictTools ? "tighten" : "ask-to-save";
  }

  const step = stepWhenIdle(state, now.hasMessage, needsSave);
  if (step === "end" || step === "fail" || step === "retry") return step;
  if (now.mustRestrictTools && stopReason !== "budget_reached") return "tighten";
  return canRun ? step : "top-up";
}

function stepWhenIdle(state: RemoteSessionState, hasMessage: boolean, needsSave: boolean): RemoteStep {
  if (state.stopReason === "budget_reached") return "top-up";
  if (hasMessage) return "send-messages";
  if (state.stopReason !== "end_turn") return state.stopReason === "retries_exhausted" ? "retry" : "fail";
  if (state.wasInterrupted && state.saveRequests === 0) return "continue";
  return needsSave && state.saveRequests < SAVE_REQUESTS ? "ask-to-save" : "end";
}
