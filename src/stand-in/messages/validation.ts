/** Refuses the requests that the service refuses: first by their fields, then by the rules that span fields. */
import * as z from "zod";
import { blocksOf, type Block, type Message, type MessagesRequest } from "./api-types.js";
import { Refusal } from "./http.js";
import type { Model } from "./models.js";
import type { Prompt } from "./prompt.js";
import { parseJson } from "./protocol.js";

const any = z.unknown().optional();
const record = z.record(z.string(), z.unknown());
const cache_control = z
  .strictObject({ type: z.literal("ephemeral"), ttl: z.enum(["5m", "1h"]).optional() })
  .nullish();
const callId = z.string().regex(/^[a-zA-Z0-9_-]+$/);

function kind<T extends string>(type: T, shape: z.ZodRawShape): z.ZodObject<{ type: z.ZodLiteral<T> }> {
  return z.strictObject({ ...shape, type: z.literal(type) });
}

const text = kind("text", {
  text: z.string().regex(/\S/, "text content blocks must contain non-whitespace text"),
  citations: any,
  cache_control,
});
const media = [
  kind("image", { source: record, transformations: any, cache_control }),
  kind("document", { source: record, title: any, context: any, citations: any, cache_control }),
  kind("search_result", { source: any, title: any, content: any, citations: any, cache_control }),
] as const;
const anyResult = kind("tool_result", {
  tool_use_id: callId,
  content: z.preprocess(
    (content) => (typeof content === "string" ? [] : content),
    z
      .array(
        z.discriminatedUnion("type", [
          text,
          ...media,
          kind("tool_reference", { tool_name: z.string(), cache_control }),
        ]),
      )
      .optional(),
  ),
  is_error: z.boolean().optional(),
  status: any,
  toolset_name: any,
  cache_control,
});
const toolResult = anyResult.refine(
  ({ is_error, content }: Block) =>
    !is_error || blocksOf(content as Block[] | undefined).every(({ type }) => type === "text"),
  "all content must be type `text` if `is_error` is true",
);
const call = { id: callId, name: z.string(), input: record, caller: any, toolset_name: any, cache_control };
const userBlock = z.discriminatedUnion("type", [text, ...media, toolResult]);
const assistantBlocks: Record<string, z.ZodType> = {
  text,
  tool_use: kind("tool_use", call),
  server_tool_use: kind("server_tool_use", call),
  thinking: kind("thinking", { thinking: z.string(), signature: z.string() }),
  redacted_thinking: kind("redacted_thinking", { data: z.string() }),
  tool_result: z.never("`tool_result` blocks can only be in `user` messages"),
};

const name = z
  .string()
  .regex(/^[a-zA-Z0-9_-]{1,128}$/, "String should match pattern '^[a-zA-Z0-9_-]{1,128}$'");
const customTool = z.strictObject({
  type: z.literal("custom").nullish(),
  name,
  description: z.string().optional(),
  input_schema: record
    .refine(
      (schema) => !["oneOf", "anyOf", "allOf"].some((key) => key in schema),
      "input_schema does not support oneOf, allOf, or anyOf at the top level",
    )
    .refine((schema) => schema.type === "object", "type: Input should be 'object'")
    .refine(
      ({ properties }) => Object.keys(properties ?? {}).every((key) => /^[a-zA-Z0-9_.-]{1,64}$/.test(key)),
      "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'",
    ),
  allowed_callers: any,
  defer_loading: any,
  eager_input_streaming: any,
  input_examples: any,
  strict: any,
  cache_control,
});
const domains = z.array(z.string()).min(1, "Empty list of domains is ambiguous").nullish();
const serverTool = z
  .looseObject({
    type: z.string().regex(/_\d{8}$/),
    name,
    allowed_domains: domains,
    blocked_domains: domains,
    cache_control,
  })
  .refine(
    (tool) => !(tool.allowed_domains && tool.blocked_domains),
    "Give allowed_domains or blocked_domains, not both",
  );

