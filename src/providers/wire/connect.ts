/** One attempt at a request, for any protocol: what is sent, how long it may be silent, and what its failure means. */
import { isDeepStrictEqual } from "node:util";
import { nestingProblem } from "../../kernel/model/messages.js";
import {
  NOT_SENT,
  type Answer,
  type Attempt,
  type Fault,
  type ModelProvider,
  type ModelRequest,
  type StreamWatcher,
} from "../../kernel/model/model.js";
import { timeLimit } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import type { Secrets } from "../../platform/secrets.js";
import { classify, isWebPage, namedService, ServiceError, setupFault, webPageFault } from "./faults.js";
import { checkHeaders, fetchFor, keyOf, type WireEndpoint } from "./http.js";
import { rateLimitResetMs } from "./rate-limits.js";

/** Puts a reply together from its events. */
export interface ReplyReader {
  /** Throws a `ServiceError` if the event reports one. */
  read(event: unknown): void;
  /** Whether the model has read the prompt. Before that, the prompt is neither billed nor cached. */
  readonly hasStarted: boolean;
  /** Undefined until the service has said that the reply is complete. */
  answer(): Answer | undefined;
}

export interface Protocol<Body extends object = object> {
  /** Such as "the Responses API". */
  api: string;
  authHeaders(key: string): Record<string, string>;
  /**
   * Servers differ in what they accept. Each entry names a change to the request, and matches the refusals that call
   * for it.
   */
  adjustments: Record<string, RegExp>;
  /** Pure, so that a conversation's requests share their prefix. */
  body(request: ModelRequest, maxTokens: number, adjusted: ReadonlySet<string>): Body;
  /** Sends the body with the SDK, through `send`, and gives the reply's events. */
  stream(body: Body, send: typeof fetch, signal: AbortSignal): Promise<AsyncIterable<unknown>>;
  /** The `ServiceError` for an error that the SDK found within the stream. Any other error is returned as it is. */
  errorOf(error: unknown): unknown;
  reader(request: ModelRequest, onText: StreamWatcher["onText"]): ReplyReader;
}

/** What one model has refused so far. */
interface Learned {
  adjusted: ReadonlySet<string>;
  maxTokens: number;
}

