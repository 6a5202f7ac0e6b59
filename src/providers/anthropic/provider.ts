import { isDeepStrictEqual } from "node:util";
import { MessageStream } from "@anthropic-ai/sdk/lib/MessageStream";
import type {
  Message,
  MessageCreateParamsStreaming,
  Messages,
  RawMessageStreamEvent,
} from "@anthropic-ai/sdk/resources/messages";
import * as z from "zod";
import { nestingProblem, type ContentBlock } from "../../kernel/model/messages.js";
import { NOT_SENT, type Answer, type Credentials, type ModelProvider } from "../../kernel/model/model.js";
import { plainRequest } from "../../platform/network/plain-request.js";
import { Secrets } from "../../platform/secrets.js";
import type { Usage } from "../../protocol/agent.js";
import { isWebPage, rateLimitResetMs, setupFault, webPageFault } from "../wire/index.js";
import { createClient, type Client, type Endpoint } from "./client.js";
import { faultOf, serviceAt } from "./faults.js";
import { requestBody } from "./request.js";

export function connectModel(endpoint: Endpoint, secrets = new Secrets()): ModelProvider {
  const { name } = endpoint;
  let connection: { credentials: Credentials; client: Promise<Client> } | undefined;
  const clientWith = (credentials: Credentials): Promise<Client> => {
    if (connection && isDeepStrictEqual(connection.credentials, credentials)) return connection.client;
    const { apiKey, authToken } = credentials;
    secrets.add(apiKey, authToken);
    connection = { credentials, client: createClient({ ...endpoint, apiKey, authToken }, plainRequest) };
    return connection.client;
  };
  return {
    async attempt(request, maxTokens, watcher, signal, credentials = endpoint) {
      const client = await clientWith(credentials).catch((error: Error) => error);
      if (client instanceof Error) {
        // The failed client is not kept, because the user may sign in and then resume.
        connection = undefined;
        return { fault: setupFault(client.message) };
      }
      if (signal.aborted) return { fault: NOT_SENT };
      let headers: Headers | undefined;
      let soFar: Message | undefined;
      try {
        const body = secrets.redactData(requestBody(request, maxTokens, name));
        const stream = openStream(client, body, signal);
        stream.on("connect", () => (headers = stream.response?.headers));
        stream.on("streamEvent", (event, snapshot) => {
          soFar = snapshot;
          if (event.type === "message_start") watcher.onStart(headers && rateLimitResetMs(headers));
          if (event.type !== "content_block_delta") return;
          if (event.delta.type === "text_delta") watcher.onText("text", event.delta.text);
          if (event.delta.type === "thinking_delta") watcher.onText("thinking", event.delta.thinking);
        });
        // Unlike iterating the stream, this throws if the connection closes early.
        const { stop_reason, stop_details, usage } = await stream.finalMessage();
        const message = nestingProblem(soFar?.content ?? []);
        if (message) return { fault: { kind: "lasting", message, mayBeBilled: true }, usage: usageOf(usage) };
        // The content is copied from the snapshot, because the SDK adds its own fields to the final message.
        const content = JSON.parse(JSON.stringify(soFar?.content ?? [])) as ContentBlock[];
        return {
          answer: {
            content: name ? content.map((block) => ({ ...block, opaque: { provider: name } })) : content,
            stopReason: stop_reason ?? "none",
            explanation: stop_details?.explanation ?? undefined,
            usage: usageOf(usage),
            searches: searchesIn(soFar?.content ?? []),
          },
        };
      } catch (error) {
        if (!soFar && isWebPage(headers)) return { fault: webPageFault(serviceAt(client.baseURL, endpoint)) };
        const fault = signal.aborted
          ? { kind: "lasting" as const, message: "The request was stopped.", mayBeBilled: true }
          : faultOf(error, client.baseURL, secrets, endpoint);
        // Bedrock opens the stream first, and only then turns the request away.
        if (!soFar && (fault.kind === "busy" || fault.kind === "too-long"))
          return { fault: { ...fault, mayBeBilled: false } };
        return { fault, usage: soFar && usageOf(soFar.usage) };
      }
    },
  };
}

/** Like `messages.stream`, which throws on a reply that has no `usage`, as some gateways send. */
function openStream(client: Client, body: object, signal: AbortSignal): MessageStream {
  const create = (params: MessageCreateParamsStreaming, options: object): object => ({
    async withResponse() {
      const { response, data } = await client.messages.create(params, options).withResponse();
      return { response, data: Object.assign(withUsage(data), { controller: data.controller }) };
    },
  });
  // The SDK sends `body` and ignores the parameters, except to print a warning for an old model's name.
  const params = { model: "", messages: [], max_tokens: 1 };
  return MessageStream.createMessage({ create } as unknown as Messages, params, { signal, body });
}

async function* withUsage(
  events: AsyncIterable<RawMessageStreamEvent>,
): AsyncIterable<RawMessageStreamEvent> {
  for await (const event of events) {
    const counted: { usage?: object } | false =
      event.type === "message_start" ? event.message : event.type === "message_delta" && event;
    if (counted) counted.usage ??= {};
    yield event;
  }
}

function searchesIn(content: Message["content"]): Answer["searches"] {
  return content
    .filter((block) => block.type === "web_search_tool_result")
    .map(({ content: sources }) => (Array.isArray(sources) ? { sources } : { error: sources.error_code }));
}

const count = z.number().nonnegative().nullish();
const wireUsage = z.object({
  input_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  output_tokens: count,
  server_tool_use: z.object({ web_search_requests: count }).nullish(),
});

/** Some endpoints omit counts. If any count is invalid, all of them are ignored. */
function usageOf(reported: unknown): Usage {
  const usage = wireUsage.safeParse(reported).data;
  return {
    inputTokens: usage?.input_tokens ?? 0,
    cacheReadTokens: usage?.cache_read_input_tokens ?? 0,
    cacheWriteTokens: usage?.cache_creation_input_tokens ?? 0,
    outputTokens: usage?.output_tokens ?? 0,
    webSearches: usage?.server_tool_use?.web_search_requests || undefined,
  };
}
