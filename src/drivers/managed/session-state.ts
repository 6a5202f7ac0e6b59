import { element } from "../../platform/text.js";
import { errandOf, mayChangeFiles, toolNamed, type RemoteCall } from "./tool-calls.js";
import { savedFileIn } from "./container.js";
import type { Happening, Rest } from "./service.js";

/** The ids of Skein's own messages start with these. */
export const SAVE_REQUEST = "save:";
export const GO_ON = "go-on:";

/** The service takes no id with a message, so each starts with its own, by which it is found in the history. */
export const labelFor = (id: string): string => element("skein-id", Buffer.from(id).toString("base64url"));

function idIn([first = ""]: string[]): string | undefined {
  const label = /^<skein-id>([\w-]+)<\/skein-id>$/.exec(first)?.[1];
  return label && Buffer.from(label, "base64url").toString();
}

function keyOf(event: Happening): string {
  // A worker and the service may each tell of one result.
  if (event.type === "result") return `result ${event.callId}`;
  // What Skein sends comes once when it is queued, and again when it is read. An interrupt may have no id.
  return event.id
    ? `${event.id} ${["message", "interrupt"].includes(event.type) && !event.at}`
    : `${event.type} ${event.at}`;
}

/** Where a remote session stands, as its events tell it. They may come twice, and messages may come early. */
export class Course {
  /** The ids of Skein's messages that the service has. */
  readonly received = new Set<string>();
  /** Calls that wait for a confirmation. */
  readonly waiting = new Map<string, RemoteCall>();
  /** Calls that went through a confirmation, and were allowed. */
  readonly confirmed: RemoteCall[] = [];
  /** How many events of each kind there have been. */
  readonly counts = { requests: 0, calls: 0, results: 0, compactions: 0, statuses: 0 };
  over: "terminated" | "deleted" | "expired" | undefined;
  /** The latest fault or refusal of this turn. */
  trouble: string | undefined;
  retrying: { reason: string; isRateLimit: boolean } | undefined;
  report = "";
  lastWords = "";
  /** The file that its latest save wrote. */
  savedFile: string | undefined;
  /** How many times in a row it has been asked only to save. */
  saveRequests = 0;
  wasInterrupted = false;
  isAtBudget = false;
  isInRequest = false;
  spentCents = 0;
  /** When its latest event was processed. */
  latest: string | undefined;

  private readonly seen = new Set<string>();
  private readonly answered = new Set<string>();
  /** Calls that the service has said it waits for. The stream can tell of that before the call. */
  private readonly listed = new Set<string>();
  private readonly unread = new Set<string>();
  private readonly open = new Map<string, RemoteCall & { changesBefore: number; asks?: boolean }>();
  private idle: { reason: Rest; at: number } | undefined = { reason: "end_turn", at: 0 };
  /** Something has been done that will set it running, and its status does not show that yet. */
  private isAboutToRun = false;
  private hasEndedTurn = false;
  private changes = 0;
  private changesSaved = 0;

  /** Why it is at rest, or undefined while it works. */
  get rest(): Rest | undefined {
    const reason = this.idle?.reason;
    if (reason === "budget_reached") return reason;
    if (reason === "requires_action") return this.waiting.size > 0 ? reason : undefined;
    // A message that is queued starts another turn, after an interrupt too.
    const hasMore = reason === "end_turn" && this.unread.size > 0;
    return this.isAboutToRun || hasMore ? undefined : reason;
  }

  /** It waits for a confirmation, or for a self-hosted server's worker to run a call, and so takes no message. */
  get isBlocked(): boolean {
    return this.idle?.reason === "requires_action";
  }

  /** It was interrupted with a message unread, and should start again at once. */
  get isDueToRestart(): boolean {
    return this.idle !== undefined && this.wasInterrupted && this.rest === undefined;
  }

  /** It may have changed a file since it last saved. */
  get isUnsaved(): boolean {
    return this.changes > this.changesSaved;
  }

  /** The call that a result is for. */
  callOf(callId: string): RemoteCall | undefined {
    return this.open.get(callId);
  }

  /** Whether the event is new. */
  take(event: Happening): boolean {
    const key = keyOf(event);
    if (this.seen.has(key)) return false;
    this.seen.add(key);
    if (event.at && !(Date.parse(this.latest ?? "") > Date.parse(event.at))) this.latest = event.at;
    this.apply(event);
    return true;
  }

  /** The service has taken a confirmation. Its echo may be a while coming. */
  noteAnswer(callId: string, allowed: boolean): void {
    const call = this.waiting.get(callId);
    this.answered.add(callId);
    if (!call) return;
    this.waiting.delete(callId);
    if (allowed) this.confirmed.push(call);
    else if (mayChangeFiles(call) && this.open.get(callId)?.changesBefore === this.changes - 1)
      this.changes--;
  }

