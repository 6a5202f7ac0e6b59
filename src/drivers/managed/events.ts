/** Converts between the service's events and Skein's types. Incoming events are validated here. */
import type {
  BetaManagedAgentsEventParams as EventParams,
  BetaManagedAgentsStreamSessionEvents as StreamEvent,
  BetaManagedAgentsUserMessageEventParams as MessageParams,
} from "@anthropic-ai/sdk/resources/beta/sessions/events";
import * as z from "zod";
import { messageRecord } from "../../kernel/loop/transcript.js";
import { textBlocks } from "../../kernel/model/messages.js";
import { element } from "../../platform/text.js";
import type { Message } from "../../protocol/agent.js";

const amount = z.number().nonnegative();
const content = z
  .array(z.object({ type: z.string(), text: z.string().optional() }))
  .nullish()
  .transform((blocks) => (blocks ?? []).map(({ type, text }) => text ?? `[${type}]`));
const is_error = z.unknown().optional();
const stop_reason = z.object({ type: z.string(), event_ids: z.array(z.string()).default([]) });
const envelope = z.object({
  id: z.string().nullish(),
  processed_at: z.iso.datetime({ offset: true }).nullish(),
});

/** What a remote session has used so far. `cents` is what the service counts against its budget. */
export const totalsSchema = z
  .object({
    active_seconds: amount.nullish(),
    list_cost: z.object({ amount: z.string().regex(/^\d+$/) }).nullish(),
    server_tool_use: z.object({ web_search_requests: amount.nullish() }).nullish(),
  })
  .nullish()
  .transform((usage) => ({
    activeSeconds: usage?.active_seconds ?? 0,
    searches: usage?.server_tool_use?.web_search_requests ?? 0,
    cents: Number(usage?.list_cost?.amount ?? 0),
  }));

export type Totals = z.output<typeof totalsSchema>;

/** The schema of an event that has these fields, and that `convert` turns into Skein's event of this type. */
function event<Type extends string, Shape extends z.ZodRawShape = Record<never, never>, Body = object>(
  type: Type,
  shape?: Shape,
  convert?: (fields: z.output<z.ZodObject<Shape>>) => Body,
): z.ZodType<{ type: Type } & Body> {
  return z.object(shape).transform((fields) => ({ type, ...(convert?.(fields as never) as Body) }));
}

const result = event("result", { tool_use_id: z.string(), content, is_error }, (fields) => ({
  callId: fields.tool_use_id,
  text: fields.content.join("\n"),
  isError: fields.is_error === true,
}));
const usage = z.object({
  input_tokens: amount,
  output_tokens: amount,
  cache_read_input_tokens: amount,
  cache_creation_input_tokens: amount,
});
const error = z.object({
  type: z.string(),
  message: z.string(),
  retry_status: z.object({ type: z.string() }),
});

const EVENTS = {
  "user.message": event("message", { content }, (fields) => ({ texts: fields.content })),
  "user.interrupt": event("interrupt"),
  "user.tool_confirmation": event(
    "confirmation",
    { tool_use_id: z.string(), result: z.unknown().optional() },
    (fields) => ({ callId: fields.tool_use_id, allowed: fields.result === "allow" }),
  ),
  // A self-hosted server's worker reports results as a user.
  "user.tool_result": result,
  "agent.tool_result": result,
  "agent.message": event("text", { content }, (fields) => ({ text: fields.content.join("") })),
  "agent.tool_use": event(
    "call",
    {
      name: z.string(),
      input: z.record(z.string(), z.unknown()),
      evaluated_permission: z.string().nullish(),
    },
    ({ name, input, evaluated_permission: permission }) => ({
      name,
      input,
      /** Whether the call waits for a confirmation. Undefined if the service did not say. */
      asks: permission ? !["allow", "deny"].includes(permission) : undefined,
    }),
  ),
  "agent.thread_context_compacted": event("compaction"),
  "span.model_request_start": event("request"),
  "span.model_request_end": event("reply", { model_usage: usage, is_error }, ({ model_usage, is_error }) => ({
    isError: is_error === true,
    usage: {
      inputTokens: model_usage.input_tokens,
      cacheReadTokens: model_usage.cache_read_input_tokens,
      cacheWriteTokens: model_usage.cache_creation_input_tokens,
      outputTokens: model_usage.output_tokens,
    },
  })),
  "session.usage": event("totals", { usage: totalsSchema }, (fields) => fields.usage),
  "session.error": event("error", { error }, ({ error: { type, message, retry_status } }) => ({
    message,
    isRateLimit: type === "model_rate_limited_error" || type === "model_overloaded_error",
    isRetrying: retry_status.type === "retrying",
  })),
  "session.thread_status_idle": event("thread-idle", { stop_reason }, (fields) => ({
    reason: fields.stop_reason.type,
  })),
  "session.status_idle": event(
    "idle",
    { stop_reason, stop_details: z.object({ explanation: z.string().nullish() }).nullish() },
    (fields) => ({
      reason: fields.stop_reason.type,
      waitsFor: fields.stop_reason.event_ids,
      explanation: fields.stop_details?.explanation,
    }),
  ),
  "session.status_running": event("running"),
  "session.status_rescheduled": event("rescheduled"),
  "session.status_terminated": event("terminated"),
  "session.deleted": event("deleted"),
} satisfies Partial<Record<StreamEvent["type"], z.ZodType>>;

/** An event of a remote session. `at` is absent while the service has only queued it. */
export type ServiceEvent = { id: string; at?: string } & z.output<(typeof EVENTS)[keyof typeof EVENTS]>;

/** Returns no event for a type that Skein does not use or does not know. */
export function parseEvent(given: StreamEvent): ServiceEvent[] {
  if (!Object.hasOwn(EVENTS, given.type)) return [];
  const body = EVENTS[given.type as keyof typeof EVENTS].parse(given);
  const { id, processed_at } = envelope.parse(given);
  return [{ ...body, id: id ?? "", at: processed_at ?? undefined }];
}

/** The service takes no id with a message, so each starts with a label by which it is found in the history. */
export const labelFor = (id: string): string => element("skein-id", Buffer.from(id).toString("base64url"));

export function idIn([first = ""]: string[]): string | undefined {
  const label = /^<skein-id>([\w-]+)<\/skein-id>$/.exec(first)?.[1];
  return label && Buffer.from(label, "base64url").toString();
}

export function userMessageOf(message: Message, preface: string[]): EventParams {
  const record = messageRecord(message);
  const blocks = [
    ...textBlocks([labelFor(message.id), ...preface]),
    ...(record.type === "message" ? record.blocks : []),
  ];
  const content = blocks.flatMap((block): MessageParams["content"] => {
    if (block.type === "text") return [{ type: "text", text: block.text }];
    return block.type === "image" && block.source.type === "base64"
      ? [{ type: "image", source: block.source }]
      : [];
  });
  return { type: "user.message", content };
}

/** Without `refusal`, the call is allowed. */
export function confirmationOf({ callId, refusal }: { callId: string; refusal?: string }): EventParams {
  const result = refusal === undefined ? "allow" : "deny";
  return { type: "user.tool_confirmation", tool_use_id: callId, result, deny_message: refusal };
}
