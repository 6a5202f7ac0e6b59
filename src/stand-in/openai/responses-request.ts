/** Checks a request to the Responses API, and gives it in the form of the Messages API. */
import * as z from "zod";
import type { Block, Message, MessagesRequest } from "../messages/api-types.js";
import { Refusal } from "../messages/http.js";
import type { Model } from "../messages/models.js";
import { append, parseJson, seal, type Incoming } from "../messages/protocol.js";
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
const marked = { prompt_cache_breakpoint: breakpoint };
const inputPart = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("input_text"), text: z.string(), ...marked }),
  z.strictObject({
    type: z.literal("input_image"),
    image_url: string,
    file_id: string,
    detail: any,
    ...marked,
  }),
  z
    .strictObject({
      type: z.literal("input_file"),
      file_data: string,
      filename: string,
      file_id: string,
      file_url: string,
      detail: any,
      ...marked,
    })
    .refine((file) => !file.file_data || file.filename, "a file needs a filename"),
]);
const outputPart = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("output_text"), text: z.string(), annotations: any, logprobs: any }),
  z.strictObject({ type: z.literal("refusal"), refusal: z.string() }),
]);
const inputContent = z.union([z.string(), z.array(inputPart)]);
const idOf = (prefix: string): z.ZodType<string | null | undefined> =>
  z.string().max(64).startsWith(prefix, `Expected an ID that begins with '${prefix}'`).nullish();
const callId = z.string().min(1).max(64);
const messageType = z.literal("message").optional();
const message = z.discriminatedUnion("role", [
  z.strictObject({
    type: messageType,
    role: z.enum(["user", "system", "developer"]),
    content: inputContent,
    status: any,
  }),
  z.strictObject({
    type: messageType,
    role: z.literal("assistant"),
    content: z.union([z.string(), z.array(outputPart)]),
    id: idOf("msg"),
    phase: z.enum(["commentary", "final_answer"]).nullish(),
    status: any,
  }),
]);
const other = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("function_call"),
    id: idOf("fc"),
    call_id: callId,
    name: functionName,
    arguments: z.string(),
    namespace: any,
    caller: any,
    status: any,
  }),
  z.strictObject({
    type: z.literal("function_call_output"),
    id: string,
    call_id: callId,
    output: inputContent,
    caller: any,
    status: any,
  }),
  z.strictObject({
    type: z.literal("reasoning"),
    id: idOf("rs"),
    summary: z.array(z.strictObject({ type: z.literal("summary_text"), text: z.string() })),
    content: z.array(z.unknown()).max(0).nullish(),
    encrypted_content: string,
    status: any,
  }),
]);
const schema = z.strictObject({
  ...sharedParameters,
  input: z.union([z.string(), z.array(z.union([message, other])).min(1)]),
  instructions: string,
  max_output_tokens: z.int().min(16).nullish(),
  include: z.array(z.string()).nullish(),
  reasoning: z
    .strictObject({
      effort: string,
      summary: z.enum(["auto", "concise", "detailed"]).nullish(),
      context: any,
      generate_summary: any,
      mode: any,
    })
    .nullish(),
  tools: z
    .array(
      z.strictObject({
        type: z.literal("function"),
        ...functionFields,
        allowed_callers: any,
        defer_loading: any,
        output_schema: any,
      }),
    )
    .optional(),
  previous_response_id: z.null("the stand-in stores no responses").optional(),
  background: any,
  context_management: any,
  max_tool_calls: any,
  stream_options: z.strictObject({ include_obfuscation: any }).nullish(),
  text: any,
  truncation: any,
});

export type ResponsesRequest = z.infer<typeof schema>;
type Item = Exclude<ResponsesRequest["input"], string>[number];

export const encrypt = (id: string): string => seal("openai-responses", id);
/** The id of an item that follows reasoning names that reasoning, so that the pair can be checked without storing it. */
export const AFTER_REASONING = "_after_";