const stringOrList = z.union([z.string(), z.array(z.looseObject({ type: z.string() }))]);
const message = z.strictObject({ role: z.enum(["user", "assistant", "system"]), content: stringOrList });
const stable = z.strictObject({
  model: z.string().min(1),
  max_tokens: z.int().min(0),
  messages: z.array(message).min(1, "at least one message is required"),
  system: stringOrList.optional(),
  tools: z.array(record).optional(),
  tool_choice: z.looseObject({ type: z.enum(["auto", "any", "tool", "none"]) }).optional(),
  thinking: z
    .discriminatedUnion("type", [
      kind("enabled", { budget_tokens: z.int().min(1024), display: any }),
      kind("adaptive", { display: any }),
      kind("between_tools", { display: any }),
      kind("disabled", {}),
    ])
    .optional(),
  output_config: z.strictObject({ effort: z.string().nullish(), format: any }).optional(),
  diagnostics: z.strictObject({ previous_message_id: z.string().nullish() }).nullish(),
  stream: z.boolean().optional(),
  stop_sequences: z.array(z.string()).optional(),
  temperature: z.number().optional(),
  top_p: z.number().optional(),
  top_k: z.int().optional(),
  cache_control,
  container: any,
  inference_geo: any,
  metadata: any,
  service_tier: any,
  speed: any,
});
/** The stand-in does not know what a beta header adds, so with one, requests and messages may have any field. */
const beta = stable
  .extend({
    messages: z.array(message.loose()).min(1),
    output_config: record.optional(),
    thinking: record.optional(),
  })
  .loose();

function check(schema: z.ZodType | undefined, value: unknown, ...at: (string | number)[]): void {
  const issue = schema?.safeParse(value).error?.issues[0];
  if (!issue) return;
  const path = [...at, ...issue.path].map(String);
  if (issue.code !== "unrecognized_keys") throw new Refusal(`${path.join(".")}: ${issue.message}`);
  throw new Refusal(`${[...path, issue.keys[0]].join(".")}: Extra inputs are not permitted`);
}

export function parseRequest(raw: string, hasBetas: boolean): MessagesRequest {
  const json = parseJson(raw);
  check(hasBetas ? beta : stable, json);
  // The parsed copy is not used: zod reorders keys, and the cache depends on their order.
  const request = json as MessagesRequest;
  if (Array.isArray(request.system)) request.system.forEach((block, i) => check(text, block, "system", i));
  request.tools?.forEach((tool, i) =>
    check(tool.type && tool.type !== "custom" ? serverTool : customTool, tool, "tools", i),
  );
  request.messages.forEach(({ role, content }, i) => {
    if ((typeof content === "string" ? content.trim() : content).length === 0)
      throw new Refusal(`messages.${i}: all messages must have non-empty content`);
    if (typeof content === "string") return;
    // The model may write kinds of block that are newer than this file, and they must be sent back.
    content.forEach((block, j) =>
      check(
        role === "assistant" ? assistantBlocks[block.type] : userBlock,
        block,
        "messages",
        i,
        "content",
        j,
      ),
    );
  });
  return request;
}

interface Turn {
  role: Message["role"];
  at: string;
  blocks: Block[];
}

/** The service joins neighbouring messages of one role into one turn. */
function turnsOf(messages: Message[]): Turn[] {
  const turns: Turn[] = [];
  messages.forEach(({ role, content }, i) => {
    const last = turns.at(-1);
    if (last?.role === role) last.blocks.push(...blocksOf(content));
    else turns.push({ role, at: `messages.${i}`, blocks: [...blocksOf(content)] });
  });
  return turns;
}

function checkResults({ at, blocks }: Turn, open: Set<unknown>): void {
  blocks.forEach((block, i) => {
    if (block.type !== "tool_result") return;
    if (!open.delete(block.tool_use_id))
      throw new Refusal(
        `${at}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${block.tool_use_id}. ` +
          "Each `tool_use` block in the previous message must have a single result.",
      );
    if (i > 0 && blocks[i - 1]?.type !== "tool_result")
      throw new Refusal(`${at}: \`tool_result\` blocks must come before any other content`);
  });
}

