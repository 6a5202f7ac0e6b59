/** What the service accepts. Each schema is held to the SDK's type, and rejects any field that it does not name. */
import type { AgentCreateParams } from "@anthropic-ai/sdk/resources/beta/agents/agents";
import type { EnvironmentCreateParams } from "@anthropic-ai/sdk/resources/beta/environments/environments";
import type { EventSendParams } from "@anthropic-ai/sdk/resources/beta/sessions/events";
import type {
  SessionCreateParams,
  SessionUpdateParams,
} from "@anthropic-ai/sdk/resources/beta/sessions/sessions";
import * as z from "zod";
import { Refusal } from "../messages/http.js";

const TOOLS = ["bash", "edit", "read", "write", "glob", "grep", "web_fetch", "web_search"] as const;

const text = z.string().refine((value) => value.isWellFormed(), "holds a lone surrogate");
const metadata = z
  .record(z.string().max(64), z.string().max(512))
  .refine((pairs) => Object.keys(pairs).length <= 16, "has more than 16 pairs");
const policy = z.union([
  z.strictObject({ type: z.literal("always_allow") }),
  z.strictObject({ type: z.literal("always_ask") }),
]);
const config = { enabled: z.boolean().optional(), permission_policy: policy.optional() };
const toolset = z.strictObject({
  type: z.literal("agent_toolset_20260401"),
  default_config: z.strictObject(config).optional(),
  configs: z.array(z.strictObject({ name: z.enum(TOOLS), ...config })).optional(),
});
const budget = z.strictObject({
  type: z.literal("limit"),
  max_list_cost: z.strictObject({ amount: z.string().regex(/^[1-9]\d*$/), currency: z.literal("USD") }),
});

export type Toolset = z.infer<typeof toolset>;

export const environmentShape = z.strictObject({
  name: text.min(1),
  description: text.optional(),
  config: z.strictObject({
    type: z.literal("cloud"),
    networking: z.discriminatedUnion("type", [
      z.strictObject({ type: z.literal("unrestricted") }),
      z.strictObject({
        type: z.literal("limited"),
        allow_mcp_servers: z.boolean().default(false),
        allow_package_managers: z.boolean().default(false),
        allowed_hosts: z.array(z.string().regex(/^(\*\.)?[\w.-]+$/)).default([]),
      }),
    ]),
  }),
}) satisfies z.ZodType<EnvironmentCreateParams>;

export const agentShape = z.strictObject({
  name: text.min(1).max(256),
  model: z.union([
    z.string(),
    z.strictObject({ id: z.string(), effort: z.enum(["low", "medium", "high", "xhigh", "max"]) }),
  ]),
  system: text.max(100_000).optional(),
  metadata: metadata.optional(),
  tools: z.array(toolset).max(1).default([]),
}) satisfies z.ZodType<AgentCreateParams>;

export const sessionShape = z.strictObject({
  agent: z.union([
    z.string(),
    z.strictObject({ type: z.literal("agent"), id: z.string(), version: z.int().min(1).optional() }),
  ]),
  environment_id: z.string(),
  title: text.optional(),
  budget: budget.optional(),
  metadata: metadata.default({}),
  resources: z
    .array(
      z.strictObject({
        type: z.literal("file"),
        file_id: z.string(),
        mount_path: z
          .string()
          .regex(/^\/[\w.-]+$/)
          .optional(),
      }),
    )
    .max(500)
    .default([]),
}) satisfies z.ZodType<SessionCreateParams>;

export const updateShape = z.strictObject({
  agent: z.strictObject({ tools: z.array(toolset).max(1) }).optional(),
  budget: budget.optional(),
}) satisfies z.ZodType<SessionUpdateParams>;

const block = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("text"), text: text.regex(/\S/) }),
  z.strictObject({
    type: z.literal("image"),
    source: z.strictObject({ type: z.literal("base64"), media_type: z.string(), data: z.string() }),
  }),
]);
const event = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("user.message"), content: z.array(block).min(1) }),
  z.strictObject({ type: z.literal("user.interrupt") }),
  z
    .strictObject({
      type: z.literal("user.tool_confirmation"),
      tool_use_id: z.string(),
      result: z.enum(["allow", "deny"]),
      deny_message: text.optional(),
    })
    .refine(
      ({ result, deny_message }) => result === "deny" || deny_message === undefined,
      "deny_message needs a denial",
    ),
]);

export type SentEvent = z.infer<typeof event>;

export const eventsShape = z.strictObject({
  events: z.array(event).min(1),
}) satisfies z.ZodType<EventSendParams>;

export function parse<T>(shape: z.ZodType<T>, body: Buffer): T {
  const parsed = shape.safeParse(JSON.parse(body.toString()));
  if (parsed.success) return parsed.data;
  throw new Refusal(z.prettifyError(parsed.error));
}

/** A refusal that even a correct client can get, because the state changed before it could know. */
export class StateConflict extends Refusal {}
