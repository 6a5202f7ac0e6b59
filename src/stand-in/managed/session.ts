/** One hosted session: its events, and the loop that makes them. */
import { once } from "node:events";
import type {
  BetaManagedAgentsSessionEvent as SessionEvent,
  BetaManagedAgentsSessionStatusIdleEvent as IdleEvent,
  BetaManagedAgentsSessionUsageSnapshot as UsageSnapshot,
  BetaManagedAgentsStreamSessionEvents as StreamEvent,
} from "@anthropic-ai/sdk/resources/beta/sessions/events";
import { tokensIn, type Block, type Message } from "../messages/api-types.js";
import { Conversation } from "../messages/conversation.js";
import { Refusal } from "../messages/http.js";
import { costOf, findModel } from "../messages/models.js";
import { combine, type Reply, type ReplyPart } from "../messages/replies.js";
import { newId } from "../messages/response.js";
import { Container } from "./container.js";
import { StateConflict, type SentEvent, type Toolset } from "./schemas.js";

export type HostedScript = (conversation: Conversation, session: HostedSession) => Reply | Promise<Reply>;

export interface HostedSessionOptions {
  /**
   * Chooses the replies, using the service's tool names. An HTTP fault exhausts the service's retries. A stop reason
   * other than `end_turn` becomes the reason why the session goes idle.
   */
  script: HostedScript;
  /** The output that each reply is billed for. By default, by its length. */
  outputTokens?: number;
  /** The running time that each reply is billed for. */
  secondsPerReply?: number;
  /** Acts as a self-hosted server with its own key. `lacks` is a feature that the server does not have. */
  selfHosted?: { key: string; lacks?: "files" | "copying" | "budgets" };
}

export interface HostedSessionConfig {
  model: string;
  system: string;
  toolset: Toolset | undefined;
  budgetCents: number | undefined;
  title: string | undefined;
  metadata: Record<string, string>;
  mounts: Map<string, Buffer>;
}

type EventBody<Each = SessionEvent> = Each extends SessionEvent ? Omit<Each, "id" | "processed_at"> : never;
type UserMessage = Extract<SessionEvent, { type: "user.message" }>;

interface PendingCall {
  id: string;
  name: string;
  input: Record<string, unknown>;
  /** True if the call may run, or the reason why not. Undefined while it waits for a confirmation. */
  approval: true | string | undefined;
}

let clock = 0;

/** A time in microseconds that never repeats. */
export function timestamp(): string {
  clock = Math.max(clock + 1, Date.now() * 1000);
  return new Date(Math.floor(clock / 1000))
    .toISOString()
    .replace("Z", `${String(clock % 1000).padStart(3, "0")}Z`);
}

export class HostedSession {
  readonly id = newId("sesn");
  readonly createdAt = timestamp();
  /** In the order in which they were processed. */
  readonly events: SessionEvent[] = [];
  /** Messages that the agent has not read. */
  readonly queued: UserMessage[] = [];
  readonly listeners = new Set<(event: StreamEvent) => void>();
  status: "idle" | "running" | "terminated" = "idle";
  stopReason = "end_turn";
  idleSince = 0;
  /** A client sees the session as idle while it waits for a self-hosted worker. */
  awaitsWorker = false;
  archivedAt: string | null = null;
  costUsd = 0;
  container: Container | undefined;

  private readonly messages: Message[] = [];
  private calls: PendingCall[] = [];
  private results: Block[] = [];
  /** The tools of the current turn. An update applies from the next turn. */
  private toolset: Toolset | undefined;
  private activeSeconds = 0;
  private isMidTurn = false;
  private turn = new AbortController();
  private working: Promise<void> = Promise.resolve();

