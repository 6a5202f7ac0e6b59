/** A strict loopback server for the Messages API, with scripted replies. */
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { MessagesRequest, Usage } from "./api-types.js";
import { PromptCache } from "./cache.js";
import { Conversation } from "./conversation.js";
import { errorBody, listen, Refusal, sendError, sendJson, type LoopbackServer } from "./http.js";
import { costOf, describeModel, findModel, MODEL_IDS } from "./models.js";
import { checkSignatures, readPrompt } from "./prompt.js";
import {
  combine,
  randomFault,
  stopWith,
  type Fault,
  type RandomFaults,
  type Reply,
  type ReplyPart,
} from "./replies.js";
import { compose, deliverStream, deliverWhole, newId } from "./response.js";
import { checkRules, parseRequest } from "./validation.js";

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
  /** By default a free one. */
  port?: number;
  /** The ids that `GET /v1/models` lists, newest first. False makes it a 404, as on some gateways. */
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

function checkHeaders({ headers }: IncomingMessage, apiKey: string | undefined): void {
  const given = headers["x-api-key"] ?? headers.authorization?.replace(/^Bearer /, "");
  if (!given) throw new Refusal("x-api-key header is required", 401);
  if (apiKey !== undefined && given !== apiKey) throw new Refusal("invalid x-api-key", 401);
  if (!headers["anthropic-version"]) throw new Refusal("anthropic-version: header is required");
}

function modelsPage(path: string, { models = MODEL_IDS, contextWindow }: StandInOptions): object | undefined {
  if (!models) return undefined;
  const data = models.map((id, rank) => describeModel(findModel(id, contextWindow), rank));
  if (path === "/v1/models") return { data, has_more: false, first_id: models[0], last_id: models.at(-1) };
  return data[models.findIndex((id) => path === `/v1/models/${id}`)];
}

export function startStandIn(options: StandInOptions): Promise<StandIn> {
  return new StandIn(options).start();
}

export class StandIn {
  url = "";
  /** A key that the stand-in accepts. */
  readonly apiKey: string;
  /** The accepted requests to `/v1/messages`, in order of arrival. */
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
  private readonly foreign: Set<string>;
  private readonly attempts = new Map<string, number>();
  private readonly paused = new Set<string>();

  constructor(private readonly options: StandInOptions) {
    this.apiKey = options.apiKey ?? "stand-in-key";
    this.now = options.now ?? Date.now;
    this.cache = new PromptCache(this.now);
    this.foreign = new Set(options.signatures);
  }

  async start(): Promise<this> {
    this.server = await listen((request, response) => this.serve(request, response), this.options.port);
    this.url = this.server.url;
    return this;
  }

  readonly close = async (): Promise<void> => this.server?.close();

  private async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const raw = await text(request);
    const path = request.url?.split("?")[0] ?? "";
    const isMessage = request.method === "POST" && path === "/v1/messages";
    try {
      checkHeaders(request, this.options.apiKey);
      if (isMessage) {
        this.peakInFlight = Math.max(this.peakInFlight, ++this.inFlight);
        response.once("close", () => this.inFlight--);
        return await this.answer(raw, request.headers, response);
      }
      const page = request.method === "GET" ? modelsPage(path, this.options) : undefined;
      sendJson(response, page ? 200 : 404, page ?? errorBody(404, "Not found"));
    } catch (error) {
      const sent = sendError(response, error);
      if (isMessage) this.rejections.push({ ...sent, raw });
    }
  }

  /** Checks the request, asks the script, sends its reply and bills it. */
  private async answer(raw: string, headers: IncomingHttpHeaders, response: ServerResponse): Promise<void> {
    const betas = String(headers["anthropic-beta"] ?? "");
    const body = parseRequest(raw, betas !== "");
    const model = findModel(body.model, this.options.contextWindow);
    const prompt = readPrompt(body);
    checkRules(body, prompt, model, this.paused.has(prompt.digest));
    checkSignatures(prompt, this.foreign);

    const attempt = (this.attempts.get(prompt.digest) ?? 0) + 1;
    this.attempts.set(prompt.digest, attempt);
    const hangUp = new AbortController();
    const request = new Request(body, raw, headers, prompt.tokens, attempt, hangUp.signal, this.now());
    if (this.options.keepRequests !== false) this.requests.push(request);
    response.once("close", () => {
      if (request.outcome === "pending") request.outcome = "hung-up";
      if (!response.writableEnded) hangUp.abort();
    });

    const cached = this.cache.use(body, betas, prompt, model);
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
      return sendJson(
        response,
        fault.status,
        errorBody(fault.status, fault.message, fault.errorCode),
        reply.headers,
      );

    const id = newId("msg");
    const meter = (usage: Usage): void => {
      const cost = costOf(model, usage);
      this.billed += cost - request.costUsd;
      request.usage = usage;
      request.costUsd = cost;
      request.inputCostUsd = costOf(model, cached.usage);
    };
    cached.commit(id);
    if (reply.recorded === undefined) {
      const room = model.contextWindow - prompt.tokens;
      const output = compose(reply, prompt.digest, Math.min(body.max_tokens, room));
      if (output.stopReason === "max_tokens" && !reply.stopReason && room < body.max_tokens)
        output.stopReason = "model_context_window_exceeded";
      if (output.stopReason === "pause_turn") this.paused.add(output.digest);
      const diagnostics = cached.missReason && { cache_miss_reason: cached.missReason };
      const envelope = {
        id,
        type: "message",
        role: "assistant",
        model: body.model,
        stop_sequence: null,
        diagnostics,
      };
      const deliver = body.stream ? deliverStream : deliverWhole;
      await deliver({ response, reply, output, envelope, input: cached.usage, hungUp: hangUp.signal, meter });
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
