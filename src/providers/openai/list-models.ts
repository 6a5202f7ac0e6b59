import * as z from "zod";
import type { Credentials, ListedModel } from "../../kernel/model/model.js";
import { getJson, keyOf, type WireEndpoint } from "../wire/index.js";

const size = z.number().positive().optional().catch(undefined);
const words = z.array(z.string()).optional().catch(undefined);
/** Dollars per token. OpenRouter gives them as text, and -1 for a price that varies. */
const rate = z
  .union([z.string(), z.number()])
  .transform(Number)
  .pipe(z.number().nonnegative())
  .optional()
  .catch(undefined);

/** OpenAI gives only the first three. The rest are OpenRouter's, vLLM's and other servers' own. */
const entry = z.object({
  id: z.string(),
  created: size,
  owned_by: z.string().optional().catch(undefined),
  context_length: size,
  context_window: size,
  max_model_len: size,
  top_provider: z.object({ max_completion_tokens: size }).optional().catch(undefined),
  architecture: z.object({ input_modalities: words }).optional().catch(undefined),
  supported_parameters: words,
  pricing: z
    .object({ prompt: rate, completion: rate, input_cache_read: rate, input_cache_write: rate })
    .optional()
    .catch(undefined),
});
type Entry = z.infer<typeof entry>;

function priceOf(pricing: Entry["pricing"]): ListedModel["price"] {
  const { prompt, completion, input_cache_read, input_cache_write } = pricing ?? {};
  if (prompt === undefined || completion === undefined) return undefined;
  const perMillion = (dollars: number): number => Number((dollars * 1e6).toPrecision(10));
  return {
    input: perMillion(prompt),
    output: perMillion(completion),
    cacheRead: perMillion(input_cache_read ?? prompt),
    // For Gemini, OpenRouter lists only the fee that is added to the price of the input.
    cacheWrite: perMillion(
      (input_cache_write ?? 0) < prompt ? prompt + (input_cache_write ?? 0) : (input_cache_write ?? 0),
    ),
  };
}

function describe(model: Entry): ListedModel {
  const { id, supported_parameters: parameters } = model;
  const thinking = parameters?.includes("reasoning");
  return {
    id,
    contextTokens: model.context_length ?? model.context_window ?? model.max_model_len,
    maxTokens: model.top_provider?.max_completion_tokens,
    thinking,
    efforts: thinking ? ["low", "medium", "high"] : undefined,
    tools: parameters?.includes("tools"),
    images: model.architecture?.input_modalities?.includes("image"),
    price: priceOf(model.pricing),
  };
}

/**
 * A local server runs a model with a smaller context than the model's own, and tells its size on a route of its own.
 * `owner` is what the server puts in `owned_by`. `read` gives what it says of each model, or under "*" of all.
 */
const LOCAL_SERVERS: { owner: string; path: string; read: z.ZodType<ListedModel[]> }[] = [
  {
    owner: "llamacpp",
    path: "/props",
    read: z
      .object({
        default_generation_settings: z.object({ n_ctx: size }),
        modalities: z.object({ vision: z.boolean().optional() }).optional(),
      })
      .transform((props) => [
        { id: "*", contextTokens: props.default_generation_settings.n_ctx, images: props.modalities?.vision },
      ]),
  },
  {
    owner: "organization_owner",
    path: "/api/v0/models",
    read: z
      .object({ data: z.array(z.object({ id: z.string(), type: z.string(), loaded_context_length: size })) })
      .transform(({ data }) =>
        data.map(({ id, type, loaded_context_length }) => ({
          id,
          contextTokens: loaded_context_length,
          images: type === "vlm",
        })),
      ),
  },
  {
    owner: "library",
    path: "/api/ps",
    read: z
      .object({ models: z.array(z.object({ name: z.string(), context_length: size })) })
      .transform(({ models }) =>
        models.map(({ name, context_length }) => ({ id: name, contextTokens: context_length })),
      ),
  },
];

export async function listModels(endpoint: WireEndpoint, credentials?: Credentials): Promise<ListedModel[]> {
  const key = keyOf(credentials);
  const [, base = "", query = ""] = /^(.*?)\/*(\?.*)?$/.exec(endpoint.baseUrl) ?? [];
  const get = (url: string): Promise<unknown> =>
    getJson(endpoint, url + query, key ? { authorization: `Bearer ${key}` } : {});
  const page = z.object({ data: z.array(z.unknown()) }).safeParse(await get(`${base}/models`)).data;
  const entries = (page?.data ?? [])
    .flatMap((one) => entry.safeParse(one).data ?? [])
    .sort((a, b) => (b.created ?? 0) - (a.created ?? 0));
  const server = LOCAL_SERVERS.find(({ owner }) => entries.some(({ owned_by }) => owned_by === owner));
  const told = server?.read.safeParse(await get(base.replace(/\/v1$/, "") + server.path)).data ?? [];
  return entries.map((one) => ({
    ...describe(one),
    ...told.find(({ id }) => id === one.id || id === "*"),
    id: one.id,
  }));
}
