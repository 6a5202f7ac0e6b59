/** What OpenAI's two protocols have in common. */
import { createHash } from "node:crypto";
import * as z from "zod";
import { textOf, type Attachment } from "../../kernel/model/messages.js";
import type { ModelRequest } from "../../kernel/model/model.js";
import type { Usage } from "../../protocol/agent.js";
import type { ToolOutput } from "../wire/index.js";

export const BREAKPOINT = { prompt_cache_breakpoint: { mode: "explicit" } } as const;

/** From GPT-5.6 on, a cache entry is found only at a breakpoint, and not at any prefix that matches. */
export function needsBreakpoints(model: string): boolean {
  const [, major = 0, minor = 0] = /(?:^|\/)gpt-(\d)(?:\.(\d+))?(?!\d)/.exec(model) ?? [];
  return Number(major) > 5 || (Number(major) === 5 && Number(minor) >= 6);
}

/** Requests with one key go to one cache. An agent shares its key with its forks, and with siblings of its type. */
export function cacheKeyOf({ system, messages: [first] }: ModelRequest): string {
  const opening = textOf(Array.isArray(first?.content) ? first.content.slice(0, 1) : first?.content);
  return createHash("sha256").update(`${system}\0${opening}`).digest("hex").slice(0, 32);
}

export function dataUrlOf({ source }: Attachment): string {
  return `data:${source.media_type};base64,${source.data}`;
}

/** These protocols have no field for a call that failed, so the text says it. */
export function outputText({ text, isError }: ToolOutput): string {
  return isError ? `The call failed.\n${text}` : text || "(no output)";
}

const count = z.number().nonnegative().nullish();
const details = z
  .object({ cached_tokens: count, cache_write_tokens: count, cache_creation_tokens: count })
  .nullish();
const wireUsage = z.object({
  input_tokens: count,
  input_tokens_details: details,
  output_tokens: count,
  prompt_tokens: count,
  prompt_tokens_details: details,
  completion_tokens: count,
  total_tokens: count,
  // DeepSeek's and LiteLLM's own names.
  prompt_cache_hit_tokens: count,
  cache_creation_input_tokens: count,
});

/** Missing or invalid counts become zeros, for which the scheduler charges an estimate. */
export function usageOf(reported: unknown): Usage {
  const usage = wireUsage.safeParse(reported).data;
  // Some gateways add the other protocol's counts, as zeros.
  const prompt = usage?.input_tokens || usage?.prompt_tokens || 0;
  const cache = usage?.input_tokens_details ?? usage?.prompt_tokens_details;
  const read = Math.min(prompt, cache?.cached_tokens ?? usage?.prompt_cache_hit_tokens ?? 0);
  const written =
    cache?.cache_write_tokens ?? cache?.cache_creation_tokens ?? usage?.cache_creation_input_tokens;
  const cacheWriteTokens = Math.min(prompt - read, written ?? 0);
  const output = usage?.output_tokens || usage?.completion_tokens || 0;
  return {
    inputTokens: prompt - read - cacheWriteTokens,
    cacheReadTokens: read,
    cacheWriteTokens,
    // Some services count reasoning only in the total, and bill it as output.
    outputTokens: prompt > 0 ? Math.max(output, (usage?.total_tokens ?? 0) - prompt) : output,
  };
}