const OUTPUT_LIMIT =
  /max_?(?:completion_|output_?)?tokens.*?(?:supports at most|less than or equal to|<=|valid range[^[]*\[\d+,) ?`?(\d+)/i;

/** `load` is called at the first request, so that a session pays only for the SDKs that it uses. */
export function connectWire(
  endpoint: WireEndpoint,
  load: () => Promise<Protocol>,
  secrets: Secrets,
): ModelProvider {
  let loading: Promise<[Protocol, typeof fetch]> | undefined;
  const learnedOf = new Map<string, Learned>();
  return {
    async attempt(request, maxTokens, watcher, signal, credentials) {
      const key = keyOf(credentials);
      secrets.add(key);
      let connection: Connection;
      try {
        const [protocol, send] = await (loading ??= Promise.all([load(), fetchFor(endpoint)]));
        const headers = headersFor(key ? protocol.authHeaders(key) : {}, endpoint);
        connection = { endpoint, protocol, send, headers, secrets };
      } catch (error) {
        // The failure is not kept, because the user may fix its cause and then resume.
        loading = undefined;
        return { fault: setupFault(messageOf(error)) };
      }

      const { protocol } = connection;
      const clean = secrets.redactData(request);
      const bodyWith = (learned: Learned): object =>
        protocol.body(clean, Math.min(maxTokens, learned.maxTokens), learned.adjusted);
      let learned = learnedOf.get(request.model) ?? { adjusted: new Set(), maxTokens: Infinity };
      for (;;) {
        if (signal.aborted) return { fault: NOT_SENT };
        const body = bodyWith(learned);
        const attempt = await exchange(connection, request, body, watcher, signal);
        if ("answer" in attempt) {
          learnedOf.set(request.model, learned);
          return attempt;
        }
        const next = remediesFor(attempt.fault, learned, protocol).find(
          (remedy) => !isDeepStrictEqual(bodyWith(remedy), body),
        );
        if (!next) return attempt;
        learned = next;
      }
    },
  };
}

/** The changes that may get a refused request accepted. The refusal cost nothing, so sending again is no retry. */
function remediesFor(fault: Fault, learned: Learned, { adjustments }: Protocol): Learned[] {
  if (fault.mayBeBilled || fault.needsUser || !["lasting", "signature"].includes(fault.kind)) return [];
  const limit = Number(OUTPUT_LIMIT.exec(fault.message)?.[1]);
  if (limit > 0 && limit < learned.maxTokens) return [{ ...learned, maxTokens: limit }];
  return Object.entries(adjustments)
    .filter(([, refusal]) => refusal.test(fault.message))
    .map(([name]) => ({ ...learned, adjusted: new Set([...learned.adjusted, name]) }));
}

/** These replace the SDK's headers, because an SDK adds what it finds in the environment, whichever host it calls. */
function headersFor(auth: Record<string, string>, { headers = {} }: WireEndpoint): Headers {
  const all = { "content-type": "application/json", "user-agent": "skein", ...auth, ...headers };
  checkHeaders(all);
  const merged = new Headers();
  for (const [name, value] of Object.entries(all)) merged.set(name, value);
  return merged;
}

interface Connection {
  endpoint: WireEndpoint;
  protocol: Protocol;
  send: typeof fetch;
  headers: Headers;
  secrets: Secrets;
}

async function exchange(
  { endpoint, protocol, send, headers, secrets }: Connection,
  request: ModelRequest,
  body: object,
  watcher: StreamWatcher,
  stop: AbortSignal,
): Promise<Attempt> {
  const silence = timeLimit(endpoint.streamIdleMs);
  const ended = new AbortController();
  const end = (): void => ended.abort();
  for (const signal of [stop, silence.signal]) signal.addEventListener("abort", end);
  let isSent = false;
  let response: Response | undefined;
  /** An SDK wraps, rewords or swallows what its fetch throws, so the first error is kept here. */
  let failure: unknown;
  const watched: typeof fetch = async (url, init) => {
    try {
      isSent = true;
      response = await send(url, { method: "POST", body: init?.body, headers, signal: ended.signal });
      return await eventStreamOf(response, silence.extend);
    } catch (error) {
      throw (failure = error);
    }
  };

  let hasStarted = false;
  const start = (): void => {
    if (!hasStarted) watcher.onStart(response && rateLimitResetMs(response.headers));
    hasStarted = true;
  };
  const reader = protocol.reader(request, (kind, text) => {
    start();
    if (text) watcher.onText(kind, text);
  });
  try {
    for await (const event of await protocol.stream(body, watched, ended.signal)) {
      reader.read(event);
      if (reader.hasStarted) start();
    }
  } catch (error) {
    failure ??= protocol.errorOf(error);
    end();
  } finally {
    silence.cancel();
    stop.removeEventListener("abort", end);
  }

  // A reply that is complete stands, even if the connection broke before its last bytes.
  const answer = reader.answer();
  if (answer) {
    const message = nestingProblem(answer.content);
    return message
      ? { fault: { kind: "lasting", message, mayBeBilled: true }, usage: answer.usage }
      : { answer };
  }
  if (stop.aborted)
    return { fault: { kind: "lasting", message: "The request was stopped.", mayBeBilled: isSent } };
  if (!isSent && !silence.signal.aborted) {
    const message = `The request could not be made: ${secrets.redact(messageOf(failure))}`;
    return { fault: { kind: "lasting", message, mayBeBilled: false } };
  }
  const service = namedService(endpoint, protocol.api);
  if (response?.ok && isWebPage(response.headers) && !hasStarted) return { fault: webPageFault(service) };
  const fault = classify(failure ?? new Error("it ended early"), service, secrets, silence.signal.aborted);
  // Some services open the stream first, and only then turn the prompt away.
  const isTurnedAway = !hasStarted && fault.kind !== "broken";
  return { fault: isTurnedAway ? { ...fault, mayBeBilled: false } : fault };
}

/** The response as an event stream, even from a server that answered in one piece. Throws if it is an error. */
async function eventStreamOf(response: Response, onBytes: () => void): Promise<Response> {
  const { ok, status, headers } = response;
  onBytes();
  const bytes = response.body?.pipeThrough(
    new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, stream) {
        onBytes();
        stream.enqueue(chunk);
      },
    }),
  );
  if (ok && !/^application\/json/i.test(headers.get("content-type") ?? "")) return new Response(bytes);
  const text = await new Response(bytes).text();
  const json = parseJson(text);
  if (!ok) throw new ServiceError(json ?? (text || response.statusText), status, headers);
  // LM Studio answers a route that it lacks with a 200.
  if (/^\{\s*"error"\s*:\s*"Unexpected endpoint/.test(text)) throw new ServiceError(json, 404, headers);
  const events = [json].flat().map((event) => `data: ${JSON.stringify(event)}\n\n`);
  return new Response(json === undefined ? text : events.join(""));
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