  constructor(
    readonly config: HostedSessionConfig,
    private readonly options: HostedSessionOptions,
    private readonly onOutputs: (files: Map<string, Buffer>) => void,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  get usage(): UsageSnapshot {
    return {
      active_seconds: this.activeSeconds,
      list_cost: { amount: String(Math.round(this.costUsd * 100)), currency: "USD" },
    };
  }

  private get isAtBudget(): boolean {
    return this.costUsd * 100 >= (this.config.budgetCents ?? Infinity);
  }

  get conversation(): Conversation {
    const { model, system } = this.config;
    return new Conversation({ model, system, max_tokens: 0, messages: structuredClone(this.messages) });
  }

  /** Accepts all the events, or none. */
  send(events: SentEvent[]): SessionEvent[] {
    if (this.status === "terminated") throw new StateConflict("The session is terminated", 409);
    const isBlocked =
      this.isAtBudget ||
      this.awaitsWorker ||
      (this.status === "idle" && this.stopReason === "requires_action");
    for (const event of events) {
      if (event.type === "user.message" && isBlocked)
        throw new StateConflict("The session waits for a call or is at its budget, and takes no message");
      if (
        event.type === "user.tool_confirmation" &&
        !this.calls.some(({ id, approval }) => id === event.tool_use_id && !approval)
      )
        throw new Refusal(`No call ${event.tool_use_id} waits for a confirmation`);
    }
    return events.flatMap((event) => this.accept(event));
  }

  update(toolset: Toolset | undefined, budgetCents: number | undefined): void {
    if (this.status === "terminated") throw new StateConflict("The session is terminated", 409);
    if (budgetCents !== undefined && this.config.budgetCents === undefined)
      throw new Refusal("budget_create_only");
    if (budgetCents !== undefined && budgetCents <= this.costUsd * 100)
      throw new Refusal("budget_not_raised");
    this.config.toolset = toolset ?? this.config.toolset;
    this.config.budgetCents = budgetCents ?? this.config.budgetCents;
    this.emit({ type: "session.updated" });
    if (budgetCents === undefined || this.status !== "idle" || this.stopReason !== "budget_reached") return;
    this.stopReason = "end_turn";
    if (this.isMidTurn || this.queued.length > 0) this.start();
  }

  /** Ends the session with this error message. Without one it is archived, which no event reports. */
  async terminate(message?: string): Promise<void> {
    await this.halt();
    await this.capture();
    if (message === undefined) {
      this.archivedAt = timestamp();
      return;
    }
    this.emit({
      type: "session.error",
      error: { type: "unknown_error", message, retry_status: { type: "terminal" } },
    });
    this.emit({ type: "session.status_terminated" });
  }

  async remove(): Promise<void> {
    await this.halt();
    this.emit({ type: "session.deleted" });
    await this.container?.remove();
  }

  emit(body: EventBody, id = newId("sevt")): SessionEvent {
    const event = { ...body, id, processed_at: timestamp() };
    this.events.push(event);
    this.broadcast(event);
    return event;
  }

  private broadcast(event: StreamEvent): void {
    for (const listener of this.listeners) listener(event);
  }

  private halt(): Promise<void> {
    this.status = "terminated";
    this.turn.abort();
    return this.working;
  }

  private accept(event: SentEvent): SessionEvent[] {
    if (event.type === "user.message") {
      const message = { ...event, id: newId("sevt"), processed_at: null };
      this.queued.push(message);
      this.broadcast(message);
      if (this.status === "idle") this.start();
      return [message];
    }
    if (event.type === "user.interrupt") {
      if (this.status === "idle" && this.stopReason === "budget_reached") return [];
      if (this.status === "running") this.turn.abort();
      return [this.emit(event)];
    }
    const echo = this.emit(event);
    for (const call of this.calls.filter(({ id }) => id === event.tool_use_id))
      call.approval = event.result === "allow" || (event.deny_message ?? "The call was denied.");
    if (this.status === "idle") {
      if (this.calls.every(({ approval }) => approval)) this.start();
      else this.emitIdle(this.waitingCalls());
    }
    return [echo];
  }

  private start(): void {
    this.status = "running";
    if (!this.isMidTurn && this.calls.length === 0) this.toolset = this.config.toolset;
    const { signal } = (this.turn = new AbortController());
    this.working = (async () => {
      await new Promise(setImmediate);
      this.emit({ type: "session.status_running" });
      const reason = await this.work(signal).catch((error: unknown) => {
        this.onFailure(error);
        return { type: "retries_exhausted" } as const;
      });
      if (reason.type !== "requires_action") await this.capture();
      if (this.status === "terminated") return;
      this.status = "idle";
      this.emitIdle(reason);
      if (reason.type === "end_turn" && this.queued.length > 0) this.start();
    })();
  }

  private async work(signal: AbortSignal): Promise<IdleEvent["stop_reason"]> {
    for (;;) {
      if (!signal.aborted && this.calls.some(({ approval }) => !approval)) return this.waitingCalls();
      await this.runCalls(signal);
      this.isMidTurn = !signal.aborted;
      if (signal.aborted) return { type: "end_turn" };
      if (this.isAtBudget) return { type: "budget_reached" };
      const reply = await this.ask(signal);
      if (signal.aborted || this.calls.length > 0) continue;
      this.isMidTurn = false;
      if (reply.fault) return { type: "retries_exhausted" };
      if (reply.stopReason && reply.stopReason !== "end_turn") return { type: reply.stopReason as "refusal" };
      if (this.queued.length > 0) continue;
      const thread = { agent_name: "agent", session_thread_id: "sthr_1", stop_details: null };
      this.emit({ type: "session.thread_status_idle", ...thread, stop_reason: { type: "end_turn" } });
      return { type: this.isAtBudget ? "budget_reached" : "end_turn" };
    }
  }

  private async ask(signal: AbortSignal): Promise<ReplyPart> {
    const content = this.results.splice(0);
    for (const message of this.queued.splice(0)) {
      const read = { ...message, processed_at: timestamp() };
      this.events.push(read);
      this.broadcast(read);
      content.push(...(message.content as Block[]));
    }
    if (content.length > 0) this.messages.push({ role: "user", content });
    const start = this.emit({ type: "span.model_request_start" });
    const cutOff = once(signal, "abort").then(() => []);
    const reply = combine(await Promise.race([this.options.script(this.conversation, this), cutOff]));
    const blocks = (reply.content ?? []).map((block) => this.emitBlock(block));
    if (blocks.length > 0) this.messages.push({ role: "assistant", content: blocks });

    const model_usage = {
      input_tokens: reply.fault ? 0 : tokensIn(JSON.stringify(content)),
      cache_read_input_tokens: reply.fault ? 0 : tokensIn(this.config.system),
      cache_creation_input_tokens: 0,
      output_tokens: blocks.length > 0 ? (this.options.outputTokens ?? tokensIn(JSON.stringify(blocks))) : 0,
    };
    const cache_creation = { ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0 };
    const seconds = this.options.secondsPerReply ?? 1;
    this.activeSeconds += seconds;
    this.costUsd +=
      costOf(findModel(this.config.model), { ...model_usage, cache_creation }) + (seconds * 0.08) / 3600;
    this.emit({
      type: "span.model_request_end",
      model_request_start_id: start.id,
      is_error: !!reply.fault,
      model_usage,
    });
    if (reply.fault) {
      const error = { type: "model_overloaded_error", message: "The model is overloaded." } as const;
      this.emit({ type: "session.error", error: { ...error, retry_status: { type: "retrying" } } });
      this.emit({ type: "session.status_rescheduled" });
      this.emit({ type: "session.error", error: { ...error, retry_status: { type: "exhausted" } } });
    }
    return reply;
  }

  private emitBlock(block: Block): Block {
    if (block.type !== "tool_use") {
      const content = { type: "text", text: block.text ?? "" } as const;
      const id = newId("sevt");
      if (block.type === "text") {
        this.broadcast({ type: "event_start", event: { type: "agent.message", id } });
        this.broadcast({ type: "event_delta", event_id: id, delta: { type: "content_delta", content } });
        this.emit({ type: "agent.message", content: [content] }, id);
      } else this.emit({ type: "agent.thinking" });
      return block;
    }
    const { name = "" } = block;
    const input = block.input as PendingCall["input"];
    const { default_config, configs } = this.toolset ?? { default_config: { enabled: false } };
    const { enabled = true, permission_policy } = {
      ...default_config,
      ...configs?.find((one) => one.name === name),
    };
    const evaluated_permission = !enabled
      ? "deny"
      : permission_policy?.type === "always_ask"
        ? "ask"
        : "allow";
    const { id } = this.emit({ type: "agent.tool_use", name, input, evaluated_permission });
    const approval = ({ allow: true, deny: `The tool ${name} is not enabled.`, ask: undefined } as const)[
      evaluated_permission
    ];
    this.calls.push({ id, name, input, approval });
    return { ...block, id };
  }

  private async runCalls(signal: AbortSignal): Promise<void> {
    const { calls } = this;
    this.calls = [];
    const isForWorker = ({ approval }: PendingCall): boolean =>
      !!this.options.selfHosted && approval === true;
    for (const [at, call] of calls.entries()) {
      const { id, name, input, approval } = call;
      const byWorker = isForWorker(call) && !signal.aborted;
      if (byWorker) {
        this.awaitsWorker = true;
        this.emitIdle({
          type: "requires_action",
          event_ids: calls
            .slice(at)
            .filter(isForWorker)
            .map((one) => one.id),
        });
      }
      let output = {
        text: typeof approval === "string" ? approval : "The call was interrupted.",
        isError: true,
      };
      if (approval === true && !signal.aborted) {
        this.container ??= await Container.start(this.config.mounts);
        output = await this.container.run(name, input, signal);
      }
      const content = [{ type: "text" as const, text: output.text }];
      this.results.push({ type: "tool_result", tool_use_id: id, content, is_error: output.isError });
      const type = byWorker ? "user.tool_result" : "agent.tool_result";
      this.emit({ type, tool_use_id: id, content, is_error: output.isError });
    }
    if (this.awaitsWorker && !signal.aborted) this.emit({ type: "session.status_running" });
    this.awaitsWorker = false;
  }

  private waitingCalls(): IdleEvent["stop_reason"] {
    return {
      type: "requires_action",
      event_ids: this.calls.filter(({ approval }) => !approval).map(({ id }) => id),
    };
  }

  private emitIdle(stop_reason: IdleEvent["stop_reason"]): void {
    this.stopReason = stop_reason.type;
    this.idleSince = Date.now();
    const refusal = { type: "refusal", category: null, explanation: "It is against policy." } as const;
    this.emit({ type: "session.usage", usage: this.usage });
    this.emit({
      type: "session.status_idle",
      stop_reason,
      stop_details: stop_reason.type === "refusal" ? refusal : null,
    });
  }

  private async capture(): Promise<void> {
    if (this.container) this.onOutputs(await this.container.outputs());
  }
}
