/**
 * Skein's own message types, and functions over them. Transcripts store these shapes, so their keys cannot change.
 * A provider may add its own fields or block types to a reply. They are stored and sent back to it unchanged.
 */
import type { Image } from "../../protocol/agent.js";

/**
 * Names the provider that wrote a block, and holds what only that provider understands, such as encrypted reasoning.
 * A reply's block that has none was written by Anthropic.
 */
export interface Opaque {
  provider: string;
  data?: unknown;
}

export interface TextBlock {
  type: "text";
  text: string;
  opaque?: Opaque;
}

export type Attachment =
  | { type: "image"; source: { type: "base64"; media_type: Image["mediaType"]; data: string } }
  | { type: "document"; source: { type: "base64"; media_type: "application/pdf"; data: string } };

export interface ToolCallBlock {
  type: "tool_use";
  id: string;
  name: string;
  /** An object, or else what the model wrote in place of one. */
  input: unknown;
  opaque?: Opaque;
}

export interface ToolResultBlock {
  type: "tool_result";
  tool_use_id: string;
  content?: string | (TextBlock | Attachment)[];
  is_error?: boolean;
}

export type ContentBlock =
  | TextBlock
  | Attachment
  | ToolCallBlock
  | ToolResultBlock
  /** `signature` and `data` are opaque: only the provider that wrote them can read them. */
  | { type: "thinking"; thinking: string; signature: string; opaque?: Opaque }
  | { type: "redacted_thinking"; data: string }
  /** A tool call that the provider runs itself. A later block with this id as its `tool_use_id` answers it. */
  | { type: "server_tool_use"; id: string; name: "web_search"; input: unknown };

export interface Turn {
  role: "user" | "assistant";
  content: ContentBlock[];
}

/** An upper bound on the tokens of one image, whatever its file size. */
const IMAGE_TOKENS = 8000;
/** A compressed PDF can have more tokens than bytes, but no request that is charged has more than this. */
const LARGEST_CONTEXT = 1_000_000;
/** Text seldom has fewer bytes per token. An underestimate only costs one rejected request. */
const BYTES_PER_TOKEN = 3;
const MAX_DEPTH = 200;

/** Blank text is left out: the service rejects it. */
export function textBlocks(texts: readonly string[]): TextBlock[] {
  return texts.filter((text) => text.trim()).map((text) => ({ type: "text", text }));
}

export function textOf(content: string | readonly { type: string }[] | undefined, separator = ""): string {
  if (typeof content === "string") return content;
  const isText = (block: { type: string }): block is TextBlock => block.type === "text";
  return (content ?? [])
    .filter(isText)
    .map(({ text }) => text)
    .join(separator);
}

function isThinking(block: ContentBlock): boolean {
  return block.type === "thinking" || block.type === "redacted_thinking";
}

/** The blocks of a reply that can be sent back to the model: all but blank text and trailing thinking. */
export function replayableBlocks(content: ContentBlock[]): ContentBlock[] {
  const blocks = content.filter((block) => block.type !== "text" || block.text.trim());
  return blocks.slice(0, blocks.findLastIndex((block) => !isThinking(block)) + 1);
}

export function opaqueOf(block: ContentBlock): Opaque | undefined {
  return "opaque" in block ? block.opaque : undefined;
}

/** A call's input as an object. Services refuse a history with any other input, even one that their model wrote. */
export function inputObject({ input }: ToolCallBlock): Record<string, unknown> {
  const isObject = typeof input === "object" && input !== null && !Array.isArray(input);
  return isObject ? (input as Record<string, unknown>) : { invalid_input: input };
}

/** What every provider understands of a reply's block: its text or its tool call, and no reasoning. */
function portable(block: ContentBlock): ContentBlock[] {
  if (block.type === "text") return [{ type: "text", text: block.text }];
  if (block.type !== "tool_use") return [];
  return [{ type: "tool_use", id: block.id, name: block.name, input: inputObject(block) }];
}

/** The blocks of a reply without their reasoning, which some providers attach to text and to tool calls. */
export function withoutReasoning(content: ContentBlock[]): ContentBlock[] {
  return content.flatMap((block) => (isThinking(block) ? [] : opaqueOf(block) ? portable(block) : block));
}

/**
 * The history as it may be sent to a provider, or to Anthropic if none is named. Of other providers' replies, only the
 * text and the tool calls are left. Every turn keeps its place, and the user's turns are unchanged.
 */
export function turnsFor(
  provider: string | undefined,
  turns: readonly (Turn | { role: "user"; content: string })[],
): Turn[] {
  const isOwn = (block: ContentBlock): boolean => opaqueOf(block)?.provider === provider;
  return turns.map(({ role, content }) => {
    if (typeof content === "string") return { role, content: [{ type: "text", text: content }] };
    if (role === "user" || content.every(isOwn)) return { role, content };
    const kept = content.flatMap((block) => (isOwn(block) ? block : portable(block)));
    return { role, content: kept.length > 0 ? kept : textBlocks(["(Nothing was said.)"]) };
  });
}

/** Some endpoints give every tool call the same id, but results, the journal and the service need unique ids. */
export function withUniqueIds(content: ContentBlock[], used: ReadonlySet<string>): ContentBlock[] {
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

/** Returns an error message if a reply is nested so deeply that copying or validating it would overflow the stack. */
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
  /** An upper bound in tokens: no text has more than one token per byte. */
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
export function withoutAttachments(block: ContentBlock, note: string): ContentBlock {
  const text = { type: "text", text: note } as const;
  if (block.type === "image" || block.type === "document") return text;
  if (block.type !== "tool_result" || !Array.isArray(block.content)) return block;
  return { ...block, content: block.content.map((part) => (part.type === "text" ? part : text)) };
}

/** Replaces lone surrogates. The service rejects them, so one in a history would fail every later request. */
export function wellFormed<T>(value: T): T {
  const json = JSON.stringify(value);
  // `JSON.stringify` writes no other surrogate as an escape.
  if (!/\\ud[89a-f]/.test(json)) return value;
  return JSON.parse(json, (_key, part: unknown) =>
    typeof part === "string" ? part.toWellFormed() : part,
  ) as T;
}
