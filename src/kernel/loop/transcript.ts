import type { ContentBlockParam, Tool, ToolResultBlockParam } from "@anthropic-ai/sdk/resources/messages";
import type { Log } from "../../platform/storage/json-lines.js";
import type { Message } from "../../protocol/agent.js";
import type { Effort } from "../setup/settings.js";
import type { ToolResult } from "../tools/tool.js";

/** What must not change within a conversation: the cache and thinking signatures depend on these bytes. */
export interface Frame {
  model: string;
  system: string;
  tools: Tool[];
  thinking: boolean;
  effort?: Effort;
}

/** How a transcript begins. */
export type Opening = {
  /** The first text of the conversation, the same for all its siblings, so that they share a cache entry. */
  shared: string[];
  /** Text for this agent alone. */
  own: string[];
} & ({ frame: Frame } | { parent: { agentId: string; offset: number; placeholder: string } });

export interface Reply {
  content: ContentBlockParam[];
  stopReason: string;
  /** What the service said of a refusal. */
  explanation?: string;
  promptTokens: number;
  outputTokens: number;
}

export type TranscriptRecord =
  | ({ type: "opening"; agentId: string } & Opening)
  /** `text` is for the screen, where it is not simply the last block's. */
  | {
      type: "message";
      id: string;
      kind: Message["kind"];
      from?: string;
      text?: string;
      blocks: ContentBlockParam[];
    }
  /** The loop's own message to the model, after a reply that was empty or cut off, or calls that repeat. */
  | { type: "nudge"; text: string; repeats?: "warn" | "pause" }
  | ({ type: "reply" } & Reply)
  | ({ type: "result"; block: ToolResultBlockParam } & Pick<ToolResult, "view" | "known" | "todos">)
  /** A new history begins, with these blocks. */
  | { type: "compaction"; summary: string; blocks: ContentBlockParam[] }
  /** The service refused the images or documents of the last turn, or of `earlier` ones. This note replaces them. */
  | { type: "detach"; note: string; earlier?: boolean }
  /** The service rejected a signature, so thinking is left out from this message on. */
  | { type: "unthink"; from: number };

export interface Transcripts {
  /** For the agent's loop, which alone writes it. A torn last line is cut off. With `from`, only later records are read. */
  open(agentId: string, from?: number): Promise<{ records: TranscriptRecord[]; log: Log<TranscriptRecord> }>;
  /** The whole records between two byte offsets, and where they end. */
  read(agentId: string, from?: number, to?: number): Promise<{ records: TranscriptRecord[]; end: number }>;
}

/** The service rejects a lone surrogate, and one in a history would spoil every later request. */
export function wellFormed<T>(value: T): T {
  const json = JSON.stringify(value);
  // `JSON.stringify` writes no other surrogate as an escape.
  if (!/\\ud[89a-f]/.test(json)) return value;
  return JSON.parse(json, (_key, part: unknown) =>
    typeof part === "string" ? part.toWellFormed() : part,
  ) as T;
}
