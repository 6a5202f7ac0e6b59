import type { Credentials, ListedModel, ModelProvider } from "../../kernel/model/model.js";
import { Secrets } from "../../platform/secrets.js";
import { connectWire, type Protocol, type WireEndpoint } from "../wire/index.js";

/** Google's SDKs take a base URL without the API's version, and other programs take one with it. Both work. */
function withVersion(endpoint: WireEndpoint): WireEndpoint {
  const baseUrl = endpoint.baseUrl.replace(/\/+$/, "");
  return { ...endpoint, baseUrl: /\/v1((alpha|beta)\d*)?$/.test(baseUrl) ? baseUrl : `${baseUrl}/v1beta` };
}

export function connectGemini(given: WireEndpoint, secrets = new Secrets()): ModelProvider {
  const endpoint = withVersion(given);
  const load = async (): Promise<Protocol> => (await import("./protocol.js")).protocolFor(endpoint);
  return connectWire(endpoint, load, secrets);
}

/** The models that generate text. The list is empty if the endpoint has no such route or answers slowly. */
export async function listGeminiModels(
  endpoint: WireEndpoint,
  credentials?: Credentials,
): Promise<ListedModel[]> {
  return (await import("./list-models.js")).listModels(withVersion(endpoint), credentials);
}
