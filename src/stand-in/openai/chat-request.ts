/** Checks a request to Chat Completions, and gives it in the form of the Messages API. */
import * as z from "zod";
import type { Block, Message, MessagesRequest } from "../messages/api-types.js";
import { Refusal } from "../messages/http.js";
import type { Model } from "../messages/models.js";
import { append, parseJson, seal, type Incoming } from "../messages/protocol.js";
import { DIALECTS, type DialectName } from "./dialects.js";
import {
  any,
  attachmentAt,
  breakpoint,
  callOf,
  checkEffort,
  functionFields,
  functionName,
  markOf,
  parse,
  resultOf,
  sharedParameters,
  toolOf,
  unsupported,
} from "./service.js";

const string = z.string().nullish();
const marked = { prompt_cache_breakpoint: breakpoint, cache_control: any };
const text = z.strictObject({ type: z.literal("text"), text: z.string(), ...marked });
const userPart = z.discriminatedUnion("type", [
  text,
  z.strictObject({
    type: z.literal("image_url"),
    image_url: z.strictObject({ url: z.string(), detail: any }),
    ...marked,
  }),
  z.strictObject({
    type: z.literal("file"),
    file: z.strictObject({ file_data: string, file_id: string, filename: string }),
    ...marked,
  }),
]);
const textContent = z.union([z.string(), z.array(text).min(1)]);
const signed = z
  .array(z.looseObject({ type: z.string(), text: string, thinking: string, signature: string }))
  .optional();
const call = z.strictObject({
  id: z.string().min(1),
  type: z.literal("function"),
  function: z.strictObject({ name: functionName, arguments: z.string() }),
});
const reply = z
  .strictObject({
    role: z.literal("assistant"),
    content: textContent.nullish(),
    tool_calls: z.array(call).min(1).optional(),
    reasoning: string,
    reasoning_content: string,
    reasoning_details: signed,
    thinking_blocks: signed,
    refusal: string,
    name: string,
    audio: any,
  })
  .refine(
    ({ content, tool_calls }) => tool_calls ?? (content !== null && content !== undefined),
    "expected content or tool_calls",
  );
const message = z.discriminatedUnion("role", [
  z.strictObject({ role: z.enum(["system", "developer"]), content: textContent, name: string }),
  z.strictObject({
    role: z.literal("user"),
    content: z.union([z.string(), z.array(userPart).min(1)]),
    name: string,
  }),
  z.strictObject({
    role: z.literal("tool"),
    content: textContent,
    tool_call_id: z.string(),
    cache_control: any,
  }),
  reply,
]);
const tool = z.strictObject({ type: z.literal("function"), function: z.strictObject(functionFields) });
const schema = z.strictObject({
  ...sharedParameters,
  messages: z.array(message).min(1),
  tools: z.array(tool).min(1).max(128).optional(),
  max_tokens: z.int().min(1).nullish(),
  max_completion_tokens: z.int().min(1).nullish(),
  reasoning_effort: string,
  reasoning: z.strictObject({ effort: string, enabled: any, max_tokens: any, exclude: any }).optional(),
  stream_options: z
    .strictObject({ include_usage: z.boolean().optional(), include_obfuscation: any })
    .nullish(),
  audio: any,
  frequency_penalty: any,
  logit_bias: any,
  logprobs: any,
  modalities: any,
  n: any,
  prediction: any,
  presence_penalty: any,
  response_format: any,
  seed: any,
  stop: any,
  verbosity: any,
  web_search_options: any,
});

export type ChatRequest = z.infer<typeof schema>;
type ChatMessage = ChatRequest["messages"][number];

const unknown = (path: string): Refusal =>
  new Refusal(`Unknown parameter: '${path}'.`, 400, "unknown_parameter");

function checkSettings(wire: ChatRequest, raw: string, model: Model, dialect: DialectName): void {
  const limit = wire.max_completion_tokens ?? wire.max_tokens ?? 0;
  if (wire.reasoning && dialect !== "openrouter") throw unknown("reasoning");
  if (wire.stream_options && !wire.stream)
    throw new Refusal("'stream_options' is only allowed when 'stream' is enabled.");
  if (!DIALECTS[dialect].signedIn && model.caches !== "at-marks" && /[^\\]"cache_control":/.test(raw))
    throw unknown("cache_control");
  checkEffort("reasoning_effort", wire.reasoning_effort, model);
  if (dialect !== "openai") return;
  if (wire.max_tokens && /^gpt-[5-9]/.test(model.id))
    throw unsupported("max_tokens", " Use 'max_completion_tokens' instead.");
  if (limit > model.maxOutput)
    throw new Refusal(
      `max_tokens is too large: ${limit}. This model supports at most ${model.maxOutput} completion tokens, whereas you provided ${limit}.`,
    );
}

