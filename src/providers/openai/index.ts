import type { Credentials, ListedModel, ModelProvider } from "../../kernel/model/model.js";
import { Secrets } from "../../platform/secrets.js";
import { connectWire, type Protocol, type WireEndpoint } from "../wire/index.js";
import { noticingTruncation } from "./ollama.js";

export function connectOpenAi(
  endpoint: WireEndpoint & { api: "openai-responses" | "openai-chat" },
  secrets = new Secrets(),
): ModelProvider {
  const load = async (): Promise<Protocol> => (await import("./protocols.js")).protocolFor(endpoint);
  const provider = connectWire(endpoint, load, secrets);
  const isOllama = endpoint.name === "ollama" || URL.parse(endpoint.baseUrl)?.port === "11434";
  return isOllama
    ? noticingTruncation(provider, (credentials) => listOpenAiModels(endpoint, credentials))
    : provider;
}

/** The endpoint's models, newest first. The list is empty if the endpoint has no such route or answers slowly. */
export async function listOpenAiModels(
  endpoint: WireEndpoint,
  credentials?: Credentials,
): Promise<ListedModel[]> {
  return (await import("./list-models.js")).listModels(endpoint, credentials);
}
