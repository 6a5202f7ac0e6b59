import { promptTokens, type Usage } from "../../protocol/agent.js";
import type { Charge } from "../../protocol/events.js";
import type { Price, Settings } from "../setup/settings.js";

export const PRICES_AS_OF = "2026-12";

const per = (input: number, output: number, cacheWrite: number, cacheRead: number): Price => ({
  input,
  output,
  cacheWrite,
  cacheRead,
});

/** Dollars per million tokens. A cache write is the five-minute kind, the only one that Skein asks for. */
const PRICES: Record<string, Price> = {
  "claude-opus-5-5": per(4, 20, 5, 0.2),
  "claude-sonnet-5-5": per(2, 10, 2.5, 0.1),
  "claude-haiku-5-5": per(0.1, 0.5, 0.125, 0.01),
  "claude-fable-5-2": per(8, 40, 10, 0.2),
  "claude-fable-5-1": per(10, 50, 12.5, 0.25),
  "claude-opus-5": per(5, 25, 6.25, 0.5),
  "claude-opus-4-8": per(5, 25, 6.25, 0.5),
  "claude-opus-4-7": per(5, 25, 6.25, 0.5),
  "claude-opus-4-6": per(5, 25, 6.25, 0.5),
  "claude-sonnet-5": per(2, 10, 2.5, 0.2),
  "claude-sonnet-4-6": per(3, 15, 3.75, 0.3),
  "claude-haiku-4-5": per(1, 5, 1.25, 0.1),
};
const LONG_PROMPT = { model: "claude-haiku-5-5", aboveTokens: 100_000, factor: 5 };
const WEB_SEARCH_USD = 0.01;

export type PriceSettings = Pick<Settings, "models" | "tokensPerDollar">;

/** A model's id without its date, or a provider's prefix and suffix. */
export function plainId(model: string): string {
  return /claude-[a-z]+(-\d{1,2}(?!\d))+/.exec(model)?.[0] ?? model;
}

export function hasPrice(model: string, settings: PriceSettings): boolean {
  return priceOf(model, 0, settings) !== undefined;
}

function priceOf(model: string, prompt: number, { models }: PriceSettings): Price | undefined {
  const id = plainId(model);
  const own = models[model]?.price ?? models[id]?.price;
  const listed = Object.hasOwn(PRICES, id) ? PRICES[id] : undefined;
  if (own || !listed) return own;
  const factor = id === LONG_PROMPT.model && prompt > LONG_PROMPT.aboveTokens ? LONG_PROMPT.factor : 1;
  return per(
    listed.input * factor,
    listed.output * factor,
    listed.cacheWrite * factor,
    listed.cacheRead * factor,
  );
}

export function chargeFor(model: string, usage: Usage, settings: PriceSettings): Charge {
  const { inputTokens, outputTokens, cacheWriteTokens, cacheReadTokens, webSearches = 0 } = usage;
  const searchUsd = webSearches * WEB_SEARCH_USD;
  const price = priceOf(model, promptTokens(usage), settings);
  if (!price) {
    // No listed model charges more than a tenth for a cache read.
    const unpricedTokens = inputTokens + outputTokens + cacheWriteTokens + Math.ceil(cacheReadTokens / 10);
    return { costUsd: searchUsd, unpricedTokens };
  }
  const millionths =
    inputTokens * price.input +
    outputTokens * price.output +
    cacheWriteTokens * price.cacheWrite +
    cacheReadTokens * price.cacheRead;
  return { costUsd: millionths / 1e6 + searchUsd, unpricedTokens: 0 };
}

/** The most that an attempt can cost: all of its prompt at the dearest rate, and the longest reply. */
export function worstCase(model: string, prompt: number, maxTokens: number, settings: PriceSettings): Charge {
  const price = priceOf(model, prompt, settings);
  const dearest = price && price.input > price.cacheWrite ? "inputTokens" : "cacheWriteTokens";
  const usage = {
    inputTokens: 0,
    cacheWriteTokens: 0,
    cacheReadTokens: 0,
    outputTokens: maxTokens,
    [dearest]: prompt,
  };
  return chargeFor(model, usage, settings);
}

/** What a charge counts for against the cap, in dollars. */
export function weigh({ costUsd, unpricedTokens }: Charge, { tokensPerDollar }: PriceSettings): number {
  return costUsd + unpricedTokens / tokensPerDollar;
}
