/** A request's history in the form that OpenAI's protocols and Gemini's share. All of it is pure. */
import { createHash, randomUUID } from "node:crypto";
import {
  opaqueOf,
  textOf,
  turnsFor,
  type Attachment,
  type ContentBlock,
  type TextBlock,
  type ToolCallBlock,
} from "../../kernel/model/messages.js";
import type { ModelRequest, ToolSchema } from "../../kernel/model/model.js";

/** `endsPrefix`: other requests repeat everything up to here, so it is worth a cache breakpoint. */
export type Input = (TextBlock | Attachment) & { endsPrefix?: boolean };

export interface ToolOutput {
  call: ToolCallBlock;
  text: string;
  isError: boolean;
  attachments: Attachment[];
  endsPrefix: boolean;
}

/** A turn. Its tool calls have the names and ids that go on the wire, and its opaque state is the provider's own. */
export type Exchange =
  { role: "assistant"; content: ContentBlock[] } | { role: "user"; outputs: ToolOutput[]; inputs: Input[] };

/** Gemini refuses a call with no signature. It documents this one for calls that another model made. */
export const UNSIGNED_CALL = "skip_thought_signature_validator";

const digest = (text: string, length: number): string =>
  createHash("sha256").update(text).digest("hex").slice(0, length);

/** Anthropic allows longer names than the others do, and Gemini wants a letter first. */
export function wireName(name: string): string {
  if (/^[a-zA-Z_][\w-]{0,63}$/.test(name)) return name;
  return `_${name.replace(/[^\w-]/g, "_").slice(0, 54)}_${digest(name, 8)}`;
}

/** What every service accepts as a call's id. */
const PORTABLE_ID = /^[\w-]{1,40}$/;

function wireId(call: ToolCallBlock): string {
  const given = (opaqueOf(call)?.data as { id?: string } | undefined)?.id;
  return given ?? (PORTABLE_ID.test(call.id) ? call.id : `call_${digest(call.id, 24)}`);
}

/**
 * The block for a call in a reply. Its id is one that any provider accepts. If the service gave another kind, which may
 * hold a signature, that one is kept for the service alone. Arguments that are not JSON stay text, which no tool takes.
 */
export function callBlock(
  { provider, tools }: { provider: string; tools: readonly ToolSchema[] | undefined },
  { id, name, input }: { id?: string | null; name: string; input: unknown },
  data: object = {},
): ToolCallBlock {
  const isPortable = PORTABLE_ID.test(id ?? "");
  return {
    type: "tool_use",
    id: id && isPortable ? id : `call_${randomUUID().replaceAll("-", "").slice(0, 24)}`,
    name: tools?.find((tool) => wireName(tool.name) === name)?.name ?? name,
    input: typeof input === "string" ? parseArguments(input) : (input ?? {}),
    opaque: { provider, data: { ...data, ...(id && !isPortable && { id }) } },
  };
}

function parseArguments(text: string): unknown {
  try {
    return text.trim() ? JSON.parse(text) : {};
  } catch {
    return text;
  }
}

export function historyFor(provider: string, { messages, prefixes, question }: ModelRequest): Exchange[] {
  const turns = turnsFor(provider, question ? [...messages, { role: "user", content: question }] : messages);
  const ends = [prefixes?.answeredAt, prefixes?.sharedAt];
  const calls = new Map<string, ToolCallBlock>();
  const history: Exchange[] = [];
  turns.forEach(({ role, content }, turn) => {
    if (role === "assistant") {
      const renamed = content.map((block) => {
        if (block.type !== "tool_use") return block;
        const call = { ...block, id: wireId(block), name: wireName(block.name) };
        calls.set(block.id, call);
        return call;
      });
      return void history.push({ role, content: renamed });
    }
    // A question joins the user's last turn, because many chat templates refuse two such turns in a row.
    const last = history.at(-1);
    const exchange: Exchange = last?.role === "user" ? last : { role, outputs: [], inputs: [] };
    if (exchange !== last) history.push(exchange);
    content.forEach((block, index) => {
      const endsPrefix = ends.some((end) => end?.turn === turn && end.block === index);
      if (block.type === "text" || block.type === "image" || block.type === "document")
        exchange.inputs.push({ ...block, endsPrefix });
      const call = block.type === "tool_result" && calls.get(block.tool_use_id);
      if (!call) return;
      const parts = Array.isArray(block.content) ? block.content : [];
      exchange.outputs.push({
        call,
        text: textOf(block.content, "\n"),
        isError: block.is_error === true,
        attachments: parts.filter((part) => part.type !== "text"),
        endsPrefix,
      });
    });
  });
  return history;
}

/** A tool's schema, with what these services insist on: `properties` at the top, and `items` for every array. */
export function parametersOf({ input_schema }: ToolSchema): Record<string, unknown> {
  const { $schema, ...schema } = input_schema as Record<string, unknown>;
  const withItems = (_key: string, value: unknown): unknown => {
    const part = value as { type?: unknown; items?: unknown } | null;
    return [part?.type].flat().includes("array") && !part?.items ? { ...part, items: {} } : value;
  };
  const json = JSON.stringify({ ...schema, properties: schema.properties ?? {} }, withItems);
  return JSON.parse(json) as Record<string, unknown>;
}
