import type { Message } from "../../protocol/agent.js";
import type { Credentials, Settlement } from "../model/model.js";
import type { Place } from "../tools/place.js";
import type { Amendment, OutputLimits, ToolResult } from "../tools/tool.js";
import type { Opening } from "./transcript.js";

/** All that a loop is told when it starts. Like everything in this file, it is plain JSON. */
export interface Launch {
  agentId: string;
  /** Calls that the transcript left open belong to a step that was stopped, and must not run. */
  abandonCalls: boolean;
  /** It is in a team, so its conversation is worth keeping in memory between runs. */
  wakesOften?: boolean;
  /** `reason` is what it fails with when no turn is left. */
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

export interface AdmitRequest {
  /** The most that the prompt can be. */
  promptTokens: number;
  maxTokens: number;
  /** How much of the prompt an earlier request has put in the cache. */
  cachedTokens: number;
  /** It is no turn of the conversation, but a summary of it or a tool's own request. */
  aside: boolean;
  /** How many web searches it asks the service to allow. */
  searches?: number;
}

export interface CallRequest {
  callId: string;
  name: string;
  input: unknown;
  /** Where the transcript ends, for a fork to continue from. */
  offset: number;
  /** The history holds a fork's marker. */
  forked: boolean;
  /** For a tool that changes files: the stamps of those that the agent has read, so that the host can rehearse it. */
  known?: Record<string, string>;
}

export type CallReply =
  | { result: ToolResult }
  /** The call is cleared, and runs beside the loop, which then calls `finish`. */
  | { run: { tool: string; input: unknown; place: Place } };

export type LoopEvent =
  | { type: "responding"; spentForMs?: number }
  | { type: "stream"; kind: "text" | "thinking"; text: string }
  | { type: "delivered"; ids: string[] }
  | { type: "grew" }
  | { type: "compacted" };

/** A loop's only way to the host, the same in-process, over a `MessagePort` and over a socket. */
export interface HostLink {
  /** For a transcript that is still empty. */
  opening(): Promise<Opening>;
  /** With `atRest`, nothing unless one of the messages is worth a turn. */
  inbox(params: { atRest: boolean }): Promise<Message[]>;
  /** Resolves once the attempt is journalled and may start. */
  admit(
    params: AdmitRequest,
  ): Promise<{ attemptId: string; maxTokens: number; searches?: number; credentials?: Credentials }>;
  /** After a passing fault it resolves to true when it is time to try again. */
  settle(params: Settlement): Promise<boolean>;
  call(params: CallRequest): Promise<CallReply>;
  /** Resolves to what the model gets, if that differs from the tool's result. */
  finish(params: { callId: string; result: ToolResult }): Promise<Amendment | null>;
  /** What the agent must still know after a compaction. */
  reminders(): Promise<string[]>;
  /** Pauses the agent, as when its transcript cannot be written. Resolves when the user lets it go on. */
  stall(params: { reason: string }): Promise<void>;
  tell(news: LoopEvent): void;
}

export type RequestLink = Pick<HostLink, "admit" | "settle" | "tell">;

/** Somewhere for loops to run: the host's own thread, or a pool of others. */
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