  /** The service has taken a higher budget, which sets a session that was paused at the old one running. */
  noteRaise(): void {
    this.isAtBudget = false;
    if (this.idle?.reason !== "budget_reached") return;
    this.idle.reason = "end_turn";
    this.isAboutToRun = true;
  }

  /** The service says that it is idle, and no event says otherwise: whatever was to set it running did not. */
  noteStill(): void {
    if (!this.idle || this.isBlocked || this.rest !== undefined) return;
    this.isAboutToRun = false;
    this.unread.clear();
    this.idle.reason = "end_turn";
    this.wasInterrupted = true;
  }

  private apply(event: Happening): void {
    switch (event.type) {
      case "message":
        return this.hear(event);
      case "interrupt":
        // One that came after the turn had ended cut nothing short.
        this.wasInterrupted ||= this.rest !== "end_turn";
        return;
      case "confirmation":
        return this.noteAnswer(event.callId, event.allowed);
      case "text":
        if (this.saveRequests > 0 || !event.text.trim()) return;
        this.report = [this.report, event.text].filter(Boolean).join("\n\n");
        this.lastWords = event.text;
        return;
      case "call":
        return this.begin({ callId: event.id, tool: toolNamed(event.name), input: event.input }, event.asks);
      case "result":
        return this.finish(event);
      case "request":
        // An interrupt that came while it waited for a confirmation did nothing.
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
        if (this.saveRequests === 0) this.trouble = event.message;
        this.retrying = event.isRetrying
          ? { reason: event.message, isRateLimit: event.isRateLimit }
          : undefined;
        return;
      case "turn-ended":
        this.hasEndedTurn = true;
        return;
      case "rescheduled":
        this.retrying ??= { reason: "The service is starting it again after a fault", isRateLimit: false };
        return this.enter(undefined);
      case "running":
        return this.enter(undefined);
      case "idle":
        return this.comeToRest(event);
      case "terminated":
      case "deleted":
        this.over = this.over === "deleted" ? this.over : event.type;
        return;
    }
  }

  private hear({ id: eventId, at, texts }: Extract<Happening, { type: "message" }>): void {
    const id = idIn(texts) ?? eventId;
    if (!this.received.has(id)) {
      this.received.add(id);
      this.wasInterrupted = false;
      if (id.startsWith(SAVE_REQUEST)) this.saveRequests++;
      else Object.assign(this, { saveRequests: 0, trouble: undefined });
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

  private begin(call: RemoteCall, asks: boolean | undefined): void {
    this.counts.calls++;
    this.open.set(call.callId, { ...call, changesBefore: this.changes, asks });
    if ((asks ?? this.listed.has(call.callId)) && !this.answered.has(call.callId))
      this.waiting.set(call.callId, call);
    if (mayChangeFiles(call)) this.changes++;
    if (errandOf(call) !== "save" && this.saveRequests === 0) this.report = "";
  }

  private finish({ callId, text, isError }: Extract<Happening, { type: "result" }>): void {
    const call = this.open.get(callId);
    this.counts.results++;
    this.answered.add(callId);
    this.waiting.delete(callId);
    this.open.delete(callId);
    const file = call && errandOf(call) === "save" && !isError ? savedFileIn(text) : undefined;
    if (!call || !file) return;
    this.savedFile = file;
    // A command that is still open may have gone on after the save.
    const open = [...this.open.values()].filter(mayChangeFiles).map(({ changesBefore }) => changesBefore);
    this.changesSaved = Math.min(call.changesBefore, ...open);
  }

  private comeToRest({ reason, waitsFor, explanation, at }: Extract<Happening, { type: "idle" }>): void {
    const isAtBudget = reason === "budget_reached";
    // The request that reached the budget may also have been the turn's last.
    const why = isAtBudget && this.hasEndedTurn ? "end_turn" : reason;
    this.enter({ reason: why, at: Date.parse(at ?? "") });
    this.isAtBudget = isAtBudget;
    this.retrying = undefined;
    this.isInRequest = false;
    this.trouble = explanation ?? this.trouble;
    if (why === "end_turn") {
      this.waiting.clear();
      this.open.clear();
    }
    // A call need not have said that it asks. One that said it does not is waiting for a worker.
    for (const callId of waitsFor) this.listed.add(callId);
    for (const call of waitsFor.flatMap((callId) => this.open.get(callId) ?? []))
      if (call.asks !== false && !this.answered.has(call.callId)) this.waiting.set(call.callId, call);
  }

  private enter(idle: Course["idle"]): void {
    this.counts.statuses++;
    this.idle = idle;
    this.isAboutToRun = this.hasEndedTurn = this.isAtBudget = false;
  }
}
