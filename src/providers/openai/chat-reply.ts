import * as z from "zod";
import type { ContentBlock } from "../../kernel/model/messages.js";
import type { Answer, StopReason, StreamWatcher } from "../../kernel/model/model.js";
import { callBlock, ServiceError, type ReplyReader } from "../wire/index.js";
import type { ChatData } from "./chat-request.js";
import { usageOf } from "./common.js";

const string = z.string().nullish();
const anything = z.unknown().optional();
const records = z.array(z.record(z.string(), z.unknown())).nullish();
const callDelta = z.object({
  index: z.number().nullish(),
  id: string,
  function: z.object({ name: string, arguments: anything }).nullish(),
  // Gemini's signature, from its own server and from LiteLLM.
  extra_content: anything,
  provider_specific_fields: anything,
});
/** Mistral's content is a list, which may hold reasoning. */
const contentPart = z.object({
  text: string,
  thinking: z
    .array(z.object({ text: string }))
    .nullish()
    .catch(null),
});
const delta = z.object({
  content: z.union([z.string(), z.array(contentPart)]).nullish(),
  refusal: string,
  tool_calls: z.array(callDelta).nullish(),
  reasoning_content: string,
  reasoning: string.catch(null),
  /** OpenRouter's. */
  reasoning_details: records,
  /** LiteLLM's, for Claude. */
  thinking_blocks: records,
});
const choice = z.object({
  delta: delta.nullish(),
  message: delta.nullish(),
  finish_reason: string,
  error: anything,
  usage: anything,
});
const chunk = z.object({ object: string, choices: z.array(choice).nullish(), usage: anything });

const STOP_REASONS: Record<string, StopReason> = {
  length: "max_tokens",
  max_tokens: "max_tokens",
  content_filter: "refusal",
  sensitive: "refusal",
  model_length: "model_context_window_exceeded",
  model_context_window_exceeded: "model_context_window_exceeded",
};
const FAILURES = /error|^abort|^insufficient_system_resource$|^malformed_function_call$/i;

interface Call {
  index: number | undefined;
  id: string;
  name: string;
  input: string;
  fields: Record<string, unknown>;
}

type Piece = Record<string, unknown>;
const textAt = (piece: Piece | undefined, field: string): string =>
  typeof piece?.[field] === "string" ? piece[field] : "";

export class ChatReader implements ReplyReader {
  hasStarted = false;
  private text = "";
  private refusal = "";
  private thinking = "";
  private textIn: ChatData["textIn"];
  private readonly details: Piece[] = [];
  private readonly signed: Piece[] = [];
  private readonly calls: Call[] = [];
  private finishReason: string | undefined;
  private usage: unknown;
  /** A few servers give no reason for finishing. Their last chunk has the usage and no choice. */
  private endsWithUsage = false;

  constructor(
    private readonly origin: Parameters<typeof callBlock>[0],
    private readonly onText: StreamWatcher["onText"],
  ) {}

  read(raw: unknown): void {
    const { object, choices, usage } = chunk.parse(raw);
    if (object === "error") throw new ServiceError(raw);
    const [first] = choices ?? [];
    this.usage = usage ?? first?.usage ?? this.usage;
    this.endsWithUsage = this.hasStarted && !first && Boolean(usage);
    if (!first) return;
    if (first.error || FAILURES.test(first.finish_reason ?? ""))
      throw new ServiceError(first.error ?? `The model stopped with the reason "${first.finish_reason}".`);
    this.hasStarted = true;
    const part = first.delta ?? first.message;
    if (part) this.add(part);
    this.finishReason ??= first.finish_reason || (first.delta || !first.message ? undefined : "stop");
  }

  answer(): Answer | undefined {
    if (!this.finishReason && !this.endsWithUsage) return undefined;
    const calls = this.calls.map(({ id, name, input, fields }) =>
      callBlock(this.origin, { id, name, input }, Object.keys(fields).length > 0 ? { fields } : {}),
    );
    const content = [...this.spoken(), ...calls];
    const usage = usageOf(this.usage);
    // Several servers finish with "stop" after tool calls.
    const stopReason = STOP_REASONS[this.finishReason ?? ""] ?? (calls.length > 0 ? "tool_use" : "end_turn");
    if (!this.refusal && stopReason !== "refusal") return { content, usage, stopReason };
    const explanation = this.refusal || "The provider's filter stopped the reply.";
    return { content, usage, stopReason: "refusal", explanation };
  }

