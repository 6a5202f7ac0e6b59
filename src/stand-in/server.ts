/** A strict loopback server for every provider's API at once, with scripted replies. */
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { gemini } from "./gemini/gemini.js";
import { anthropic } from "./messages/anthropic.js";
import type { MessagesRequest, Usage } from "./messages/api-types.js";
import { PromptCache } from "./messages/cache.js";
import { Conversation } from "./messages/conversation.js";
import { listen, Refusal, sendJson, type LoopbackServer } from "./messages/http.js";
import { costOf, findModel, type Model } from "./messages/models.js";
import type { Failure, Incoming, Protocol, ProtocolName } from "./messages/protocol.js";
import {
  combine,
  randomFault,
  stopWith,
  type Fault,
  type RandomFaults,
  type Reply,
  type ReplyPart,
} from "./messages/replies.js";
import { compose, deliverStream, deliverWhole, newId, usageOf } from "./messages/response.js";
import { chat } from "./openai/chat.js";
import type { DialectName } from "./openai/dialects.js";
import { responses } from "./openai/responses.js";

/** An accepted request: what a script is given, and what a test looks at afterwards. */
export class Request extends Conversation {
  /** Zero until the response starts; then what has been generated so far. */
  usage: Usage = {
    input_tokens: 0,
    cache_read_input_tokens: 0,
    cache_creation_input_tokens: 0,
    cache_creation: { ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0 },
    output_tokens: 0,
  };
  costUsd = 0;
  /** The part of the cost that is for the prompt. */
  inputCostUsd = 0;
  outcome: "pending" | "answered" | "hung-up" | Fault["kind"] = "pending";

  constructor(
    readonly protocol: ProtocolName,
    /** In the form of the Messages API, whatever the protocol. */
    body: MessagesRequest,
    /** The body exactly as it arrived. */
    readonly raw: string,
    readonly headers: IncomingHttpHeaders,
    readonly promptTokens: number,
    /** 1 the first time that this exact prompt arrives, 2 for its first retry, and so on. */
    readonly attempt: number,
    /** Aborts if the connection closes before the reply is complete. */
    readonly hungUp: AbortSignal,
    readonly receivedAt: number,
  ) {
    super(body);
  }
}

export type Script = (request: Request) => Reply | Promise<Reply>;

export interface StandInOptions {
  script: Script;
  /** The one key, or bearer token, that is accepted. By default any is. */
  apiKey?: string;
  /** The kind of server that Chat Completions behaves as. By default OpenAI's own. */
  dialect?: DialectName;
  /** By default a free one. */
  port?: number;
  /** The ids that every protocol lists, newest first. False makes it a 404, as on some gateways. */
  models?: string[] | false;
  /** In tokens, for every model. */
  contextWindow?: number;
  /** Signatures, and redacted data, that the real service made. */
  signatures?: Iterable<string>;
  /** The cache's clock, in milliseconds. */
  now?: () => number;
  faults?: RandomFaults;
  /** False leaves `requests` empty, so that a long run takes little memory. */
  keepRequests?: boolean;
}

export interface Rejection {
  status: number;
  message: string;
  raw: string;
}

const GENERATES =
  /^\/v1\/(messages|responses|chat\/completions)$|^\/v1beta\/models\/.+:(streamG|g)enerateContent$/;

function sendFailure(response: ServerResponse, protocol: Protocol, failure: Failure): void {
  const { status, body } = protocol.error(failure);
  sendJson(response, status, body, protocol.headers(failure.headers ?? {}));
}

export function startStandIn(options: StandInOptions): Promise<StandIn> {
  return new StandIn(options).start();
}

export class StandIn {
  url = "";
  /** A key that the stand-in accepts. */
  readonly apiKey: string;
  /** The accepted requests for a reply, in order of arrival. */
  readonly requests: Request[] = [];
  /** The refused requests, and those on which the script threw. Injected faults are not listed. */
  readonly rejections: Rejection[] = [];
  /** In dollars, including what failed attempts had generated. */
  billed = 0;
  inFlight = 0;
  peakInFlight = 0;
  private server: LoopbackServer | undefined;
  private count = 0;
  private readonly now: () => number;
  private readonly cache: PromptCache;
  private readonly chat: Protocol;
  private readonly foreign: Set<string>;
  private readonly attempts = new Map<string, number>();
  private readonly paused = new Set<string>();

  constructor(private readonly options: StandInOptions) {
    this.apiKey = options.apiKey ?? "stand-in-key";
    this.now = options.now ?? Date.now;
    this.cache = new PromptCache(this.now);
    this.chat = chat(options.dialect ?? "openai");
    this.foreign = new Set(options.signatures);
  }

  async start(): Promise<this> {
    this.server = await listen((request, response) => this.serve(request, response), this.options.port);
    this.url = this.server.url;
    return this;
  }

  readonly close = async (): Promise<void> => this.server?.close();

  private readonly findModel = (id: string): Model => findModel(id, this.options.contextWindow);

