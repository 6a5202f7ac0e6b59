import { promptTokens, type Usage } from "../../protocol/agent.js";
import type { Charge } from "../../protocol/events.js";
import type { Price, Settings } from "../setup/settings.js";
import { listPrice, plainId } from "./catalog.js";

const WEB_SEARCH_USD = 0.01;

export type PriceSettings = Pick<Settings, "models" | "tokensPerDollar">;

export function hasPrice(model: string, settings: PriceSettings): boolean {
  return priceOf(model, 0, settings) !== undefined;
}

function priceOf(model: string, prompt: number, { models }: PriceSettings): Price | undefined {
  return models[model]?.price ?? models[plainId(model)]?.price ?? listPrice(model, prompt);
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