function checkCalls(messages: Message[]): void {
  const seen = new Set<unknown>();
  const open = new Set<unknown>();
  const openOnServer = new Set<unknown>();
  const expectAnswered = (at: string): void => {
    if (open.size === 0) return;
    const ids = [...open].join(", ");
    throw new Refusal(
      `${at}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${ids}`,
    );
  };
  for (const turn of turnsOf(messages)) {
    if (turn.role !== "assistant") {
      checkResults(turn, open);
      expectAnswered(turn.at);
      if (openOnServer.size > 0 && turn.blocks.some(({ type }) => type !== "tool_result"))
        throw new Refusal(
          `${turn.at}: only \`tool_result\` blocks may follow an unresolved \`server_tool_use\``,
        );
      continue;
    }
    for (const { type, id, tool_use_id } of turn.blocks) {
      openOnServer.delete(tool_use_id);
      if (type !== "tool_use" && type !== "server_tool_use") continue;
      if (seen.has(id)) throw new Refusal(`${turn.at}: \`tool_use\` ids must be unique: ${id}`);
      seen.add(id);
      (type === "tool_use" ? open : openOnServer).add(id);
    }
  }
  expectAnswered(`messages.${messages.length - 1}`);
}

/** Only a PNG's size is read. */
function checkImages(messages: Message[]): void {
  const images = messages
    .flatMap(({ content }) => blocksOf(content))
    .flatMap((block) => (block.type === "tool_result" ? blocksOf(block.content as string | Block[]) : block))
    .filter(({ type }) => type === "image");
  const isLarge = ({ source }: Block): boolean => {
    const header = Buffer.from((source as { data?: string }).data?.slice(0, 32) ?? "", "base64");
    if (header.length < 24 || header.toString("latin1", 1, 4) !== "PNG") return false;
    return Math.max(header.readUInt32BE(16), header.readUInt32BE(20)) > 2000;
  };
  if (images.length > 20 && images.some(isLarge))
    throw new Refusal("An image is larger than 2000 pixels, the limit for a request with many images");
}

function checkBreakpoints({ pieces, breakpoints }: Prompt): void {
  if (breakpoints > 4)
    throw new Refusal(`A maximum of 4 blocks with cache_control may be provided. Found ${breakpoints}.`);
  const marked = pieces.filter(({ breakpoint }) => breakpoint);
  const late = marked.find(({ breakpoint }, i) => breakpoint === "1h" && marked[i - 1]?.breakpoint === "5m");
  if (late)
    throw new Refusal(`${late.path}: a ttl='1h' cache_control block must not come after a ttl='5m' one`);
}

function checkSettings(request: MessagesRequest, model: Model): void {
  const { max_tokens, thinking, stream } = request;
  const effort = request.output_config?.effort;
  if (max_tokens > model.maxOutput)
    throw new Refusal(`max_tokens: ${max_tokens} > ${model.maxOutput}, which is the maximum for ${model.id}`);
  if (max_tokens === 0 && stream) throw new Refusal("max_tokens: must be at least 1 when streaming");
  if (effort && !model.efforts.includes(effort))
    throw new Refusal(
      `This model does not support effort level '${effort}'. Supported levels: ${model.efforts.join(", ") || "none"}.`,
    );
  if (thinking?.type === "adaptive" && !model.adaptiveThinking)
    throw new Refusal("thinking: adaptive thinking is not supported on this model");
  if (thinking?.budget_tokens && thinking.budget_tokens >= max_tokens)
    throw new Refusal("`max_tokens` must be greater than `thinking.budget_tokens`");
}

function checkFixedSampling(request: MessagesRequest, resumesPause: boolean): void {
  const sampling = ["temperature", "top_p", "top_k"].find((field) => field in request);
  if (sampling) throw new Refusal(`\`${sampling}\` is not supported on this model`);
  if (request.tool_choice?.type === "any" || request.tool_choice?.type === "tool")
    throw new Refusal("tool_choice: forced tool use is not supported on this model");
  if (request.messages.at(-1)?.role === "assistant" && !resumesPause)
    throw new Refusal("This model does not support assistant message prefill. End with a user message.");
}

/** `resumesPause`: the request ends with a turn that stopped for `pause_turn`, exactly as it was sent. */
export function checkRules(
  request: MessagesRequest,
  prompt: Prompt,
  model: Model,
  resumesPause: boolean,
): void {
  const names = request.tools?.map(({ name }) => name) ?? [];
  if (new Set(names).size < names.length) throw new Refusal("tools: Tool names must be unique.");
  checkCalls(request.messages);
  checkImages(request.messages);
  checkBreakpoints(prompt);
  checkSettings(request, model);
  if (model.hasFixedSampling) checkFixedSampling(request, resumesPause);
  if (prompt.tokens > model.contextWindow)
    throw new Refusal(`prompt is too long: ${prompt.tokens} tokens > ${model.contextWindow} maximum`);
}