  /** Anthropic and OpenAI list their models at the same path, so there the headers decide. */
  private protocolOf(path: string, headers: IncomingHttpHeaders): Protocol {
    if (path.startsWith("/v1beta/")) return gemini;
    if (path === "/v1/responses") return responses;
    if (path === "/v1/chat/completions") return this.chat;
    const isAnthropic = path === "/v1/messages" || headers["anthropic-version"] || headers["x-api-key"];
    return isAnthropic ? anthropic : this.chat;
  }

  private async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method, headers } = request;
    const raw = await text(request);
    const url = new URL(request.url ?? "", this.url);
    const protocol = this.protocolOf(url.pathname, headers);
    const generates = method === "POST" && GENERATES.test(url.pathname);
    try {
      protocol.checkHeaders(headers, this.options.apiKey);
      const { findModel, foreign, paused } = this;
      if (generates) {
        this.peakInFlight = Math.max(this.peakInFlight, ++this.inFlight);
        response.once("close", () => this.inFlight--);
        return await this.answer(protocol, { raw, url, headers, findModel, foreign, paused }, response);
      }
      const { models = protocol.modelIds } = this.options;
      const page = method === "GET" && models && protocol.get(url.pathname, models, findModel);
      if (!page) throw new Refusal("Not found", 404);
      sendJson(response, 200, page);
    } catch (error) {
      const { status, message, code } = error instanceof Refusal ? error : new Refusal(String(error), 500);
      sendFailure(response, protocol, { status, message, code });
      if (generates) this.rejections.push({ status, message, raw });
    }
  }

  /** Checks the request, asks the script, sends its reply and bills it. */
  private async answer(protocol: Protocol, incoming: Incoming, response: ServerResponse): Promise<void> {
    const { raw, headers } = incoming;
    const accepted = protocol.accept(incoming);
    const { body, model, prompt } = accepted;

    const attempt = (this.attempts.get(prompt.digest) ?? 0) + 1;
    this.attempts.set(prompt.digest, attempt);
    const hangUp = new AbortController();
    const request = new Request(
      protocol.name,
      body,
      raw,
      headers,
      prompt.tokens,
      attempt,
      hangUp.signal,
      this.now(),
    );
    if (this.options.keepRequests !== false) this.requests.push(request);
    response.once("close", () => {
      if (request.outcome === "pending") request.outcome = "hung-up";
      if (!response.writableEnded) hangUp.abort();
    });

    const cached = this.cache.use(body, accepted.cacheScope, prompt, model);
    const reply = await this.replyTo(request);
    if (reply.delayMs) await sleep(reply.delayMs, null, { signal: hangUp.signal }).catch(() => undefined);
    if (hangUp.signal.aborted) return;
    const { fault } = reply;
    if (fault) request.outcome = fault.kind;
    if (fault?.kind === "reset") return void response.destroy();
    if (fault?.kind === "web-page")
      return void response
        .writeHead(200, { "content-type": "text/html" })
        .end("<html><h1>Sign in</h1></html>");
    if (fault?.kind === "http")
      return sendFailure(response, protocol, { ...fault, code: fault.errorCode, headers: reply.headers });
    if (fault?.kind === "error-event" && !body.stream)
      return sendFailure(response, protocol, { status: 529, headers: reply.headers });

    const messageId = newId("msg");
    const meter = (usage: Usage): void => {
      const cost = costOf(model, usage);
      this.billed += cost - request.costUsd;
      request.usage = usage;
      request.costUsd = cost;
      request.inputCostUsd = costOf(model, cached.usage);
    };
    cached.commit(messageId);
    if (reply.recorded === undefined) {
      const room = model.contextWindow - prompt.tokens;
      const output = compose(reply, prompt.digest, Math.min(body.max_tokens, room));
      if (output.stopReason === "max_tokens" && !reply.stopReason && room < body.max_tokens)
        output.stopReason = "model_context_window_exceeded";
      if (output.stopReason === "pause_turn") this.paused.add(output.digest);
      const counts = { input: cached.usage, usage: usageOf(cached.usage, output.written) };
      const id = messageId.slice("msg_".length);
      const composed = { ...output, ...(!reply.lacksUsage && counts), id, cacheMiss: cached.missReason };
      const delivery = {
        ...counts,
        response,
        reply: { ...reply, headers: protocol.headers(reply.headers ?? {}) },
        errorFrame: protocol.errorFrame,
        hungUp: hangUp.signal,
        meter,
      };
      if (body.stream) await deliverStream(delivery, accepted.frames(composed));
      else await deliverWhole(delivery, accepted.whole(composed));
    } else {
      meter(cached.usage);
      response.writeHead(200, { "content-type": body.stream ? "text/event-stream" : "application/json" });
      response.end(reply.recorded);
    }
    if (request.outcome === "pending") request.outcome = "answered";
  }

  private async replyTo(request: Request): Promise<ReplyPart> {
    const { script, faults } = this.options;
    const injected = combine((faults && randomFault(faults, this.count++)) ?? []);
    if (injected.fault?.kind === "http") return injected;
    if (request.body.max_tokens === 0) return stopWith("max_tokens");
    try {
      return combine([await script(request), injected]);
    } catch (error) {
      if (request.hungUp.aborted) return {};
      // A 400 is not retried, so a broken script fails its test at once.
      throw new Refusal(
        `The stand-in's script failed: ${error instanceof Error ? error.stack : String(error)}`,
      );
    }
  }
}