function blocksOf(content: Extract<Item, { role: string }>["content"], model: Model): Block[] {
  if (typeof content === "string") return [{ type: "text", text: content }];
  return content.map((part) => {
    if (part.type === "refusal") return { type: "text", text: part.refusal };
    if (part.type === "output_text") return { type: "text", text: part.text };
    if (part.type === "input_text") return { type: "text", text: part.text, ...markOf(part, model) };
    return {
      ...attachmentAt(part.type === "input_image" ? part.image_url : part.file_data),
      ...markOf(part, model),
    };
  });
}

function checkReasoning(items: Item[], foreign: Incoming["foreign"]): void {
  const seen = new Set<string>();
  items.forEach((item, index) => {
    const id = ("id" in item && item.id) || "";
    const needed = id.split(AFTER_REASONING)[1];
    if (needed && !seen.has(`rs_${needed}`))
      throw new Refusal(
        `Item '${id}' of type '${item.type}' was provided without its required 'reasoning' item: 'rs_${needed}'.`,
      );
    if (item.type !== "reasoning") return;
    seen.add(id);
    const given = item.encrypted_content;
    if (!given)
      throw new Refusal(
        `Item with id '${id}' not found. Items are not persisted when \`store\` is set to false.`,
        404,
      );
    if (id && given !== encrypt(id) && !foreign.has(given))
      throw new Refusal(
        `The encrypted content for item ${id} could not be verified.`,
        400,
        "invalid_encrypted_content",
      );
    const next = items[index + 1];
    // The next item must have its own id too, which is how the service knows that the two belong together.
    if (!next || next.type === "function_call_output" || (id && !("id" in next && next.id)))
      throw new Refusal(`Item '${id}' of type 'reasoning' was provided without its required following item.`);
  });
}

function checkCalls(items: Item[]): void {
  const open = new Set<string>();
  for (const item of items) {
    if (item.type === "function_call") open.add(item.call_id);
    if (item.type === "function_call_output" && !open.delete(item.call_id))
      throw new Refusal(`No tool call found for function call output with call_id ${item.call_id}.`);
  }
  for (const id of open) throw new Refusal(`No tool output found for function call ${id}.`);
}

export function readResponsesRequest(incoming: Incoming): {
  wire: ResponsesRequest;
  body: MessagesRequest;
  model: Model;
} {
  const wire = parse(schema, parseJson(incoming.raw));
  const model = incoming.findModel(wire.model);
  const items: Item[] = typeof wire.input === "string" ? [{ role: "user", content: wire.input }] : wire.input;
  checkEffort("reasoning.effort", wire.reasoning?.effort, model);
  if (model.efforts.length === 0 && wire.reasoning?.summary) throw unsupported("reasoning.summary");
  if (model.efforts.length === 0 && wire.include?.includes("reasoning.encrypted_content"))
    throw new Refusal("Encrypted content is not supported with this model.");
  checkCalls(items);
  checkReasoning(items, incoming.foreign);

  const system: Block[] = wire.instructions ? [{ type: "text", text: wire.instructions }] : [];
  const messages: Message[] = [];
  for (const item of items) {
    if (item.type === "function_call")
      append(messages, "assistant", [callOf(item.call_id, item.name, item.arguments)]);
    else if (item.type === "function_call_output")
      append(messages, "user", [resultOf(item.call_id, blocksOf(item.output, model))]);
    else if (item.type === "reasoning") {
      const thinking = item.summary.map(({ text }) => text).join("\n\n");
      append(messages, "assistant", [
        { type: "thinking", thinking, signature: item.encrypted_content ?? "" },
      ]);
    } else if (item.role === "user" || item.role === "assistant")
      append(messages, item.role, blocksOf(item.content, model));
    else system.push(...blocksOf(item.content, model));
  }
  const body = {
    model: wire.model,
    max_tokens: wire.max_output_tokens ?? model.maxOutput,
    system,
    tools: wire.tools?.map(toolOf),
    messages,
    output_config: { effort: wire.reasoning?.effort },
    stream: wire.stream === true,
  };
  return { wire, body, model };
}
