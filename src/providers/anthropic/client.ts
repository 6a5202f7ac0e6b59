import Anthropic, { type ClientOptions } from "@anthropic-ai/sdk";
import type { Credentials } from "../../kernel/model/model.js";
import { UsageError } from "../../platform/errors.js";
import type { ClaudeProvider } from "../../kernel/setup/providers.js";
import type { Network } from "../../platform/network/fetch.js";
import { checkHeaders, fetchFor } from "../wire/index.js";
import { isSameOrigin } from "./credentials.js";

/** Where model requests go. It is plain data, so that it can be sent to a worker. Cloud credentials are in `env`. */
export interface Endpoint extends Network, Credentials {
  provider: ClaudeProvider;
  baseUrl?: string;
  streamIdleMs: number;
  /** Set for a provider from the settings that speaks this protocol, but not for Anthropic or its clouds. */
  name?: string;
  headers?: Record<string, string>;
  /** The variable that error messages tell the user to set. */
  apiKeyEnv?: string;
}

/** What every provider's client has. Only Anthropic's own has `models`. */
export interface Client {
  baseURL: string;
  messages: Pick<Anthropic["messages"], "create" | "stream">;
  models?: Anthropic["models"];
}

export type CommonOptions = Pick<
  ClientOptions,
  "maxRetries" | "timeout" | "streamIdleTimeout" | "openTelemetry" | "logLevel" | "fetch" | "defaultHeaders"
>;

const CLOUDS = {
  bedrock: () => import("./bedrock.js"),
  vertex: () => import("./vertex.js"),
  foundry: () => import("./foundry.js"),
};

type HeaderValues = Record<string, string | null>;

/** Reads the format of ANTHROPIC_CUSTOM_HEADERS: one `Name: value` a line. */
function headersIn(text = ""): [string, string][] {
  return [...text.matchAll(/^([^:\n]*):(.*)$/gm)].map(([, name = "", value = ""]) => [
    name.trim(),
    value.trim(),
  ]);
}

/**
 * The SDK adds the custom headers in this process's environment to every request, unless each is set to null. They are
 * not those of the session's environment, which has the settings' variables too, and not meant for a named provider.
 */
function customHeaders({ name, headers, env, provider, apiKey, authToken }: Endpoint): HeaderValues {
  const own = { ...Object.fromEntries(headersIn(name ? "" : env.ANTHROPIC_CUSTOM_HEADERS)), ...headers };
  checkHeaders(own);
  const key = provider === "anthropic" && (authToken || apiKey);
  const withoutProcess = headersIn(process.env.ANTHROPIC_CUSTOM_HEADERS).map(
    ([header]) => [header, key && /^authorization$/i.test(header) ? `Bearer ${key}` : null] as const,
  );
  return { ...Object.fromEntries(withoutProcess), ...(name && !key && { authorization: null }), ...own };
}

/**
 * The SDK sends a key only in `Authorization`, and some gateways look only in `x-api-key`. `key` is given if a custom
 * header has taken `Authorization`. Anthropic refuses a sign-in token there, and a gateway may pass it on.
 */
function withKeyHeader(send: typeof fetch, key: string | undefined): typeof fetch {
  const sending: typeof fetch = (url, init) => {
    const headers = new Headers(init?.headers);
    const sent = key ?? headers.get("authorization")?.replace(/^Bearer /, "");
    if (sent && !sent.startsWith("sk-ant-oat") && !headers.has("x-api-key")) headers.set("x-api-key", sent);
    return send(url, { ...init, headers });
  };
  return Object.assign(sending, { Response });
}

/** Creates a client without sending anything. Rejects with a `UsageError` if the provider lacks a setting or key. */
export async function createClient(endpoint: Endpoint, plain?: typeof fetch): Promise<Client> {
  // The clouds' SDKs need the whole of fetch.
  const send = await fetchFor(endpoint, endpoint.provider === "anthropic" ? plain : undefined);
  const defaultHeaders = customHeaders(endpoint);
  const common: CommonOptions = {
    maxRetries: 0,
    // For a stream, this is the wait for its headers.
    timeout: endpoint.streamIdleMs,
    streamIdleTimeout: endpoint.streamIdleMs,
    openTelemetry: false,
    logLevel: "off",
    fetch: send,
    defaultHeaders,
  };
  if (endpoint.provider !== "anthropic") {
    const { connect } = await CLOUDS[endpoint.provider]();
    return connect(endpoint, common);
  }
  const { apiKey, authToken, baseUrl } = endpoint;
  // Without a credential, the SDK would search the machine for one.
  if (!apiKey && !authToken && !endpoint.name)
    throw new UsageError(
      'There is no API key. Set ANTHROPIC_API_KEY, or run "Skein: Set API Key" in the editor.',
    );
  const key = authToken || apiKey;
  const isTaken = Object.keys(defaultHeaders).some((header) => /^authorization$/i.test(header));
  return new Anthropic({
    ...common,
    ...(authToken ? { authToken } : { apiKey: apiKey || "unused" }),
    ...(key && !isSameOrigin(baseUrl) && { fetch: withKeyHeader(send, isTaken ? key : undefined) }),
    baseURL: baseUrl ?? null,
    webhookKey: null,
  });
}
