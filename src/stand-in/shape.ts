/** Reads a request body, and refuses one with a wrong or unknown field. */
import * as z from "zod";
import { blocksOf, Refusal, type Block, type MessagesRequest } from "./wire.js";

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
/** What a beta header adds is not documented here, so with one, requests and messages take any field. */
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

function refuseLoneSurrogates(key: string, value: unknown): unknown {
  if (/\p{Surrogate}/u.test(typeof value === "string" ? `${key} ${value}` : key))
    throw new SyntaxError("a string holds a lone surrogate");
  return value;
}

function parseJson(raw: string): unknown {
  try {
    // A reviver is slow, and in UTF-8 a surrogate can only arrive as an escape.
    return /\\ud[89a-f]/i.test(raw) ? JSON.parse(raw, refuseLoneSurrogates) : JSON.parse(raw);
  } catch (error) {
    throw new Refusal(`The request body is not valid JSON: ${(error as Error).message}`);
  }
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
