import * as z from "zod";
import type { ListedModel } from "../../kernel/model/model.js";
import { plainRequest } from "../../platform/network/plain-request.js";
import { createClient, type Endpoint } from "./client.js";

const PATIENCE_MS = 2000;
const EFFORTS = ["low", "medium", "high", "xhigh", "max"] as const;

const support = z.object({ supported: z.boolean() }).nullish();
const listing = z.array(
  z.object({
    id: z.string(),
    line: z.string().nullish(),
    lifecycle: z.string().nullish(),
    created_at: z.string().nullish(),
    max_input_tokens: z.number().nullish(),
    max_tokens: z.number().nullish(),
    capabilities: z
      .object({
        thinking: z.object({ types: z.object({ adaptive: support }) }).nullish(),
        effort: z
          .object({ low: support, medium: support, high: support, xhigh: support, max: support })
          .nullish(),
      })
      .nullish(),
  }),
);

/** The endpoint's models, newest first. The list is empty if the endpoint has no such route or answers slowly. */
export async function listModels(endpoint: Endpoint): Promise<ListedModel[]> {
  try {
    const client = await createClient(endpoint, plainRequest);
    const page = await client.models?.list({ limit: 100 }, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return listing
      .parse(page?.data)
      .sort((a, b) => (b.created_at ?? "").localeCompare(a.created_at ?? ""))
      .map(({ id, line, lifecycle, max_input_tokens, max_tokens, capabilities }) => ({
        id,
        line: (lifecycle ?? "active") === "active" ? (line ?? undefined) : undefined,
        contextTokens: max_input_tokens || undefined,
        maxTokens: max_tokens || undefined,
        thinking: capabilities?.thinking?.types.adaptive?.supported,
        efforts: capabilities?.effort
          ? EFFORTS.filter((effort) => capabilities.effort?.[effort]?.supported)
          : undefined,
      }));
  } catch {
    // The first real request will report any problem with the endpoint more precisely.
    return [];
  }
}
