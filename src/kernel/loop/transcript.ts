import type { Log } from "../../platform/storage/json-lines.js";
import { element } from "../../platform/text.js";
import type { Message } from "../../protocol/agent.js";
import type { Entry } from "../../protocol/transcript.js";
import { textBlocks, textOf, type ContentBlock, type ToolResultBlock } from "../model/messages.js";
import type { Answer, Frame } from "../model/model.js";
import type { ToolResult } from "../tools/tool.js";

/** How a transcript begins. */
export type Opening = {
  /** The first text of the conversation, the same for all its siblings, so that they share a cache entry. */
  shared: string[];
  /** Text for this agent alone. */
  own: string[];
} & ({ frame: Frame } | { parent: { agentId: string; offset: number; placeholder: string } });

export type Reply = Pick<Answer, "content" | "stopReason" | "explanation"> &
  Record<"promptTokens" | "outputTokens", number>;

export type TranscriptRecord =
  | ({ type: "opening"; agentId: string } & Opening)
  /** `text` is what the screen shows, if that differs from the last block's text. */
  | {
      type: "message";
      id: string;
      kind: Message["kind"];
      from?: string;
      text?: string;
      blocks: ContentBlock[];
    }
  /** The loop's own message to the model, after a reply that was empty or cut off, or calls that repeat. */
  | { type: "nudge"; text: string; repeats?: "warn" | "pause" }
  | ({ type: "reply" } & Reply)
  | ({ type: "result"; block: ToolResultBlock } & Pick<ToolResult, "view" | "known" | "todos" | "isFinal">)
  /** The history so far is replaced by these blocks. */
  | { type: "compaction"; summary: string; blocks: ContentBlock[] }
  /** The service refused the images or documents of the last turn, or of `earlier` ones. This note replaces them. */
  | { type: "detach"; note: string; earlier?: boolean }
  /** The agent has moved to another model. Its system prompt stays. */
  | { type: "model"; frame: Omit<Frame, "system"> }
  /** The service rejected a signature, so thinking is left out from this message on. */
  | { type: "unthink"; from: number };

export interface Transcripts {
  /**
   * Opens a transcript for its only writer, the agent's loop, and removes a partial last line. With `from`, only
   * later records are read.
   */
  open(agentId: string, from?: number): Promise<{ records: TranscriptRecord[]; log: Log<TranscriptRecord> }>;
  /** The complete records between two byte offsets, and the offset where they end. */
  read(agentId: string, from?: number, to?: number): Promise<{ records: TranscriptRecord[]; end: number }>;
}

export function messageRecord(message: Message): TranscriptRecord {
  const { id, kind, from, text, context = [], images = [] } = message;
  const sent =
    kind === "agent"
      ? element("agent-message", text, { from: from ?? "" })
      : kind === "note"
        ? element("skein-note", text)
        : text;
  const pictures = images.map(({ mediaType, data }): ContentBlock => ({
    type: "image",
    source: { type: "base64", media_type: mediaType, data },
  }));
  const blocks = [...textBlocks(context), ...pictures, ...textBlocks([sent])];
  return { type: "message", id, kind, from, text: sent === text && text.trim() ? undefined : text, blocks };
}

export function resultBlock(callId: string, { text, attachments, isError }: ToolResult): ToolResultBlock {
  const block = { type: "tool_result", tool_use_id: callId } as const;
  // The service accepts only text in a result that is marked as an error.
  if (attachments?.length)
    return {
      ...block,
      content: [...textBlocks([isError ? `The call failed.\n${text}` : text]), ...attachments],
    };
  return { ...block, content: text.trim() ? text : "(no output)", ...(isError ? { is_error: true } : {}) };
}

export function resultRecord(callId: string, result: ToolResult): TranscriptRecord {
  const { view, known, todos, isFinal } = result;
  return { type: "result", block: resultBlock(callId, result), view, known, todos, isFinal };
}

/** What the screen shows of a record. */
export function entriesOf(record: TranscriptRecord): Entry[] {
  switch (record.type) {
    case "message": {
      const { kind, from, blocks, text = textOf(blocks.slice(-1)) } = record;
      const images = blocks.filter(({ type }) => type === "image").length;
      const context = kind === "user" ? blocks.slice(0, text.trim() ? -1 : undefined) : [];
      const attachments = context.flatMap((block) => (block.type === "text" ? block.text : []));
      return [{ type: "message", kind, from, text, images, ...(attachments.length > 0 && { attachments }) }];
    }
    case "reply":
      return record.content.flatMap(entriesOfBlock);
    case "result": {
      const { tool_use_id: callId, content, is_error: isError = false } = record.block;
      return [{ type: "result", callId, text: textOf(content), isError, view: record.view }];
    }
    case "compaction":
      return [{ type: "compaction", summary: record.summary }];
    case "opening":
    case "nudge":
    case "model":
    case "detach":
    case "unthink":
      return [];
  }
}

function entriesOfBlock(block: ContentBlock): Entry[] {
  if (block.type === "text") return [{ type: "text", text: block.text }];
  if (block.type === "thinking" && block.thinking) return [{ type: "thinking", text: block.thinking }];
  return block.type === "tool_use"
    ? [{ type: "call", callId: block.id, tool: block.name, input: block.input }]
    : [];
}
