import Anthropic, { type ClientOptions } from "@anthropic-ai/sdk";
import type { Credentials } from "../../kernel/model/model.js";
import { UsageError } from "../../platform/errors.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { createFetch, type Network } from "../../platform/network/fetch.js";

/** Where model requests go. It is plain data, so that it can be sent to a worker. Cloud credentials are in `env`. */
export interface Endpoint extends Network, Credentials {
  provider: Settings["provider"];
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

const MAX_REDIRECTS = 5;

/**
 * By default, fetch follows a redirect to any host with the prompt and any key outside `Authorization`. This follows
 * redirects within the endpoint's origin, and follows a GET to another origin without its headers. Any other redirect
 * is returned as the response.
 */
function guardRedirects(send: typeof fetch): typeof fetch {
  const follow = async (url: URL, init: RequestInit, left: number): Promise<Response> => {
    const response = await send(url.href, { ...init, redirect: "manual" });
    const location = response.headers.get("location");
    const next = location === null ? null : URL.parse(location, url.href);
    const isGet = (init.method ?? "GET").toUpperCase() === "GET";
    const isOwn = next?.origin === url.origin;
    const followed = isGet ? [301, 302, 303, 307, 308] : isOwn ? [307, 308] : [];
    if (!next || left === 0 || !followed.includes(response.status)) return response;
    await response.body?.cancel();
    return follow(next, isOwn ? init : { signal: init.signal }, left - 1);
  };
  const guarded: typeof fetch = (input, init = {}) => follow(new URL(input), init, MAX_REDIRECTS);
  // The SDK checks this property to learn that it may upload with Node's own FormData.
  return Object.assign(guarded, { Response });
}

/** Creates a client without sending anything. Rejects with a `UsageError` if the provider lacks a setting or key. */
export async function createClient(endpoint: Endpoint): Promise<Client> {
  const common: CommonOptions = {
    maxRetries: 0,
    // For a stream, this is the wait for its headers.
    timeout: endpoint.streamIdleMs,
    streamIdleTimeout: endpoint.streamIdleMs,
    openTelemetry: false,
    logLevel: "off",
    fetch: guardRedirects(await createFetch(endpoint)),
  };
  if (endpoint.provider !== "anthropic") {
    const { connect } = await CLOUDS[endpoint.provider]();
    return connect(endpoint, common);
  }
  const { apiKey, authToken, baseUrl } = endpoint;
  // Without a credential, the SDK would search the machine for one.
  if (!apiKey && !authToken)
    throw new UsageError(
      'There is no API key. Set ANTHROPIC_API_KEY, or run "Skein: Set API Key" in the editor.',
    );
  return new Anthropic({
    ...common,
    ...(authToken ? { authToken } : { apiKey }),
    baseURL: baseUrl ?? null,
    webhookKey: null,
  });
}
