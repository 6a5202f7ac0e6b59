/** What each alias stands for at a provider, and what each model can do. */
import type { ListedModel, ModelTraits } from "../model/model.js";
import {
  apiOf,
  builtInProvider,
  isClaudeProvider,
  LINES,
  locateModel,
  storedName,
} from "../setup/providers.js";
import type { Effort, Settings } from "../setup/settings.js";
import { listedContextTokens, plainId } from "./price-lookup.js";
import { hasPrice, settingsOf } from "./prices.js";

const CLAUDE_LINES: Record<string, string> = {
  opus: "claude-opus-5-5",
  sonnet: "claude-sonnet-5-5",
  haiku: "claude-haiku-5-5",
  fable: "claude-fable-5-2",
};
const THREE_EFFORTS: Effort[] = ["low", "medium", "high"];

/**
 * Maps each model line, such as "opus", to one of the provider's ids. For Claude that is the newest listed model with
 * a known price, so that the cap holds in dollars; then the newest listed one; and then the built-in one. A line that
 * the provider has no model for is left out.
 */
export function linesAt(
  provider: string,
  listed: readonly ListedModel[],
  settings: Settings,
): Record<string, string> {
  const { lines } = builtInProvider(provider) ?? {};
  const isOffered = (id: string): boolean => listed.length === 0 || listed.some((model) => model.id === id);
  const idOf = (line: (typeof LINES)[number]): string | undefined => {
    if (lines) return [...lines[line === "fable" ? "opus" : line], ...lines.sonnet].find(isOffered);
    const ofLine = listed.filter((model) => model.line === line);
    const best = ofLine.find(({ id }) => hasPrice(storedName(provider, id, settings), settings)) ?? ofLine[0];
    return best?.id ?? (isClaudeProvider(provider) ? CLAUDE_LINES[line] : undefined);
  };
  return Object.fromEntries(LINES.flatMap((line) => (idOf(line) ? [[line, idOf(line)]] : []))) as Record<
    string,
    string
  >;
}

/** Looks a name up among aliases, in any letter case. */
export function findAlias(name: string, aliases: Record<string, string> = {}): string | undefined {
  return Object.entries(aliases).findLast(([alias]) => alias.toLowerCase() === name.toLowerCase())?.[1];
}

/** The entry of a provider's list for one of its ids. */
export function findListed(id: string, listed: readonly ListedModel[]): ListedModel | undefined {
  return listed.find((one) => one.id === id) ?? listed.find((one) => plainId(one.id) === plainId(id));
}

/**
 * The user's settings come first, then the size that the endpoint named in a refusal, then its list of models, and
 * then what Skein knows.
 */
export function traitsOf(
  model: string,
  listed: readonly ListedModel[],
  settings: Settings,
  learnedContext?: number,
): ModelTraits {
  const { provider, id } = locateModel(model, settings);
  const api = apiOf(provider, settings);
  const own = settingsOf(model, settings);
  const told = findListed(id, listed);
  // A gateway that serves another maker's model as the Messages API need not translate its reasoning options.
  const known = (api === "anthropic" ? undefined : otherMakersTraits(id)) ?? claudeTraits(plainId(id));
  const thinking = own.thinking ?? told?.thinking ?? known.thinking;
  const hasSearch = provider === "vertex" || provider === "foundry" || /claude/i.test(id);
  const { isLocal, lines } = builtInProvider(provider) ?? {};
  return {
    contextTokens:
      own.contextTokens ??
      learnedContext ??
      told?.contextTokens ??
      (isLocal ? undefined : listedContextTokens(id)) ??
      known.contextTokens,
    maxTokens: own.maxTokens ?? told?.maxTokens ?? known.maxTokens,
    thinking,
    efforts: told?.efforts ?? (own.thinking && known.efforts.length === 0 ? THREE_EFFORTS : known.efforts),
    images: own.images ?? told?.images ?? true,
    webSearch:
      api === "anthropic" &&
      (settings.providers[provider]?.webSearch ?? (hasSearch && provider !== "bedrock")),
    reportsCache: api !== "editor" && (api !== "openai-chat" || lines !== undefined),
  };
}

type KnownTraits = Pick<ModelTraits, "contextTokens" | "maxTokens" | "thinking" | "efforts">;

function otherMakersTraits(id: string): KnownTraits | undefined {
  const name = id.toLowerCase().replace(/^.*\//, "");
  const versionOf = (pattern: RegExp): number => Number(pattern.exec(name)?.[1] ?? 0);
  const gpt = versionOf(/^gpt-(\d+(?:\.\d+)?)/);
  if (versionOf(/^gemini-(\d+(?:\.\d+)?)/) >= 2.5)
    return { contextTokens: 1_048_576, maxTokens: 65_536, thinking: true, efforts: THREE_EFFORTS };
  if (/^o[134]/.test(name))
    return { contextTokens: 200_000, maxTokens: 100_000, thinking: true, efforts: THREE_EFFORTS };
  if (gpt >= 5 && !name.includes("chat")) {
    const efforts: Effort[] = gpt >= 5.2 ? [...THREE_EFFORTS, "xhigh"] : THREE_EFFORTS;
    return { contextTokens: 400_000, maxTokens: 128_000, thinking: true, efforts };
  }
  if (gpt === 0) return undefined;
  return { contextTokens: 128_000, maxTokens: gpt === 4.1 ? 32_768 : 16_384, thinking: false, efforts: [] };
}

/** An id that is not Claude's gets the values of an old Claude model. */
function claudeTraits(id: string): KnownTraits {
  const [, major = 0, minor = 0] = (/^claude-[a-z]+-(\d+)(?:-(\d+))?$/.exec(id) ?? []).map(
    (part) => Number(part) || 0,
  );
  if (major >= 5) {
    return {
      contextTokens: 1_000_000,
      maxTokens: 128_000,
      thinking: true,
      efforts: [...THREE_EFFORTS, "xhigh", "max"],
    };
  }
  const isAdaptive = major === 4 && minor >= 6;
  return {
    contextTokens: 200_000,
    maxTokens: major === 4 ? 64_000 : 32_000,
    thinking: isAdaptive,
    efforts: isAdaptive ? THREE_EFFORTS : [],
  };
}
