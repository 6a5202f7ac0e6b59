import type { MatchLogic, ModelPrice } from "@pydantic/genai-prices";
import type { Price } from "../setup/settings.js";
import { PRICE_LISTS, type ListedPrices, type ProviderPrices } from "./price-list.js";

/** Models with a published price that the library does not have yet. The library's entry wins once it has one. */
const NEWER: ListedPrices[] = [
  {
    match: { equals: "claude-fable-5-2" },
    context_window: 1_000_000,
    prices: { input_mtok: 8, output_mtok: 40, cache_write_mtok: 10, cache_read_mtok: 0.2 },
  },
];
/** Bedrock's surcharge outside its global profile. It applies when the library has no Bedrock price for a model. */
const REGIONAL_FACTOR = 1.1;

interface Found {
  /** The model maker's entry, and then the entry of the reseller that the id names. */
  entries: ListedPrices[];
  factor: number;
}

const parsed = new Map<string, ProviderPrices>();
const found = new Map<string, Found>();

/** Anthropic's id for a Claude model, without a date or a provider's prefix, suffix and spelling. Others are unchanged. */
export function plainId(model: string): string {
  const id = model.toLowerCase().replaceAll(".", "-");
  const lineFirst = /claude-([a-z]+)((?:-\d{1,2}(?![\da-z]))+)/.exec(id);
  const versionFirst = /claude((?:-\d)+)-([a-z]+)/.exec(id);
  const [line, version] = lineFirst ? [lineFirst[1], lineFirst[2]] : [versionFirst?.[2], versionFirst?.[1]];
  if (!line || !version) return model;
  const short = version.replace(/-0$/, "");
  return /^-3\b/.test(short) ? `claude${short}-${line}` : `claude-${line}${short}`;
}

/** Dollars per million tokens for a prompt of this size. Where the maker and a reseller differ, the higher rate. */
export function listPrice(model: string, promptTokens: number): Price | undefined {
  const { entries, factor } = lookUp(model);
  const prices = entries.flatMap(pricesInForce);
  const rate = (name: string): number =>
    factor * Math.max(0, ...prices.map((price) => tierOf(price[name] ?? price.input_mtok, promptTokens)));
  // An entry with no output price is probably a different model with the same name, so the model counts as unpriced.
  if (!prices.some(({ output_mtok }) => output_mtok)) return undefined;
  return {
    input: rate("input_mtok"),
    output: rate("output_mtok"),
    cacheWrite: rate("cache_write_mtok"),
    cacheRead: rate("cache_read_mtok"),
  };
}

export function listedContextTokens(model: string): number | undefined {
  return lookUp(model).entries.find(({ context_window }) => context_window)?.context_window;
}

function lookUp(model: string): Found {
  const known = found.get(model);
  if (known) return known;
  const id = model.toLowerCase();
  const name = id.replace(/^.*\//, "");
  const isBedrock = name.includes("anthropic.claude");
  const sold = isBedrock ? entryIn("aws", name) : id === name ? undefined : entryIn("openrouter", id);
  const made = makersEntry(plainId(name)) ?? makersEntry(name);
  const factor = isBedrock && !sold && !name.startsWith("global.") ? REGIONAL_FACTOR : 1;
  const result = { entries: [made, sold].filter((entry) => entry !== undefined), factor };
  found.set(model, result);
  return result;
}

function makersEntry(id: string): ListedPrices | undefined {
  const maker = Object.keys(PRICE_LISTS).find((provider) => {
    const { makes } = listOf(provider);
    return makes && matches(makes, id);
  });
  return (maker ? entryIn(maker, id) : undefined) ?? NEWER.find(({ match }) => matches(match, id));
}

function entryIn(provider: string, id: string): ListedPrices | undefined {
  return listOf(provider).models.find(({ match }) => matches(match, id));
}

function listOf(provider: string): ProviderPrices {
  const list = parsed.get(provider) ?? (JSON.parse(PRICE_LISTS[provider] ?? "") as ProviderPrices);
  parsed.set(provider, list);
  return list;
}

function matches(logic: MatchLogic, id: string): boolean {
  if ("or" in logic) return logic.or.some((one) => matches(one, id));
  if ("and" in logic) return logic.and.every((one) => matches(one, id));
  if ("equals" in logic) return id === logic.equals.toLowerCase();
  if ("starts_with" in logic) return id.startsWith(logic.starts_with.toLowerCase());
  if ("ends_with" in logic) return id.endsWith(logic.ends_with.toLowerCase());
  if ("contains" in logic) return id.includes(logic.contains.toLowerCase());
  return new RegExp(logic.regex).test(id);
}

/** The newest price whose start date has passed, plus every time-of-day price, since a request can end at any time. */
function pricesInForce({ prices }: ListedPrices): ModelPrice[] {
  if (!Array.isArray(prices)) return [prices];
  const latest = prices.findLastIndex(
    ({ constraint }) =>
      !constraint || (constraint.type === "start_date" && Date.parse(constraint.start_date) <= Date.now()),
  );
  return prices
    .filter(
      ({ constraint }, index) => index === latest || (index > latest && constraint?.type === "time_of_date"),
    )
    .map((conditional) => conditional.prices);
}

/** The size of the prompt picks one tier for all of a request's tokens. */
function tierOf(rate: ModelPrice[string], promptTokens: number): number {
  if (typeof rate !== "object") return rate ?? 0;
  return Math.max(
    rate.base,
    ...rate.tiers.filter(({ start }) => promptTokens > start).map(({ price }) => price),
  );
}
