import OpenAI, { APIError } from "openai";
import { ServiceError, type Protocol, type WireEndpoint } from "../wire/index.js";
import { ChatReader } from "./chat-reply.js";
import { CHAT_ADJUSTMENTS, chatBody } from "./chat-request.js";
import { ResponsesReader } from "./responses-reply.js";
import { RESPONSES_ADJUSTMENTS, responsesBody } from "./responses-request.js";

/** The longest delay that a timer takes. Skein has its own limit, on silence. */
const NO_TIMEOUT_MS = 2 ** 31 - 1;

export function protocolFor(endpoint: WireEndpoint & { api: "openai-responses" | "openai-chat" }): Protocol {
  const { name: provider, baseUrl } = endpoint;
  const post =
    (path: string): Protocol["stream"] =>
    (body, fetch, signal) =>
      new OpenAI({
        // The SDK insists on a key, but its headers are not sent.
        apiKey: "unused",
        baseURL: baseUrl.replace(/[?#].*/, ""),
        defaultQuery: Object.fromEntries(new URL(baseUrl).searchParams),
        fetch,
        maxRetries: 0,
        timeout: NO_TIMEOUT_MS,
        logLevel: "off",
      }).post<AsyncIterable<unknown>>(path, { body, stream: true, signal });
  const common: Pick<Protocol, "authHeaders" | "errorOf"> = {
    authHeaders: (key) => ({ authorization: `Bearer ${key}` }),
    errorOf: (error) => (error instanceof APIError && error.error ? new ServiceError(error.error) : error),
  };
  if (endpoint.api === "openai-chat") {
    return {
      ...common,
      api: "the Chat Completions API",
      adjustments: CHAT_ADJUSTMENTS,
      body: (request, maxTokens, adjusted) => chatBody(endpoint, request, maxTokens, adjusted),
      stream: post("/chat/completions"),
      reader: ({ tools }, onText) => new ChatReader({ provider, tools }, onText),
    };
  }
  return {
    ...common,
    api: "the Responses API",
    adjustments: RESPONSES_ADJUSTMENTS,
    body: (request, maxTokens, adjusted) => responsesBody(provider, request, maxTokens, adjusted),
    stream: post("/responses"),
    reader: ({ tools }, onText) => new ResponsesReader({ provider, tools }, onText),
  };
}