  private add(part: z.infer<typeof delta>): void {
    const { content, reasoning, reasoning_content, reasoning_details } = part;
    if (reasoning_content) this.textIn ??= "reasoning_content";
    if (reasoning) this.textIn ??= "reasoning";
    const detailed = reasoning_details?.map((piece) => textAt(piece, "text") || textAt(piece, "summary"));
    // A server may give the same reasoning in several of these fields.
    this.think(reasoning_content || reasoning || detailed?.join(""));
    for (const piece of reasoning_details ?? []) addDetail(this.details, piece);
    for (const piece of part.thinking_blocks ?? []) addThinkingBlock(this.signed, piece);
    for (const { text, thinking } of typeof content === "string"
      ? [{ text: content, thinking: [] }]
      : (content ?? [])) {
      this.think(thinking?.map((piece) => piece.text).join(""));
      this.text += text ?? "";
      this.onText("text", text ?? "");
    }
    this.refusal += part.refusal ?? "";
    for (const call of part.tool_calls ?? []) this.addCall(call);
  }

  private think(text: string | undefined): void {
    this.thinking += text ?? "";
    this.onText("thinking", text ?? "");
  }

  /** Some servers give no index, or the same one to every call. Some repeat the name or the id in each chunk. */
  private addCall({ index, id, function: named, ...fields }: z.infer<typeof callDelta>): void {
    const given = named?.arguments ?? "";
    const input = typeof given === "string" ? given : JSON.stringify(given);
    const among = this.calls.filter((call) => typeof index !== "number" || call.index === index);
    let call = among.findLast((one) => one.id === id) ?? among.at(-1);
    const isAnother = (open: Call): boolean =>
      Boolean(id && open.id && id !== open.id) || (input.startsWith("{") && isJson(open.input));
    if (!call || (named?.name && isAnother(call)))
      this.calls.push((call = { index: index ?? undefined, id: "", name: "", input: "", fields: {} }));
    call.id ||= id ?? "";
    call.name ||= named?.name ?? "";
    call.input += input;
    for (const [field, value] of Object.entries(fields)) if (value) call.fields[field] = value;
  }

  /** The reasoning and the text. A server with no parser for reasoning leaves it in the text, between tags. */
  private spoken(): ContentBlock[] {
    const { provider } = this.origin;
    const [tagged = "", inTags] = this.thinking
      ? []
      : (/^\s*<think>([^]*?)<\/think>\s*/.exec(this.text) ?? []);
    const signed = this.signed.filter((block) => block.signature || block.data);
    const fields = {
      ...(this.details.length > 0 && { reasoning_details: this.details }),
      ...(signed.length > 0 && { thinking_blocks: signed }),
    };
    const hasFields = Object.keys(fields).length > 0;
    const thinking = inTags ?? this.thinking;
    // Those fields hold the text too.
    const data: ChatData = hasFields ? { fields } : { textIn: tagged ? "tags" : this.textIn };
    const text = this.text.slice(tagged.length);
    return [
      ...(thinking || hasFields
        ? [{ type: "thinking", thinking, signature: "", opaque: { provider, data } } as const]
        : []),
      ...(text ? [{ type: "text", text, opaque: { provider } } as const] : []),
    ];
  }
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Text and summaries arrive in pieces, and must go back whole, with the signature that came last. */
function addDetail(details: Piece[], piece: Piece): void {
  const last = details.at(-1);
  const field = piece.type === "reasoning.summary" ? "summary" : "text";
  if (!last || piece.type === "reasoning.encrypted" || last.type !== piece.type || last.index !== piece.index)
    return void details.push({ ...piece });
  const text = textAt(last, field) + textAt(piece, field);
  Object.assign(last, Object.fromEntries(Object.entries(piece).filter(([, value]) => value)), {
    [field]: text,
  });
}

/** A signature ends a block. Some versions of LiteLLM repeat the block's whole text beside it. */
function addThinkingBlock(blocks: Piece[], piece: Piece): void {
  const last = blocks.at(-1);
  if (piece.type !== "thinking" || last?.type !== "thinking" || last.signature)
    return void blocks.push({ ...piece });
  const [before, added] = [textAt(last, "thinking"), textAt(piece, "thinking")];
  last.thinking = piece.signature && added === before ? before : before + added;
  last.signature = piece.signature;
}
