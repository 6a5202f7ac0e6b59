/**
 * The part of @pydantic/genai-prices that Skein uses. The build runs this file and bundles only its result, because
 * loading the library takes longer than the rest of the start. Nothing is fetched.
 */
import { findProvider, type MatchLogic, type ModelInfo } from "@pydantic/genai-prices";

const MAKERS = [
  "anthropic",
  "openai",
  "google",
  "deepseek",
  "moonshotai",
  "x-ai",
  "mistral",
  "minimax",
  "zhipuai",
];
/** A reseller is recognised from the model id. Resellers come last, so that their long lists are seldom parsed. */
const RESELLERS = ["aws", "openrouter"];
const RATES = ["input_mtok", "output_mtok", "cache_write_mtok", "cache_read_mtok"];

export type ListedPrices = Pick<ModelInfo, "match" | "context_window" | "prices">;

export interface ProviderPrices {
  /** The ids of the models that this provider makes. */
  makes?: MatchLogic;
  models: ListedPrices[];
}

/** Each provider's `ProviderPrices` as JSON text, which costs nothing until it is parsed. */
export const PRICE_LISTS: Record<string, string> = Object.fromEntries(
  [...MAKERS, ...RESELLERS].map((providerId) => {
    const provider = findProvider({ providerId });
    if (!provider) throw new Error(`@pydantic/genai-prices has no provider ${providerId}.`);
    const models = provider.models.map(({ match, context_window, prices }) => ({
      match,
      context_window,
      prices,
    }));
    const isUnusedRate = (key: string): boolean => /_(mtok|kcount)$/.test(key) && !RATES.includes(key);
    const list: ProviderPrices = { makes: provider.model_match, models };
    return [
      providerId,
      JSON.stringify(list, (key, value: unknown) => (isUnusedRate(key) ? undefined : value)),
    ];
  }),
);
