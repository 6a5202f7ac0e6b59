import { promptTokens, type Usage } from "../../protocol/agent.js";
import type { Charge } from "../../protocol/events.js";
import { builtInProvider, locateModel } from "../setup/providers.js";
import type { Price, Settings } from "../setup/settings.js";
import { listPrice, plainId } from "./price-lookup.js";

const WEB_SEARCH_USD = 0.01;
/** Estimates, as the API sets no limit. In one recorded reply the tool used 2,000 tokens and a search up to 9,200. */
const SEARCH_TOKENS = { tool: 3000, results: 12_000 };

export type PriceSettings = Pick<Settings, "models" | "tokensPerDollar" | "provider" | "providers">;

const FREE: Price = { input: 0, output: 0, cacheWrite: 0, cacheRead: 0 };

export function hasPrice(model: string, settings: PriceSettings): boolean {
  return priceOf(model, 0, settings) !== undefined;
}

/** What the `models` setting says of a model. An entry with the provider's name overrides one without. */
export function settingsOf(model: string, settings: PriceSettings): Settings["models"][string] {
  const { provider, id } = locateModel(model, settings);
  const { models } = settings;
  return { ...models[plainId(id)], ...models[id], ...models[`${provider}:${id}`] };
}

/** Dollars per million tokens, for a prompt of this size. */
export function priceOf(model: string, prompt: number, settings: PriceSettings): Price | undefined {
  const { provider, id } = locateModel(model, settings);
  if (settings.providers[provider]?.free) return settings.models[`${provider}:${id}`]?.price ?? FREE;
  const { isLocal, api } = builtInProvider(provider) ?? {};
  // A local server or the editor may serve a model with a listed name, but not at its maker's price.
  return (
    settingsOf(model, settings).price ?? (isLocal || api === "editor" ? undefined : listPrice(id, prompt))
  );
}

export function chargeFor(model: string, usage: Usage, settings: PriceSettings): Charge {
  const { inputTokens, outputTokens, cacheWriteTokens, cacheReadTokens, webSearches = 0 } = usage;
  const searchUsd = webSearches * WEB_SEARCH_USD;
  const price = priceOf(model, promptTokens(usage), settings);
  if (!price) {
    // A cache read costs a tenth or less on nearly every listed model.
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

/** The service reads the prompt again after each search, with all the results so far, and bills every reading. */
function withSearchResults(prompt: number, searches: number): number {
  if (searches === 0) return prompt;
  return (searches + 1) * (prompt + SEARCH_TOKENS.tool + (searches * SEARCH_TOKENS.results) / 2);
}

/** The most that an attempt can cost: its whole prompt at the highest rate, its searches, and the longest reply. */
export function worstCase(
  model: string,
  sentTokens: number,
  maxTokens: number,
  settings: PriceSettings,
  searches = 0,
): Charge {
  const prompt = withSearchResults(sentTokens, searches);
  const price = priceOf(model, prompt, settings);
  const dearest = price && price.input > price.cacheWrite ? "inputTokens" : "cacheWriteTokens";
  const usage = {
    inputTokens: 0,
    cacheWriteTokens: 0,
    cacheReadTokens: 0,
    outputTokens: maxTokens,
    webSearches: searches,
    [dearest]: prompt,
  };
  return chargeFor(model, usage, settings);
}

/** The dollar amount that a charge counts against the cap, including tokens with no known price. */
export function costAgainstCap(
  { costUsd, unpricedTokens }: Charge,
  { tokensPerDollar }: PriceSettings,
): number {
  return costUsd + unpricedTokens / tokensPerDollar;
}
