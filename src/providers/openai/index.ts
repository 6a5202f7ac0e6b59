import type { Credentials, ListedModel, ModelProvider } from "../../kernel/model/model.js";
import { Secrets } from "../../platform/secrets.js";
import { connectWire, type Protocol, type WireEndpoint } from "../wire/index.js";

export function connectOpenAi(
  endpoint: WireEndpoint & { api: "openai-responses" | "openai-chat" },
  secrets = new Secrets(),
): ModelProvider {
  const load = async (): Promise<Protocol> => (await import("./protocols.js")).protocolFor(endpoint);
  return connectWire(endpoint, load, secrets);
}

/** The endpoint's models, newest first. The list is empty if the endpoint has no such route or answers slowly. */
export async function listOpenAiModels(
  endpoint: WireEndpoint,
  credentials?: Credentials,
): Promise<ListedModel[]> {
  return (await import("./list-models.js")).listModels(endpoint, credentials);
}
