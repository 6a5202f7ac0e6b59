/**
 * What the server needs of a protocol. Each one checks a request by its own rules and then gives it in the form of the
 * Messages API, so that one script, one bill and one set of faults serve them all.
 */
import { createHash } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import type * as z from "zod";
import type { Block, Message, MessagesRequest, Usage } from "./api-types.js";
import { Refusal } from "./http.js";
import type { Model } from "./models.js";
import type { Prompt } from "./prompt.js";

export type ProtocolName = "anthropic" | "openai-responses" | "openai-chat" | "gemini";

export interface Incoming {
  raw: string;
  url: URL;
  headers: IncomingHttpHeaders;
  findModel(id: string): Model;
  /** Signatures that the real service made, which cannot be checked here. */
  foreign: ReadonlySet<string>;
  /** The digests of the conversations that stopped for `pause_turn`. */
  paused: ReadonlySet<string>;
}

export interface OutputBlock {
  block: Block;
  /** What is streamed in deltas: its text, its thinking, or its input as JSON, which a cut leaves partial. */
  payload: string;
  tokens: number;
  isCut?: boolean;
}

/** A reply that is ready to be put into a protocol's form. */
export interface Composed {
  id: string;
  written: OutputBlock[];
  stopReason: string;
  /** The usage before any output, and at the end. Neither is there if the script left the usage out. */
  input?: Usage;
  usage?: Usage;
  cacheMiss: object | null;
}

/** A piece of a stream. The first says that the model has started, and only the last says that the reply is complete. */
export interface Frame {
  text: string;
  /** The share of the reply's tokens that it carries. */
  tokens?: number;
  /** The whole reply is billed once this is sent. */
  isFinal?: boolean;
}

export interface Accepted {
  body: MessagesRequest;
  model: Model;
  prompt: Prompt;
  /** Requests share cache entries only within one scope. */
  cacheScope: string;
  frames(reply: Composed): Frame[];
  whole(reply: Composed): object;
}

export interface Failure {
  status: number;
  message?: string;
  /** The protocol's own code for it, or Anthropic's for a spend limit. */
  code?: string;
  /** A script's headers, with Anthropic's names. */
  headers?: Record<string, string>;
}

export interface Protocol {
  name: ProtocolName;
  /** Throws a `Refusal` if the key is missing or wrong. */
  checkHeaders(headers: IncomingHttpHeaders, apiKey: string | undefined): void;
  /** Throws a `Refusal` if the service would. */
  accept(incoming: Incoming): Accepted;
  error(failure: Failure): { status: number; body: object };
  /** The service's way to say, within a stream, that it is overloaded. */
  errorFrame: string;
  /** Translates the rate limit headers of a script. */
  headers(scripted: Record<string, string>): Record<string, string>;
  /** The models that it lists by default. */
  modelIds: string[];
  /** The answer to a GET, if the protocol has that route. */
  get(path: string, ids: string[], findModel: Incoming["findModel"]): object | undefined;
}

/** Deltas hold whole characters, because no service splits one. */
const DELTA = /[^]{1,48}/gu;

export function deltasOf({ payload, tokens }: OutputBlock): { part: string; tokens: number }[] {
  return [...(payload.match(DELTA) ?? [])].map((part, _, parts) => ({ part, tokens: tokens / parts.length }));
}

export const dataFrame = (data: object): string => `data: ${JSON.stringify(data)}\n\n`;
export const eventFrame = (data: { type: string }): string => `event: ${data.type}\n${dataFrame(data)}`;

export function promptTokensOf(usage: Usage): number {
  return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
}

export function reasoningTokensOf(written: OutputBlock[]): number {
  return written.reduce((sum, { block, tokens }) => sum + (block.type === "thinking" ? tokens : 0), 0);
}

/** Opaque state that only this issuer accepts, and only with the same content. */
export function seal(issuer: string, content: string): string {
  return createHash("sha256").update(`${issuer}\0${content}`).digest("base64");
}

/** Adds blocks to a history. Neighbouring messages of one role are one turn. */
export function append(messages: Message[], role: Message["role"], blocks: Block[]): void {
  const last = messages.at(-1);
  if (last?.role === role && Array.isArray(last.content)) last.content.push(...blocks);
  else messages.push({ role, content: [...blocks] });
}

export function attachment(mediaType: string, data: string): Block {
  const type = mediaType.startsWith("image/") ? "image" : "document";
  return { type, source: { type: "base64", media_type: mediaType, data } };
}

/** Refuses a value that does not fit, in the service's words for an unknown field and for a bad value. */
export function checked<T>(
  schema: z.ZodType<T>,
  value: unknown,
  words: { unknown: (path: string) => Refusal; invalid: (path: string, why: string) => Refusal },
): T {
  const parsed = schema.safeParse(value);
  // The parsed copy is not used: zod reorders keys, and the cache depends on their order.
  if (parsed.success) return value as T;
  let [issue] = parsed.error.issues;
  const path = [...(issue?.path ?? [])];
  // Of a union's branches, the one that got furthest says the most.
  while (issue?.code === "invalid_union" && issue.errors.length > 0) {
    [issue] = issue.errors.flat().sort((a, b) => b.path.length - a.path.length);
    path.push(...(issue?.path ?? []));
  }
  if (issue?.code === "unrecognized_keys") path.push(issue.keys[0] ?? "");
  const at = path
    .map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`))
    .join("")
    .slice(1);
  throw issue?.code === "unrecognized_keys" ? words.unknown(at) : words.invalid(at, issue?.message ?? "");
}

function refuseLoneSurrogates(key: string, value: unknown): unknown {
  if (/\p{Surrogate}/u.test(typeof value === "string" ? `${key} ${value}` : key))
    throw new SyntaxError("a string holds a lone surrogate");
  return value;
}

export function parseJson(raw: string): unknown {
  try {
    // A reviver is slow, and in UTF-8 a surrogate can only arrive as an escape.
    return /\\ud[89a-f]/i.test(raw) ? JSON.parse(raw, refuseLoneSurrogates) : JSON.parse(raw);
  } catch (error) {
    throw new Refusal(`The request body is not valid JSON: ${(error as Error).message}`);
  }
}
