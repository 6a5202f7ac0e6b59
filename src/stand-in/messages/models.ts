/** The service's models and prices. This table shares nothing with Skein's, so each checks the other. */
import type { Usage } from "./api-types.js";

export interface Model {
  id: string;
  /** Dollars per million tokens. */
  price: { input: number; output: number; read: number };
  /** Above a prompt of this many tokens, prices are multiplied. */
  longPrompt?: { above: number; input: number; output: number };
  contextWindow: number;
  maxOutput: number;
  shortestCached: number;
  /** Claude caches where the request marks it. OpenAI's newest models also cache at the end, and others everywhere. */
  caches: "at-marks" | "at-breakpoints" | "any-prefix";
  efforts: string[];
  adaptiveThinking: boolean;
  /** The model refuses a forced tool, sampling settings and a prefilled turn. */
  hasFixedSampling: boolean;
}

function model(
  name: string,
  [input, output, read]: [number, number, number],
  traits?: Partial<Model>,
): Model {
  return {
    id: `claude-${name}`,
    price: { input, output, read },
    contextWindow: 1_000_000,
    maxOutput: 128_000,
    shortestCached: 1024,
    caches: "at-marks",
    efforts: ["high", "low", "max", "medium", "xhigh"],
    adaptiveThinking: true,
    hasFixedSampling: false,
    ...traits,
  };
}

const current = { hasFixedSampling: true, shortestCached: 512 };
const beforeXhigh = { efforts: ["high", "low", "max", "medium"] };
const older = { contextWindow: 200_000, maxOutput: 64_000, efforts: [], adaptiveThinking: false };

/** Newest first, as the Models API lists them. */
const MODELS = [
  model("fable-5-2", [8, 40, 0.2], current),
  model("opus-5-5", [4, 20, 0.2], current),
  model("sonnet-5-5", [2, 10, 0.1], current),
  model("haiku-5-5", [0.1, 0.5, 0.01], { ...current, longPrompt: { above: 100_000, input: 5, output: 5 } }),
  model("fable-5-1", [10, 50, 0.25], current),
  model("fable-5", [10, 50, 1], current),
  model("opus-5", [5, 25, 0.5]),
  model("sonnet-5", [2, 10, 0.2]),
  model("opus-4-8", [5, 25, 0.5]),
  model("opus-4-7", [5, 25, 0.5]),
  model("sonnet-4-6", [3, 15, 0.3], beforeXhigh),
  model("opus-4-6", [5, 25, 0.5], beforeXhigh),
  model("opus-4-5", [5, 25, 0.5], older),
  model("haiku-4-5", [1, 5, 0.1], { ...older, shortestCached: 4096 }),
  model("sonnet-4-5", [3, 15, 0.3], { ...older, longPrompt: { above: 200_000, input: 2, output: 1.5 } }),
  model("opus-4-1", [15, 75, 1.5], { ...older, maxOutput: 32_000 }),
  model("sonnet-4", [3, 15, 0.3], older),
  model("opus-4", [15, 75, 1.5], { ...older, maxOutput: 32_000 }),
  model("3-7-sonnet", [3, 15, 0.3], older),
];
const UNLISTED = model("unlisted", [3, 15, 0.3], { caches: "any-prefix" });

const gpt = {
  caches: "any-prefix",
  contextWindow: 400_000,
  efforts: ["minimal", "low", "medium", "high"],
} satisfies Partial<Model>;
const gpt52 = { ...gpt, efforts: ["none", "low", "medium", "high", "xhigh"] };
const gpt54 = { ...gpt52, contextWindow: 1_050_000, longPrompt: { above: 272_000, input: 2, output: 1.5 } };
const gpt6 = {
  ...gpt54,
  caches: "at-breakpoints",
  efforts: [...gpt52.efforts, "max"],
} satisfies Partial<Model>;
const gpt4 = { ...gpt, efforts: [], contextWindow: 1_047_576, maxOutput: 32_768 };
const flash = { caches: "any-prefix", contextWindow: 1_048_576, maxOutput: 65_536 } satisfies Partial<Model>;
const pro = { ...flash, shortestCached: 4096, longPrompt: { above: 200_000, input: 2, output: 1.5 } };
const other = (id: string, price: [number, number, number], traits: Partial<Model>): Model =>
  model(id, price, { id, ...traits });

