import Anthropic, { type ClientOptions } from "@anthropic-ai/sdk";
import { UsageError } from "../../core/errors.js";
import type { Settings } from "../../core/setup/settings.js";
import { createFetch, type Network } from "../web/network.js";

/** Where model requests go. Plain data, so that it can cross to a worker. */
export interface Endpoint extends Network {
  provider: Settings["provider"];
  /** These two are Anthropic's, or a gateway's. They never go to another provider, whose credentials are in `env`. */
  apiKey?: string;
  authToken?: string;
  baseUrl?: string;
  streamIdleMs: number;
}

/** What every provider's client has. Only Anthropic's own has `models`. */
export interface Client {
  baseURL: string;
  messages: Pick<Anthropic["messages"], "create" | "stream">;
  models?: Anthropic["models"];
}

export type CommonOptions = Pick<
  ClientOptions,
  "maxRetries" | "timeout" | "streamIdleTimeout" | "openTelemetry" | "logLevel" | "fetch"
>;

const CLOUDS = {
  bedrock: () => import("./bedrock.js"),
  vertex: () => import("./vertex.js"),
  foundry: () => import("./foundry.js"),
};

/** Sends nothing. Rejects with a `UsageError` if something that the provider needs is missing. */
export async function createClient(endpoint: Endpoint): Promise<Client> {
  const common: CommonOptions = {
    maxRetries: 0,
    // For a stream, this is the wait for its headers.
    timeout: endpoint.streamIdleMs,
    streamIdleTimeout: endpoint.streamIdleMs,
    openTelemetry: false,
    logLevel: "off",
    fetch: await createFetch(endpoint),
  };
  if (endpoint.provider !== "anthropic") {
    const { connect } = await CLOUDS[endpoint.provider]();
    return connect(endpoint, common);
  }
  const { apiKey, authToken, baseUrl } = endpoint;
  // Given no credential, the SDK would go looking for one.
  if (!apiKey && !authToken)
    throw new UsageError(
      'There is no API key. Set ANTHROPIC_API_KEY, or run "Skein: Set API Key" in the editor.',
    );
  return new Anthropic({
    ...common,
    ...(apiKey ? { apiKey } : { authToken }),
    baseURL: baseUrl ?? null,
    webhookKey: null,
  });
}
