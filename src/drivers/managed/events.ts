/** The service's events, checked, and put in Skein's words. */
import type { BetaManagedAgentsStreamSessionEvents as ServiceEvent } from "@anthropic-ai/sdk/resources/beta/sessions/events";
import * as z from "zod";
import type { Happening, Totals } from "./service.js";

const amount = z.number().nonnegative();
const content = z
  .array(z.object({ type: z.string(), text: z.string().optional() }))
  .nullish()
  .transform((blocks) => (blocks ?? []).map(({ type, text }) => text ?? `[${type}]`));
const envelope = z.object({
  id: z.string().nullish(),
  processed_at: z.iso.datetime({ offset: true }).nullish(),
});
const usage = z.object({
  input_tokens: amount,
  output_tokens: amount,
  cache_read_input_tokens: amount,
  cache_creation_input_tokens: amount,
});
const totals = z.object({
  active_seconds: amount.nullish(),
  list_cost: z.object({ amount: z.string().regex(/^\d+$/) }).nullish(),
  server_tool_use: z.object({ web_search_requests: amount.nullish() }).nullish(),
});
const stopReason = z.object({ type: z.string(), event_ids: z.array(z.string()).default([]) });
const fault = z.object({
  type: z.string(),
  message: z.string(),
  retry_status: z.object({ type: z.string() }),
});

export function totalsOf(given: unknown): Totals {
  const { active_seconds, list_cost, server_tool_use } = totals.parse(given ?? {});
  return {
    activeSeconds: active_seconds ?? 0,
    searches: server_tool_use?.web_search_requests ?? 0,
    cents: Number(list_cost?.amount ?? 0),
  };
}

/** None for an event that Skein has no use for, or does not know. */
export function happeningsOf(event: ServiceEvent): Happening[] {
  const body = bodyOf(event);
  if (!body) return [];
  const { id, processed_at } = envelope.parse(event);
  return [{ ...body, id: id ?? "", at: processed_at ?? undefined }];
}

type Body<Each = Happening> = Each extends Happening ? Omit<Each, "id" | "at"> : never;

function bodyOf(event: ServiceEvent): Body | undefined {
  switch (event.type) {
    case "user.message":
      return { type: "message", texts: content.parse(event.content) };
    case "user.interrupt":
      return { type: "interrupt" };
    case "user.tool_confirmation":
      return {
        type: "confirmation",
        callId: z.string().parse(event.tool_use_id),
        allowed: event.result === "allow",
      };
    case "agent.message":
      return { type: "text", text: content.parse(event.content).join("") };
    case "agent.tool_use": {
      const { name, input } = z
        .object({ name: z.string(), input: z.record(z.string(), z.unknown()) })
        .parse(event);
      const permission = z.string().nullish().parse(event.evaluated_permission);
      return {
        type: "call",
        name,
        input,
        asks: permission ? !["allow", "deny"].includes(permission) : undefined,
      };
    }
    // The first is from a self-hosted server's worker.
    case "user.tool_result":
    case "agent.tool_result": {
      const text = content.parse(event.content).join("\n");
      return {
        type: "result",
        callId: z.string().parse(event.tool_use_id),
        text,
        isError: event.is_error === true,
      };
    }
    case "agent.thread_context_compacted":
      return { type: "compaction" };
    case "span.model_request_start":
      return { type: "request" };
    case "span.model_request_end": {
      const used = usage.parse(event.model_usage);
      return {
        type: "reply",
        isError: event.is_error === true,
        usage: {
          inputTokens: used.input_tokens,
          cacheReadTokens: used.cache_read_input_tokens,
          cacheWriteTokens: used.cache_creation_input_tokens,
          outputTokens: used.output_tokens,
        },
      };
    }
    case "session.usage":
      return { type: "totals", ...totalsOf(event.usage) };
    case "session.error": {
      const { type, message, retry_status } = fault.parse(event.error);
      const isRateLimit = type === "model_rate_limited_error" || type === "model_overloaded_error";
      return { type: "error", message, isRateLimit, isRetrying: retry_status.type === "retrying" };
    }
    case "session.thread_status_idle":
      return stopReason.parse(event.stop_reason).type === "end_turn" ? { type: "turn-ended" } : undefined;
    case "session.status_idle": {
      const { type, event_ids } = stopReason.parse(event.stop_reason);
      const explanation = z.string().nullish().parse(event.stop_details?.explanation) ?? undefined;
      return { type: "idle", reason: type, waitsFor: event_ids, explanation };
    }
    case "session.status_running":
      return { type: "running" };
    case "session.status_rescheduled":
      return { type: "rescheduled" };
    case "session.status_terminated":
      return { type: "terminated" };
    case "session.deleted":
      return { type: "deleted" };
    default:
      return undefined;
  }
}
