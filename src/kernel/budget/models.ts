import type { ListedModel, ModelTraits } from "../model/model.js";
import type { Settings } from "../setup/settings.js";
import { listedContextTokens, plainId } from "./price-lookup.js";
import { hasPrice } from "./prices.js";

const LINES = {
  opus: "claude-opus-5-5",
  sonnet: "claude-sonnet-5-5",
  haiku: "claude-haiku-5-5",
  fable: "claude-fable-5-2",
};

/**
 * Maps each model line, such as "opus", to its newest listed model with a known price, so that the cap holds in
 * dollars. It falls back to the newest listed model, and then to the built-in one.
 */
export function resolveAliases(listed: readonly ListedModel[], settings: Settings): Record<string, string> {
  const resolved = Object.entries(LINES).map(([line, builtIn]) => {
    const ofLine = listed.filter((model) => model.line === line);
    return [line, (ofLine.find(({ id }) => hasPrice(id, settings)) ?? ofLine[0])?.id ?? builtIn] as const;
  });
  return { ...Object.fromEntries(resolved), ...settings.aliases };
}

/** A name that is not an alias is treated as a model id. */
export function resolveModel(name: string, aliases: Record<string, string> = LINES): string {
  return Object.entries(aliases).find(([alias]) => alias.toLowerCase() === name.toLowerCase())?.[1] ?? name;
}

export function traitsOf(model: string, listed: readonly ListedModel[], { models }: Settings): ModelTraits {
  const id = plainId(model);
  const own = models[model] ?? models[id];
  const told = listed.find((one) => one.id === model) ?? listed.find((one) => plainId(one.id) === id);
  const known = builtInTraits(id);
  return {
    contextTokens:
      own?.contextTokens ?? told?.contextTokens ?? listedContextTokens(model) ?? known.contextTokens,
    maxTokens: own?.maxTokens ?? told?.maxTokens ?? known.maxTokens,
    thinking: told?.thinking ?? known.thinking,
    efforts: told?.efforts ?? known.efforts,
  };
}

function builtInTraits(id: string): ModelTraits {
  const [, major = 0, minor = 0] = (/^claude-[a-z]+-(\d+)(?:-(\d+))?$/.exec(id) ?? []).map(
    (part) => Number(part) || 0,
  );
  if (major >= 5) {
    return {
      contextTokens: 1_000_000,
      maxTokens: 128_000,
      thinking: true,
      efforts: ["low", "medium", "high", "xhigh", "max"],
    };
  }
  const isAdaptive = major === 4 && minor >= 6;
  return {
    contextTokens: 200_000,
    maxTokens: major === 4 ? 64_000 : 32_000,
    thinking: isAdaptive,
    efforts: isAdaptive ? ["low", "medium", "high"] : [],
  };
}
