import { replayableBlocks } from "../model/messages.js";
import type { AdmitRequest, Attempt, ModelProvider, ModelRequest, StreamWatcher } from "../model/model.js";
import type { RequestLink } from "./host-link.js";

const BATCH_MS = 50;

export interface RequestContext {
  host: RequestLink;
  model: ModelProvider;
  signal: AbortSignal;
}

/** Sends a request until it is answered or the host says to give up. The host admits and charges each attempt. */
export async function ask(
  { host, model, signal }: RequestContext,
  request: ModelRequest,
  size: AdmitRequest,
): Promise<Attempt> {
  for (;;) {
    const { attemptId, maxTokens, searches, credentials } = await host.admit(size);
    const stream = batchStream(host);
    const watcher: StreamWatcher = {
      onStart: (rateLimitResetMs) => host.tell({ type: "responding", rateLimitResetMs }),
      onText: size.aside ? () => undefined : stream.add,
    };
    const { webSearch } = request;
    const granted =
      webSearch && searches ? { ...request, webSearch: { ...webSearch, maxSearches: searches } } : request;
    const attempt = await model.attempt(granted, maxTokens, watcher, signal, credentials);
    stream.flush();
    if ("answer" in attempt) {
      const { usage, content } = attempt.answer;
      await host.settle({
        attemptId,
        usage,
        lacksOutputCount: usage.outputTokens === 0 && replayableBlocks(content).length > 0,
      });
      return attempt;
    }
    const again = await host.settle({ attemptId, ...attempt });
    signal.throwIfAborted();
    if (!again) return attempt;
  }
}

/** Batches streamed text, to send fewer messages to the host. */
function batchStream(host: RequestLink): { add: StreamWatcher["onText"]; flush: () => void } {
  let batch: { kind: "text" | "thinking"; text: string; timer: NodeJS.Timeout } | undefined;
  const flush = (): void => {
    if (!batch) return;
    clearTimeout(batch.timer);
    host.tell({ type: "stream", kind: batch.kind, text: batch.text });
    batch = undefined;
  };
  const add: StreamWatcher["onText"] = (kind, text) => {
    if (batch?.kind !== kind) flush();
    batch ??= { kind, text: "", timer: setTimeout(flush, BATCH_MS) };
    batch.text += text;
  };
  return { add, flush };
}
