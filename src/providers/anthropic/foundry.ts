import { AnthropicFoundry } from "@anthropic-ai/foundry-sdk";
import { UsageError } from "../../platform/errors.js";
import type { Client, CommonOptions, Endpoint } from "./client.js";

export function connect({ env, baseUrl }: Endpoint, common: CommonOptions): Client {
  const { ANTHROPIC_FOUNDRY_API_KEY: apiKey = "", ANTHROPIC_FOUNDRY_AUTH_TOKEN: token } = env;
  const resource = env.ANTHROPIC_FOUNDRY_RESOURCE;
  const baseURL = baseUrl || env.ANTHROPIC_FOUNDRY_BASE_URL;
  if (!baseURL && !resource)
    throw new UsageError("Foundry needs your resource's name in ANTHROPIC_FOUNDRY_RESOURCE.");
  if (!apiKey && !token)
    throw new UsageError("Foundry needs ANTHROPIC_FOUNDRY_API_KEY or ANTHROPIC_FOUNDRY_AUTH_TOKEN.");
  // An empty string, unlike undefined, keeps the SDK from reading this process's environment.
  return new AnthropicFoundry({
    ...common,
    ...(baseURL ? { baseURL, resource: "" } : { baseURL: "", resource }),
    apiKey,
    azureADTokenProvider: !apiKey && token ? () => Promise.resolve(token) : undefined,
  });
}
