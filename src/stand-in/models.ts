/** The service's own view of its models. It shares nothing with Skein's table, so each checks the other. */
import type { Usage } from "./wire.js";

export interface Model {
  id: string;
  /** Dollars per million tokens. */
  price: { input: number; output: number; read: number };
  contextWindow: number;
  maxOutput: number;
  shortestCached: number;
  efforts: string[];
  adaptiveThinking: boolean;
  /** Refuses a forced tool, sampling settings and a prefilled turn. */
  unsteerable: boolean;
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
    efforts: ["high", "low", "max", "medium", "xhigh"],
    adaptiveThinking: true,
    unsteerable: false,
    ...traits,
  };
}

const current = { unsteerable: true, shortestCached: 512 };
const beforeXhigh = { efforts: ["high", "low", "max", "medium"] };

/** Newest first, as the Models API lists them. */
const MODELS = [
  model("fable-5-2", [8, 40, 0.2], current),
  model("opus-5-5", [4, 20, 0.2], current),
  model("sonnet-5-5", [2, 10, 0.1], current),
  model("haiku-5-5", [0.1, 0.5, 0.01], current),
  model("fable-5-1", [10, 50, 0.25], current),
  model("opus-5", [5, 25, 0.5]),
  model("sonnet-5", [2, 10, 0.2]),
  model("opus-4-8", [5, 25, 0.5]),
  model("opus-4-7", [5, 25, 0.5]),
  model("sonnet-4-6", [3, 15, 0.3], beforeXhigh),
  model("opus-4-6", [5, 25, 0.5], beforeXhigh),
  model("haiku-4-5", [1, 5, 0.1], {
    contextWindow: 200_000,
    maxOutput: 64_000,
    shortestCached: 4096,
    efforts: [],
    adaptiveThinking: false,
  }),
];
const UNLISTED = model("unlisted", [3, 15, 0.3]);

export const MODEL_IDS = MODELS.map(({ id }) => id);

/** Any id is served, as a gateway would. One that is not in the table costs $3 in and $15 out. */
export function findModel(id: string, contextWindow?: number): Model {
  const undated = id.replace(/-\d{8}$/, "");
  const found = MODELS.find((known) => known.id === undated) ?? { ...UNLISTED, id };
  return contextWindow ? { ...found, contextWindow } : found;
}

export function costOf({ id, price }: Model, usage: Usage): number {
  const prompt = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
  const tier = id === "claude-haiku-5-5" && prompt > 100_000 ? 5 : 1;
  const { ephemeral_5m_input_tokens: short, ephemeral_1h_input_tokens: long } = usage.cache_creation;
  const perMillion =
    (usage.input_tokens + short * 1.25 + long * 2) * price.input +
    usage.cache_read_input_tokens * price.read +
    usage.output_tokens * price.output;
  return (tier * perMillion) / 1e6 + (usage.server_tool_use?.web_search_requests ?? 0) * 0.01;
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