function checkCalls(messages: ChatMessage[], dialect: DialectName): void {
  const open = new Set<string>();
  const expectAnswered = (): void => {
    if (open.size > 0)
      throw new Refusal(
        `An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. The following tool_call_ids did not have response messages: ${[...open].join(", ")}`,
      );
  };
  for (const one of messages) {
    if (one.role !== "tool") expectAnswered();
    else if (!open.delete(one.tool_call_id))
      throw new Refusal(
        "Invalid parameter: messages with role 'tool' must be a response to a preceding message with 'tool_calls'.",
      );
    for (const { id } of one.role === "assistant" ? (one.tool_calls ?? []) : []) {
      if (dialect === "openai" && id.length > 40)
        throw new Refusal(
          `Invalid tool call id: expected a string with maximum length 40, but got ${id.length}.`,
        );
      open.add(id);
    }
  }
  expectAnswered();
}

/** A server takes reasoning back only in the fields in which it gives it. */
function thinkingOf(
  one: z.infer<typeof reply>,
  at: string,
  name: DialectName,
  foreign: Incoming["foreign"],
): Block[] {
  const { reasoningIn, signedIn } = DIALECTS[name];
  for (const field of ["reasoning", "reasoning_content", "reasoning_details", "thinking_blocks"] as const)
    if (one[field] !== undefined && field !== reasoningIn && field !== signedIn)
      throw unknown(`${at}.${field}`);
  const blocks = ((signedIn && one[signedIn]) ?? []).map((piece): Block => {
    const [thinking, signature] = [piece.text ?? piece.thinking ?? "", piece.signature ?? ""];
    if (signature && signature !== seal(name, thinking) && !foreign.has(signature))
      throw new Refusal(`${at}: Invalid \`signature\` in \`thinking\` block`);
    return { type: "thinking", thinking, signature };
  });
  const plain = reasoningIn && one[reasoningIn];
  return blocks.length === 0 && plain ? [{ type: "thinking", thinking: plain, signature: "" }] : blocks;
}

function blocksOf(content: ChatMessage["content"], model: Model): Block[] {
  if (!Array.isArray(content)) return content ? [{ type: "text", text: content }] : [];
  return content.map((part) => {
    if (part.type === "text") return { type: "text", text: part.text, ...markOf(part, model) };
    return {
      ...attachmentAt(part.type === "file" ? part.file.file_data : part.image_url.url),
      ...markOf(part, model),
    };
  });
}

export function readChatRequest(
  incoming: Incoming,
  dialect: DialectName,
): { wire: ChatRequest; body: MessagesRequest; model: Model } {
  const wire = parse(schema, parseJson(incoming.raw));
  const model = incoming.findModel(wire.model);
  checkSettings(wire, incoming.raw, model, dialect);
  checkCalls(wire.messages, dialect);

  const system: Block[] = [];
  const messages: Message[] = [];
  wire.messages.forEach((one, index) => {
    const blocks = blocksOf(one.content, model);
    if (one.role === "tool")
      append(messages, "user", [{ ...resultOf(one.tool_call_id, blocks), ...markOf(one, model) }]);
    else if (one.role === "user") append(messages, "user", blocks);
    else if (one.role !== "assistant") system.push(...blocks);
    else
      append(messages, "assistant", [
        ...thinkingOf(one, `messages[${index}]`, dialect, incoming.foreign),
        ...blocks,
        ...(one.tool_calls ?? []).map(({ id, function: named }) => callOf(id, named.name, named.arguments)),
      ]);
  });
  const newer = DIALECTS[dialect].ignoresCompletionTokens ? undefined : wire.max_completion_tokens;
  const body = {
    model: wire.model,
    max_tokens: newer ?? wire.max_tokens ?? model.maxOutput,
    system,
    tools: wire.tools?.map((one) => toolOf(one.function)),
    messages,
    output_config: { effort: wire.reasoning_effort ?? wire.reasoning?.effort },
    stream: wire.stream === true,
  };
  return { wire, body, model };
}
