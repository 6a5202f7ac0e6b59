import { randomUUID } from "node:crypto";
import type { SessionUpdate, ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import { viewOf } from "../../features/files/index.js";
import { messageRecord, resultRecord, type TranscriptRecord } from "../../kernel/loop/transcript.js";
import type { ContentBlock } from "../../kernel/model/messages.js";
import type { ToolResult } from "../../kernel/tools/tool.js";
import { Semaphore } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import type { Log } from "../../platform/storage/json-lines.js";
import { oneLine, shorten, Tail } from "../../platform/text.js";
import type { Message } from "../../protocol/agent.js";
import type { ExternalContext } from "./context.js";
import type { Launch } from "./launch.js";
import { mapCall, type MappedCall } from "./tool-calls.js";

/** A reply that grows past this is written in parts, and the report is its end. */
const REPLY_BYTES = 256 * 1024;

interface OpenCall {
  /** Skein's id. An agent's own ids may repeat from one of its sessions to the next. */
  callId: string;
  /** All that the agent has said about the call. */
  given: ToolCallUpdate;
  /** Set once the call is in the tree. */
  shown?: MappedCall;
  refusal?: string;
}

/** Writes what an external agent says and does to its transcript and to the journal. */
export class Recorder {
  private readonly calls = new Map<string, OpenCall>();
  private readonly endedCalls = new Set<string>();
  /** A result is written after its hooks have run. Records wait their turn, so that they stay in order. */
  private readonly turns = new Semaphore(1);
  private streaming?: { kind: "text" | "thinking"; text: string; redact: (chunk: string) => string };
  private sinceLastCall = new Tail(REPLY_BYTES);
  /** The last thing that it said, even if calls have followed. */
  lastText = "";

  private constructor(
    private readonly context: ExternalContext,
    private readonly agentId: string,
    private readonly launch: Launch,
    private readonly signal: AbortSignal,
    /** The transcript without its tool calls. */
    readonly history: TranscriptRecord[],
    private readonly log: Log<TranscriptRecord>,
  ) {}

  static async open(
    context: ExternalContext,
    agentId: string,
    launch: Launch,
    signal: AbortSignal,
  ): Promise<Recorder> {
    const { records, log } = await context.transcripts.open(agentId);
    return new Recorder(context, agentId, launch, signal, records.filter(isSaid), log);
  }

  /** What it has said since its last tool call. */
  get report(): string {
    return this.sinceLastCall.text.trim();
  }

  get hasOpenCalls(): boolean {
    return this.calls.size > 0;
  }

  /** Resolves when the messages are on disk. One that an earlier run wrote is not written again. */
  async beginTurn(messages: readonly Message[]): Promise<void> {
    this.sinceLastCall = new Tail(REPLY_BYTES);
    const written = new Set(this.history.flatMap((record) => (record.type === "message" ? record.id : [])));
    for (const message of messages) if (!written.has(message.id)) this.write(messageRecord(message));
    await this.turns.run(() => this.log.flush(true));
  }

  take(update: SessionUpdate): void {
    switch (update.sessionUpdate) {
      case "agent_message_chunk":
      case "agent_thought_chunk":
        if (update.content.type === "text")
          this.stream(
            update.sessionUpdate === "agent_message_chunk" ? "text" : "thinking",
            update.content.text,
          );
        return;
      case "tool_call":
        this.endedCalls.delete(update.toolCallId);
        return this.updateCall(update);
      case "tool_call_update":
        return this.updateCall(update);
      case "plan": {
        const todos = update.entries.map(({ content, status }) => ({
          content: oneLine(content, 400),
          status,
        }));
        return this.context.journal.record({ type: "agent.todos", agentId: this.agentId, todos });
      }
      default:
        return;
    }
  }

  /** Shows the call that the agent asks about, and returns all that is known of it. */
  noteRequest(asked: ToolCallUpdate): MappedCall & { callId: string } {
    this.endedCalls.delete(asked.toolCallId);
    const call = this.merge(asked);
    const mapped = this.map(call);
    this.show(call, mapped);
    return { ...mapped, callId: call.callId };
  }

  /** The protocol cannot carry the reason for a refusal, so the agent's own result for the call would not give it. */
  noteRefusal(toolCallId: string, refusal: string): void {
    const call = this.calls.get(toolCallId);
    if (call) this.endCall(Object.assign(call, { refusal }), true);
  }

  /** Runs a file or terminal request. It gets a line of its own unless it is a part of a call that is shown. */
  async aroundRequest<T>(mapped: MappedCall, work: (callId: string) => Promise<T>): Promise<T> {
    const open = [...this.calls.values()].at(-1);
    if (open) return work(open.callId);
    const call: OpenCall = { callId: randomUUID(), given: { toolCallId: "" } };
    this.show(call, mapped);
    try {
      return await work(call.callId);
    } catch (error) {
      call.refusal = messageOf(error);
      throw error;
    } finally {
      this.endCall(call, call.refusal !== undefined);
    }
  }

  /** With `isFinal`, the transcript shows that the agent had finished, so that a resume need not start it again. */
  async endTurn(isFinal: boolean): Promise<void> {
    this.writeText();
    for (const call of this.calls.values()) {
      call.refusal ??= "The agent did not say how this call ended. It may have run in part.";
      if (call.shown) this.endCall(call, true);
    }
    this.calls.clear();
    if (isFinal) this.write(replyOf([], "end_turn"));
    await this.turns.run(() => this.log.flush(false));
  }

  async close(): Promise<void> {
    await this.endTurn(false).finally(() => this.log.close());
  }

  private stream(kind: "text" | "thinking", text: string): void {
    const { journal } = this.context;
    if (this.streaming && (this.streaming.kind !== kind || this.streaming.text.length > REPLY_BYTES))
      this.writeText();
    if (!this.streaming) {
      const redacting = journal.secrets.redactStream();
      this.streaming = { kind, text: "", redact: (chunk) => redacting.write(chunk) };
    }
    this.streaming.text += text;
    if (kind === "text") this.sinceLastCall.add(text);
    journal.show({ type: "stream", agentId: this.agentId, kind, text: this.streaming.redact(text) });
  }

  private writeText(): void {
    const { kind, text = "" } = this.streaming ?? {};
    this.streaming = undefined;
    if (!text.trim()) return;
    if (kind === "text") this.lastText = text.trim();
    this.write(
      replyOf([
        kind === "text" ? { type: "text", text } : { type: "thinking", thinking: text, signature: "" },
      ]),
    );
  }

  private updateCall(update: ToolCallUpdate): void {
    if (this.endedCalls.has(update.toolCallId)) return;
    const call = this.merge(update);
    const { status } = call.given;
    if (status === "completed" || status === "failed") return this.endCall(call, status === "failed");
    // A pending call's input may still be on its way.
    if (status !== "pending") this.show(call, this.map(call));
  }

  private merge(update: ToolCallUpdate): OpenCall {
    const call = this.calls.get(update.toolCallId) ?? { callId: randomUUID(), given: update };
    const changed = Object.entries(update).filter(([, value]) => value !== undefined && value !== null);
    call.given = { ...call.given, ...Object.fromEntries(changed) };
    this.calls.set(update.toolCallId, call);
    return call;
  }

  private map({ given }: OpenCall): MappedCall {
    return mapCall(given, this.context.journal.agent(this.agentId).cwd, this.launch.titleIsCommand);
  }

  private show(call: OpenCall, mapped: MappedCall): void {
    const { agentId } = this;
    const { callId, shown } = call;
    call.shown = mapped;
    if (shown) return;
    const { tool, input, subject } = mapped;
    this.writeText();
    this.sinceLastCall = new Tail(REPLY_BYTES);
    this.write(replyOf([{ type: "tool_use", id: callId, name: tool, input }]));
    this.context.journal.record({ type: "tool.started", agentId, callId, tool, subject: oneLine(subject) });
  }

  private endCall(call: OpenCall, isError: boolean): void {
    const { journal, features, settings } = this.context;
    const { agentId, signal } = this;
    const { callId, given, refusal, shown: mapped = this.map(call) } = call;
    const { tool, input } = mapped;
    this.show(call, mapped);
    this.calls.delete(given.toolCallId);
    this.endedCalls.add(given.toolCallId);
    journal.record({ type: "tool.ended", agentId, callId, tool, isError });

    this.write(async () => {
      const diff = given.content?.find((part) => part.type === "diff");
      const view =
        diff && !isError
          ? await viewOf(diff.path, Buffer.from(diff.oldText ?? ""), Buffer.from(diff.newText))
          : undefined;
      const result: ToolResult = {
        text: refusal ?? shorten(outputOf(given), settings().outputBytes),
        isError,
        view,
      };
      for (const hooks of refusal === undefined && !signal.aborted ? features.calls : []) {
        const note = await hooks
          .afterCall?.(journal.agent(agentId), { callId, tool, input }, result, signal)
          .catch(messageOf);
        if (note) result.text += `\n\n${typeof note === "string" ? note : note.text}`;
      }
      return resultRecord(callId, result);
    });
  }

  private write(record: TranscriptRecord | (() => Promise<TranscriptRecord>)): void {
    const { journal } = this.context;
    const { agentId } = this;
    if (typeof record !== "function" && isSaid(record)) this.history.push(record);
    const append = async (): Promise<void> => {
      this.log.append(typeof record === "function" ? await record() : record);
      await this.log.flush(false);
      journal.show({ type: "transcript.grew", agentId });
    };
    this.turns.run(append).catch((error: unknown) => journal.notice("warning", messageOf(error), agentId));
  }
}

function isSaid(record: TranscriptRecord): boolean {
  return (
    record.type === "message" ||
    (record.type === "reply" && record.content.every(({ type }) => type === "text"))
  );
}

function replyOf(content: ContentBlock[], stopReason = ""): TranscriptRecord {
  return { type: "reply", content, stopReason, promptTokens: 0, outputTokens: 0 };
}

function outputOf({ content, rawOutput }: ToolCallUpdate): string {
  const texts = content?.flatMap((part) =>
    part.type === "content" && part.content.type === "text" ? part.content.text : [],
  );
  if (texts?.length) return texts.join("\n");
  return typeof rawOutput === "string" ? rawOutput : (JSON.stringify(rawOutput) ?? "");
}