/** OpenAI's and Google's, each newest first. */
const OTHER_MODELS = [
  other("gpt-6.1-sol", [2, 10, 0.1], gpt6),
  other("gpt-6-astra", [10, 50, 1], gpt6),
  other("gpt-6-sol", [2, 10, 0.2], gpt6),
  other("gpt-6-luna", [0.1, 0.5, 0.01], gpt6),
  other("gpt-5.5", [5, 30, 0.5], gpt54),
  other("gpt-5.4", [2.5, 15, 0.25], gpt54),
  other("gpt-5.4-mini", [0.75, 4.5, 0.075], gpt52),
  other("gpt-5.2", [1.75, 14, 0.175], gpt52),
  other("gpt-5", [1.25, 10, 0.125], gpt),
  other("gpt-5-mini", [0.25, 2, 0.025], gpt),
  other("gpt-4.1", [2, 8, 0.5], gpt4),
  other("gpt-4.1-mini", [0.4, 1.6, 0.1], gpt4),
  other("gpt-4o", [2.5, 10, 1.25], { ...gpt4, contextWindow: 128_000, maxOutput: 16_384 }),
  other("gemini-3.8-flash", [0.75, 3.75, 0.075], flash),
  other("gemini-3.5-flash", [1.5, 9, 0.15], flash),
  other("gemini-3.5-flash-lite", [0.3, 2.5, 0.03], flash),
  other("gemini-3.1-pro-preview", [2, 12, 0.2], pro),
  other("gemini-3-flash-preview", [0.5, 3, 0.05], flash),
  other("gemini-2.5-pro", [1.25, 10, 0.125], pro),
  other("gemini-2.5-flash", [0.3, 2.5, 0.03], flash),
];

export const idsOf = (prefix: string): string[] =>
  OTHER_MODELS.map(({ id }) => id).filter((id) => id.startsWith(prefix));

export const MODEL_IDS = MODELS.map(({ id }) => id);

/**
 * Any id is served, as a gateway would, with its prefix, date and dots. One that is not in the table costs $3 in and
 * $15 out. A regional Bedrock profile costs a tenth more.
 */
export function findModel(id: string, contextWindow?: number): Model {
  const bare = id
    .toLowerCase()
    .replace(/^.*(?=claude-)|([-@]\d{8})?(-v\d(:\d)?)?(\[1m\])?$/g, "")
    .replaceAll(".", "-");
  const undated = id.replace(/^.*\/|-\d{4}-\d\d-\d\d$/g, "");
  const found = MODELS.find((known) => known.id === bare) ??
    OTHER_MODELS.find((known) => known.id === undated) ?? {
      ...UNLISTED,
      ...(/^gpt-(5\.[6-9]|[6-9])/.test(undated) && gpt6),
      id,
    };
  const premium = /^(us|eu|apac)\.anthropic\./.test(id) ? 1.1 : 1;
  const { input, output, read } = found.price;
  const price = { input: input * premium, output: output * premium, read: read * premium };
  return { ...found, price, contextWindow: contextWindow ?? found.contextWindow };
}

export function costOf({ price, longPrompt }: Model, usage: Usage): number {
  const prompt = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
  const tier = longPrompt && prompt > longPrompt.above ? longPrompt : { input: 1, output: 1 };
  const { ephemeral_5m_input_tokens: short, ephemeral_1h_input_tokens: long } = usage.cache_creation;
  const promptCost =
    (usage.input_tokens + short * 1.25 + long * 2) * price.input + usage.cache_read_input_tokens * price.read;
  const perMillion = tier.input * promptCost + tier.output * usage.output_tokens * price.output;
  return perMillion / 1e6 + (usage.server_tool_use?.web_search_requests ?? 0) * 0.01;
}

/** An entry of the Models API. `rank` is its place in the list. */
export function describeModel(model: Model, rank: number): object {
  const [yes, no] = [{ supported: true }, { supported: false }];
  const levels = ["low", "medium", "high", "xhigh", "max"];
  return {
    type: "model",
    id: model.id,
    display_name: model.id,
    line: /haiku|sonnet|opus|fable/.exec(model.id)?.[0] ?? null,
    lifecycle: "active",
    created_at: new Date(Date.UTC(2026, 10, 1 - 30 * rank)).toISOString(),
    deprecated_at: null,
    retires_at: null,
    max_input_tokens: model.contextWindow,
    max_tokens: model.maxOutput,
    capabilities: {
      async_tools: no,
      batch: no,
      citations: yes,
      code_execution: no,
      context_management: no,
      image_input: yes,
      pdf_input: yes,
      structured_outputs: yes,
      server_tools: { supported: true, web_search: yes, code_execution: no },
      effort: {
        supported: model.efforts.length > 0,
        ...Object.fromEntries(levels.map((level) => [level, model.efforts.includes(level) ? yes : no])),
      },
      thinking: {
        supported: true,
        types: {
          adaptive: model.adaptiveThinking ? yes : no,
          between_tools: no,
          disabled: yes,
          enabled: yes,
        },
      },
    },
  };
}
