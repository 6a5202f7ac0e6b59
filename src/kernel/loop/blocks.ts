import type {
  ContentBlockParam,
  TextBlockParam,
  ToolResultBlockParam,
} from "@anthropic-ai/sdk/resources/messages";
import type { Message } from "../../protocol/agent.js";
import { element } from "../../platform/text.js";
import type { ToolResult } from "../tools/tool.js";
import type { TranscriptRecord } from "./transcript.js";

/** More than the service counts for any image, whatever its bytes. */
const IMAGE_TOKENS = 8000;
/** A compressed PDF can have more tokens than bytes, but no request that is charged has more than this. */
const LARGEST_CONTEXT = 1_000_000;
/** Text is seldom denser than this, and a wrong guess only costs one rejected request. */
const BYTES_PER_TOKEN = 3;
const MAX_DEPTH = 200;

/** Blank text is left out: the service rejects it. */
export function textBlocks(texts: readonly string[]): TextBlockParam[] {
  return texts.filter((text) => text.trim()).map((text) => ({ type: "text", text }));
}

export function textOf(content: string | readonly { type: string }[] | undefined, separator = ""): string {
  if (typeof content === "string") return content;
  const isText = (block: { type: string }): block is TextBlockParam => block.type === "text";
  return (content ?? [])
    .filter(isText)
    .map(({ text }) => text)
    .join(separator);
}

export function isThinking(block: ContentBlockParam): boolean {
  return block.type === "thinking" || block.type === "redacted_thinking";
}

/** A reply's blocks as they go back: exact, but for blank text and for thinking that led to nothing. */
export function returnable(content: ContentBlockParam[]): ContentBlockParam[] {
  const blocks = content.filter((block) => block.type !== "text" || block.text.trim());
  return blocks.slice(0, blocks.findLastIndex((block) => !isThinking(block)) + 1);
}

/** Some endpoints give every call the same id. Results, the journal and the service all need each to be new. */
export function withUniqueIds(content: ContentBlockParam[], used: ReadonlySet<string>): ContentBlockParam[] {
  const taken = new Set<string>();
  return content.map((block) => {
    if (block.type !== "tool_use") return block;
    const given = block.id || "call";
    let id = given;
    for (let n = used.size + 2; used.has(id) || taken.has(id); n++) id = `${given}_${n}`;
    taken.add(id);
    return id === block.id ? block : { ...block, id };
  });
}

/** Why a reply cannot be used, if its nesting would overflow the stack of whatever copies or validates it. */
export function nestingProblem(content: unknown[]): string | undefined {
  let level = content;
  for (let depth = 0; level.length > 0; depth++) {
    if (depth > MAX_DEPTH)
      return `The model's reply has a tool input that is nested more than ${MAX_DEPTH} levels deep. Nothing in it was run.`;
    level = level.flatMap((value): unknown[] =>
      value && typeof value === "object" ? Object.values(value) : [],
    );
  }
  return undefined;
}

export interface Size {
  /** One token for each byte, which no text passes. */
  most: number;
  likely: number;
}

export function sizeOf(value: unknown): Size {
  let images = 0;
  let documentBytes = 0;
  const json = JSON.stringify(value, (_key, part: { type?: unknown; source?: { data?: string } } | null) => {
    if (part?.type === "image" && part.source) return ++images;
    return part?.type === "document" && part.source?.data ? (documentBytes += part.source.data.length) : part;
  });
  const bytes = Buffer.byteLength(json);
  return {
    most: bytes + images * IMAGE_TOKENS + Math.min(documentBytes * 10, LARGEST_CONTEXT),
    likely: Math.ceil(bytes / BYTES_PER_TOKEN + (images * IMAGE_TOKENS) / 4 + documentBytes / 100),
  };
}

/** The images and documents among these blocks and in their results. */
export function countAttachments(blocks: readonly { type: string; content?: unknown }[]): number {
  return blocks.reduce((count, { type, content }) => {
    if (type === "tool_result" && Array.isArray(content))
      return count + countAttachments(content as { type: string }[]);
    return count + Number(type === "image" || type === "document");
  }, 0);
}

/** The block, with a note in place of each image or document that it holds. */
export function withoutAttachments<Block extends { type: string }>(
  block: Block,
  note: string,
): Block | TextBlockParam {
  if (block.type === "image" || block.type === "document") return { type: "text", text: note };
  if (block.type !== "tool_result" || !("content" in block) || !Array.isArray(block.content)) return block;
  return { ...block, content: block.content.map((part: { type: string }) => withoutAttachments(part, note)) };
}

export function messageRecord({
  id,
  kind,
  from,
  text,
  context = [],
  images = [],
}: Message): TranscriptRecord {
  const sent =
    kind === "agent"
      ? element("agent-message", text, { from: from ?? "" })
      : kind === "note"
        ? element("skein-note", text)
        : text;
  const pictures = images.map(({ mediaType, data }): ContentBlockParam => ({
    type: "image",
    source: { type: "base64", media_type: mediaType, data },
  }));
  const blocks = [...textBlocks(context), ...pictures, ...textBlocks([sent])];
  return { type: "message", id, kind, from, text: sent === text && text.trim() ? undefined : text, blocks };
}

export function resultBlock(
  callId: string,
  { text, attachments, isError }: ToolResult,
): ToolResultBlockParam {
  const block = { type: "tool_result", tool_use_id: callId } as const;
  // The service takes nothing but text in a result that is marked as an error.
  if (attachments?.length)
    return {
      ...block,
      content: [...textBlocks([isError ? `The call failed.\n${text}` : text]), ...attachments],
    };
  return { ...block, content: text.trim() ? text : "(no output)", ...(isError ? { is_error: true } : {}) };
}

export function resultRecord(callId: string, result: ToolResult): TranscriptRecord {
  const { view, known, todos } = result;
  return { type: "result", block: resultBlock(callId, result), view, known, todos };
}
