import * as z from "zod";
import type { Credentials, ListedModel } from "../../kernel/model/model.js";
import { getJson, keyOf, type WireEndpoint } from "../wire/index.js";

const listing = z.object({
  models: z.array(
    z.object({
      name: z.string(),
      inputTokenLimit: z.number().nullish(),
      outputTokenLimit: z.number().nullish(),
      supportedGenerationMethods: z.array(z.string()).nullish(),
      thinking: z.boolean().nullish(),
    }),
  ),
});

export async function listModels(endpoint: WireEndpoint, credentials?: Credentials): Promise<ListedModel[]> {
  const key = keyOf(credentials);
  const url = `${endpoint.baseUrl}/models?pageSize=1000`;
  const page = listing.safeParse(await getJson(endpoint, url, key ? { "x-goog-api-key": key } : {})).data;
  return (page?.models ?? [])
    .filter((model) => model.supportedGenerationMethods?.includes("generateContent") ?? true)
    .map(({ name, inputTokenLimit, outputTokenLimit, thinking }) => ({
      id: name.replace(/^models\//, ""),
      contextTokens: inputTokenLimit || undefined,
      maxTokens: outputTokenLimit || undefined,
      thinking: thinking ?? undefined,
    }))
    .sort((a, b) => versionOf(b.id) - versionOf(a.id));
}

/** The list has no dates, so the version in a name says which model is newer. */
function versionOf(id: string): number {
  return Number(/^gemini-(\d+(?:\.\d+)?)-/.exec(id)?.[1] ?? 0);
}
