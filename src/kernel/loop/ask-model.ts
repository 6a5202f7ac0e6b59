import { replayableBlocks, withoutAttachments } from "../model/messages.js";
import type {
  AdmitRequest,
  Attempt,
  ModelProvider,
  ModelRequest,
  Route,
  StreamWatcher,
} from "../model/model.js";
import type { Admission, ModelChange, RequestLink } from "./host-link.js";

const BATCH_MS = 50;

const NO_IMAGES = "[An image or document is left out, because this model reads only text.]";

/** Gives the adapter for a route. */
export type Connect = (route: Route) => ModelProvider;

export interface RequestContext {
  host: RequestLink;
  connect: Connect;
  signal: AbortSignal;
}

/** The request was not sent, because it was built for a model that the agent no longer has. */
export class ModelChanged extends Error {
  constructor(readonly change: ModelChange) {
    super(`The model is now ${change.frame.model}.`);
  }
}

/** Sends a request until it is answered or the host says to give up. The host admits and charges each attempt. */
export async function ask(
  { host, connect, signal }: RequestContext,
  request: ModelRequest,
  size: Omit<AdmitRequest, "model">,
): Promise<Attempt> {
  for (;;) {
    const admission = await host.admit({ ...size, model: request.model });
    if ("change" in admission) throw new ModelChanged(admission.change);
    const { attemptId, maxTokens, route } = admission;
    const stream = batchStream(host);
    const watcher: StreamWatcher = {
      onStart: (rateLimitResetMs) => host.tell({ type: "responding", rateLimitResetMs }),
      onText: size.aside ? () => undefined : stream.add,
    };
    const sent = asAdmitted(request, admission);
    let attempt: Attempt;
    if (route.fault) attempt = { fault: route.fault };
    else if (route.api === "editor") attempt = await host.relay({ request: sent, maxTokens });
    else attempt = await connect(route).attempt(sent, maxTokens, watcher, signal, route.credentials);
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

/** The request with the provider's own id for the model, and with only what the cap and the model allow. */
function asAdmitted(request: ModelRequest, { route, searches }: Admission): ModelRequest {
  const { webSearch, messages } = request;
  return {
    ...request,
    model: route.model,
    webSearch: webSearch && searches ? { ...webSearch, maxSearches: searches } : webSearch,
    messages: route.images
      ? messages
      : messages.map(({ role, content }) =>
          typeof content === "string"
            ? { role: "user", content }
            : { role, content: content.map((block) => withoutAttachments(block, NO_IMAGES)) },
        ),
  };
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
