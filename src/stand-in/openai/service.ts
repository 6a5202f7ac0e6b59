/** What OpenAI's two protocols share: keys, errors, rate limits, the list of models, and the rules for tools. */
import * as z from "zod";
import type { Block, Tool } from "../messages/api-types.js";
import { Refusal } from "../messages/http.js";
import { idsOf, type Model } from "../messages/models.js";
import { attachment, checked, type Protocol } from "../messages/protocol.js";

export const any = z.unknown().optional();
export const breakpoint = z.strictObject({ mode: z.literal("explicit") }).optional();
export const functionName = z
  .string()
  .max(64)
  .regex(/^[a-zA-Z0-9_-]+$/, "string does not match pattern '^[a-zA-Z0-9_-]+$'");
export const functionFields = {
  name: functionName,
  description: z.string().nullish(),
  parameters: z.record(z.string(), z.unknown()).nullish(),
  strict: z.boolean().nullish(),
};

/** The parameters that both protocols have, and that the stand-in does not look into. */
export const sharedParameters = {
  model: z.string().min(1),
  stream: z.boolean().nullish(),
  store: z.boolean().nullish(),
  prompt_cache_key: z.string().max(64).nullish(),
  metadata: any,
  moderation: any,
  parallel_tool_calls: any,
  prompt_cache_options: any,
  prompt_cache_retention: any,
  safety_identifier: any,
  service_tier: any,
  temperature: any,
  tool_choice: any,
  top_logprobs: any,
  top_p: any,
  user: any,
};

export function parse<T>(schema: z.ZodType<T>, value: unknown): T {
  return checked(schema, value, {
    unknown: (path) => new Refusal(`Unknown parameter: '${path}'.`, 400, "unknown_parameter"),
    invalid: (path, why) => new Refusal(`Invalid '${path}': ${why}.`, 400, "invalid_value"),
  });
}

export function unsupported(parameter: string, advice = ""): Refusal {
  const message = `Unsupported parameter: '${parameter}' is not supported with this model.${advice}`;
  return new Refusal(message, 400, "unsupported_parameter");
}

export function checkEffort(parameter: string, effort: string | null | undefined, { efforts }: Model): void {
  if (!effort || efforts.includes(effort)) return;
  if (efforts.length === 0) throw unsupported(parameter);
  const known = efforts.map((level) => `'${level}'`).join(", ");
  const message = `Unsupported value: '${parameter}' does not support '${effort}' with this model. Supported values are: ${known}.`;
  throw new Refusal(message, 400, "unsupported_value");
}

function hasBareArray(schema: unknown): boolean {
  if (typeof schema !== "object" || schema === null) return false;
  return (
    ("type" in schema && schema.type === "array" && !("items" in schema)) ||
    Object.values(schema).some(hasBareArray)
  );
}

export function toolOf({ name, description, parameters }: z.infer<z.ZodObject<typeof functionFields>>): Tool {
  const refuse = (why: string): never => {
    throw new Refusal(`Invalid schema for function '${name}': ${why}.`, 400, "invalid_function_parameters");
  };
  if (parameters && ["oneOf", "anyOf", "allOf"].some((key) => key in parameters))
    refuse("schema must not have 'oneOf'/'anyOf'/'allOf' at the top level");
  if (parameters?.type === "object" && !parameters.properties) refuse("object schema missing properties");
  if (hasBareArray(parameters)) refuse("array schema missing items");
  return { name, description: description ?? undefined, input_schema: parameters ?? undefined };
}

export function attachmentAt(url: string | null | undefined): Block {
  const [, mediaType, data] = /^data:([\w/+.-]+);base64,(.+)$/s.exec(url ?? "") ?? [];
  if (mediaType && data) return attachment(mediaType, data);
  if (url && !/^https?:/.test(url)) throw new Refusal("Invalid image or file: expected a base64 data URL.");
  return { type: "image", source: { type: "url", url } };
}

/** A breakpoint, in the form in which the stand-in's caches look for it. */
export function markOf(
  part: { prompt_cache_breakpoint?: unknown; cache_control?: unknown },
  model: Model,
): Partial<Block> {
  if (part.prompt_cache_breakpoint && model.caches !== "at-breakpoints")
    throw unsupported("prompt_cache_breakpoint");
  return part.prompt_cache_breakpoint || part.cache_control ? { cache_control: { type: "ephemeral" } } : {};
}

export function callOf(id: string, name: string, json: string): Block {
  try {
    return { type: "tool_use", id, name, input: JSON.parse(json) as unknown };
  } catch {
    throw new Refusal(`The arguments of the call ${id} are not valid JSON.`);
  }
}

/** These protocols have no field for a failed call. A script's `isError` says that the output starts with this line. */
const FAILED = "The call failed.\n";

export function resultOf(id: string, [first, ...rest]: Block[]): Block {
  const isError = first?.text?.startsWith(FAILED) === true;
  const content = first
    ? [isError ? { ...first, text: first.text?.slice(FAILED.length) } : first, ...rest]
    : [];
  return { type: "tool_result", tool_use_id: id, content, ...(isError && { is_error: true }) };
}

/** The id of a call in a reply: the script's own, or else one in this service's style. */
export const callIdOf = ({ id = "" }: Block): string => id.replace(/^toolu_/, "call_");

const TYPES: Record<number, string> = { 429: "requests", 500: "server_error", 503: "server_error" };
const CODES: Record<number, string> = { 401: "invalid_api_key", 429: "rate_limit_exceeded" };
export const OVERLOADED = "Our servers are currently overloaded. Please try again later.";

export const service: Omit<Protocol, "name" | "accept" | "errorFrame"> = {
  checkHeaders({ authorization }, apiKey) {
    // With no key set, the stand-in is like a local server, which asks for none.
    if (apiKey === undefined || authorization === `Bearer ${apiKey}`) return;
    throw new Refusal(authorization ? "Incorrect API key provided." : "You didn't provide an API key.", 401);
  },
  error({ status: scripted, message, code }) {
    const status = scripted === 529 ? 503 : scripted;
    const quota = code?.includes("spend_limit") ? "insufficient_quota" : undefined;
    const error = {
      message: message ?? (status === 503 ? OVERLOADED : `The request failed with ${status}.`),
      type: quota ?? TYPES[status] ?? "invalid_request_error",
      param: null,
      code: quota ?? code ?? CODES[status] ?? null,
    };
    return { status, body: { error } };
  },
  headers: (scripted) =>
    Object.fromEntries(
      Object.entries(scripted).map(([name, value]) => {
        const [, limit, field] = /^anthropic-ratelimit-.*(requests|tokens)-(\w+)$/.exec(name) ?? [];
        if (!limit) return [name, value];
        const seconds = Math.max(0, Date.parse(value) - Date.now()) / 1000;
        return [`x-ratelimit-${field}-${limit}`, field === "reset" ? `${seconds}s` : value];
      }),
    ),
  modelIds: idsOf("gpt-"),
  get(path, ids) {
    const data = ids.map((id, rank) => ({
      id,
      object: "model",
      created: 1_790_000_000 - rank,
      owned_by: "system",
    }));
    return path === "/v1/models" ? { object: "list", data } : undefined;
  },
};
