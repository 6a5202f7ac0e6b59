import type { Message } from "../../protocol/agent.js";
import type { AdmitRequest, Attempt, Frame, ModelRequest, Route, Settlement } from "../model/model.js";
import type { Place } from "../tools/working-folder.js";
import type { Amendment, OutputLimits, ToolResult } from "../tools/tool.js";
import type { Opening } from "./transcript.js";

/** The options that a loop starts with. Like all data in this file, they are plain JSON. */
export interface Launch {
  agentId: string;
  /** Calls that the transcript left open belong to a step that was stopped, and must not run. */
  abandonCalls: boolean;
  /** The agent is woken often, so its conversation is worth keeping in memory between runs. */
  wakesOften?: boolean;
  /** The agent fails with `reason` when it has no turns left. */
  turnLimit?: { left: number; reason: string };
  maxTokens: number;
  /** The model's own limits. */
  model: { contextTokens: number; maxTokens: number };
  limits: OutputLimits;
}

/** `text` is the report, or else the last thing that the agent said. */
export type Outcome =
  | { status: "reported" | "silent" | "halted"; text: string }
  | { status: "failed"; reason: string; text: string };

export interface CallRequest {
  callId: string;
  name: string;
  input: unknown;
  /** Where the transcript ends, for a fork to continue from. */
  offset: number;
  /** Whether the history contains `FORK_MARKER`, which means that the caller is a fork. */
  forked: boolean;
  /** For a tool that changes files: the hashes of the files that the agent has read, for the host's dry run. */
  known?: Record<string, string>;
}

export type CallReply =
  | { result: ToolResult }
  /** The call is allowed. The loop runs it in its own thread, and then calls `finish`. */
  | { run: { tool: string; input: unknown; place: Place } };

export type LoopEvent =
  | { type: "responding"; rateLimitResetMs?: number }
  | { type: "stream"; kind: "text" | "thinking"; text: string }
  | { type: "delivered"; ids: string[] }
  | { type: "grew" }
  | { type: "compacted" };

/** Permission for one attempt at a model request. */
export interface Admission {
  attemptId: string;
  maxTokens: number;
  searches?: number;
  route: Route;
}

/** What a loop needs to go on with another model. */
export interface ModelChange extends Pick<Launch, "model" | "limits"> {
  frame: Omit<Frame, "system">;
}

/** A loop's only connection to the host. It is the same in-process, over a `MessagePort` and over a socket. */
export interface HostLink {
  /** The first record of a new transcript. */
  opening(): Promise<Opening>;
  /** The queued messages. With `atRest` (the agent is about to stop), none are returned unless one should wake it. */
  inbox(params: { atRest: boolean }): Promise<Message[]>;
  /** Resolves once the attempt is journalled and may start, or to a change if the agent now has another model. */
  admit(params: AdmitRequest): Promise<Admission | { change: ModelChange }>;
  /** Has the host make an admitted attempt, for a model that only its thread can reach. */
  relay(params: { request: ModelRequest; maxTokens: number }): Promise<Attempt>;
  /** Reports how an attempt ended. After a temporary fault it resolves to true when it is time to retry. */
  settle(params: Settlement): Promise<boolean>;
  call(params: CallRequest): Promise<CallReply>;
  /** Resolves to what the model gets, if that differs from the tool's result. */
  finish(params: { callId: string; result: ToolResult }): Promise<Amendment | null>;
  /** Resolves to an objection, if the history must not be compacted now. */
  beforeCompact(): Promise<string | null>;
  /** What the agent must still know after a compaction. */
  reminders(): Promise<string[]>;
  /** Pauses the agent, as when its transcript cannot be written. Resolves when the user lets it go on. */
  stall(params: { reason: string }): Promise<void>;
  tell(event: LoopEvent): void;
}

export type RequestLink = Pick<HostLink, "admit" | "relay" | "settle" | "tell">;

/** Runs loops, either in the host's own thread or elsewhere. */
export interface LoopRunner {
  /** Rejects with `RunnerLost` if the thread dies. `alone` keeps the loop apart from all others. */
  run(launch: Launch, link: HostLink, options: RunOptions): Promise<Outcome>;
}

export interface RunOptions {
  signal: AbortSignal;
  alone: boolean;
  onPlaced: (threadId: number) => void;
}

export class RunnerLost extends Error {}
