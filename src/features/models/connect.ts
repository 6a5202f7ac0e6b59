/** The one place that picks an adapter for a protocol. */
import { isDeepStrictEqual } from "node:util";
import type { Connect } from "../../kernel/loop/ask-model.js";
import type { Credentials, ListedModel, ModelProvider, Route } from "../../kernel/model/model.js";
import { isClaudeProvider } from "../../kernel/setup/providers.js";
import type { Network } from "../../platform/network/fetch.js";
import type { Secrets } from "../../platform/secrets.js";
import { connectModel, listModels, type Endpoint } from "../../providers/anthropic/index.js";
import { connectGemini, listGeminiModels } from "../../providers/gemini/index.js";
import { connectOpenAi, listOpenAiModels } from "../../providers/openai/index.js";
import type { WireEndpoint } from "../../providers/wire/index.js";

/** What the requests to all providers share. It is plain data, and `env` holds the clouds' credentials. */
export interface Transport extends Network {
  streamIdleMs: number;
}

export type Address = Pick<Route, "provider" | "api" | "baseUrl" | "headers" | "apiKeyEnv">;

export function anthropicEndpoint(
  { provider, baseUrl, headers, apiKeyEnv }: Address,
  transport: Transport,
  credentials?: Credentials,
): Endpoint {
  const who = isClaudeProvider(provider) ? { provider } : { provider: "anthropic" as const, name: provider };
  return { ...transport, ...who, ...credentials, baseUrl, headers, apiKeyEnv };
}

function wireEndpoint(
  { provider, baseUrl = "", headers, apiKeyEnv }: Address,
  transport: Transport,
): WireEndpoint {
  return { ...transport, name: provider, baseUrl, headers, apiKeyEnv };
}

function adapterFor(address: Address, transport: Transport, secrets: Secrets): ModelProvider {
  const { api } = address;
  switch (api) {
    case "anthropic":
      return connectModel(anthropicEndpoint(address, transport), secrets);
    case "gemini":
      return connectGemini(wireEndpoint(address, transport), secrets);
    case "openai-chat":
    case "openai-responses":
      return connectOpenAi({ ...wireEndpoint(address, transport), api }, secrets);
    case "editor":
      throw new Error("The editor's models are reached through the host.");
  }
}

/** Keeps one adapter for each provider, until that provider's address changes. */
export function connector(transport: Transport, secrets: Secrets): Connect {
  const adapters = new Map<string, { address: Address; adapter: ModelProvider }>();
  return ({ provider, api, baseUrl, headers, apiKeyEnv, secrets: keys }) => {
    if (keys.some((key) => !secrets.all.includes(key))) secrets.add(...keys);
    const address = { provider, api, baseUrl, headers, apiKeyEnv };
    const known = adapters.get(provider);
    if (known && isDeepStrictEqual(known.address, address)) return known.adapter;
    const adapter = adapterFor(address, transport, secrets);
    adapters.set(provider, { address, adapter });
    return adapter;
  };
}

/** The list is empty if the endpoint has none, or does not answer in time. */
export function listAt(
  address: Address,
  transport: Transport,
  credentials: Credentials,
): Promise<ListedModel[]> {
  if (address.api === "anthropic") return listModels(anthropicEndpoint(address, transport, credentials));
  const list = address.api === "gemini" ? listGeminiModels : listOpenAiModels;
  return list(wireEndpoint(address, transport), credentials);
}
