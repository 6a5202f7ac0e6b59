import type { ContentBlockParam, Message, Usage as WireUsage } from "@anthropic-ai/sdk/resources/messages";
import type { ModelPort } from "../../core/agent/model.js";
import type { Usage } from "../../protocol/agent.js";
import { createClient, type Endpoint } from "./client.js";
import { faultOf, spentForMs } from "./faults.js";

export function connectModel(endpoint: Endpoint): ModelPort {
  let connecting: ReturnType<typeof createClient> | undefined;
  return {
    async attempt(request, maxTokens, watcher, signal) {
      const client = await (connecting ??= createClient(endpoint)).catch((error: Error) => error);
      if (client instanceof Error || signal.aborted) {
        // The user may sign in, and resume.
        if (client instanceof Error) connecting = undefined;
        const message = client instanceof Error ? client.message : "The request was not sent.";
        return { fault: { kind: "lasting", message, mayBeBilled: false } };
      }
      let soFar: Message | undefined;
      try {
        const stream = client.messages.stream({ ...request, max_tokens: maxTokens }, { signal });
        stream.on("streamEvent", (event, snapshot) => {
          soFar = snapshot;
          if (event.type === "message_start")
            watcher.onStart(stream.response ? spentForMs(stream.response.headers) : undefined);
          if (event.type !== "content_block_delta") return;
          if (event.delta.type === "text_delta") watcher.onText("text", event.delta.text);
          if (event.delta.type === "thinking_delta") watcher.onText("thinking", event.delta.thinking);
        });
        // Unlike iterating the stream, this throws if the connection closes early.
        const { stop_reason, stop_details, usage } = await stream.finalMessage();
        // From the snapshot, to whose blocks the SDK has added nothing of its own.
        const content = JSON.parse(JSON.stringify(soFar?.content ?? [])) as ContentBlockParam[];
        return {
          answer: {
            content,
            stopReason: stop_reason ?? "none",
            explanation: stop_details?.explanation ?? undefined,
            usage: usageOf(usage),
          },
        };
      } catch (error) {
        const fault = signal.aborted
          ? { kind: "lasting" as const, message: "The request was stopped.", mayBeBilled: true }
          : faultOf(error, client.baseURL);
        return { fault, usage: soFar && usageOf(soFar.usage) };
      }
    },
  };
}

/** Other endpoints leave out the counts that they do not have. */
function usageOf(usage: Partial<WireUsage> | undefined): Usage {
  return {
    inputTokens: usage?.input_tokens ?? 0,
    cacheReadTokens: usage?.cache_read_input_tokens ?? 0,
    cacheWriteTokens: usage?.cache_creation_input_tokens ?? 0,
    outputTokens: usage?.output_tokens ?? 0,
    webSearches: usage?.server_tool_use?.web_search_requests || undefined,
  };
}
