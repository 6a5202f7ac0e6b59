/** A strict loopback server for Managed Agents. Only tests use it, so it is in no bundle. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { errorBody, listen, Refusal, sendError, sendJson, type LoopbackServer } from "../messages/http.js";
import { StateConflict } from "./schemas.js";
import { Service, type ServiceOptions } from "./service.js";
import { HostedSession } from "./session.js";

const BETA = "managed-agents-2026-04-01";
/** How much of a limit may be used at once. */
const BURST_SECONDS = 3;

/** A status to answer with, or a connection that breaks before the call is carried out, or after. */
export type InjectedFault = number | "drop" | "lose-answer";

type Limit = "creates" | "files" | "others";

export interface ManagedOptions extends ServiceOptions {
  /** Calls a minute: those that create something, those about files, and all others. */
  limits?: Partial<Record<Limit, number>>;
  /** Called for each request, such as `POST /v1/sessions/ID/events`. `count` is 1 for the route's first. */
  injectFault?: (route: string, count: number, body: Buffer) => InjectedFault | undefined;
}

export class ManagedStandIn {
  url = "";
  readonly service: Service;
  /** Calls that no correct client makes, and scripts that threw. */
  readonly rejections: string[] = [];
  /** How often each route was called. */
  readonly calls: Record<string, number> = {};
  /** Calls that were refused for a rate limit. */
  throttled = 0;
  private readonly streams = new Set<ServerResponse>();
  private readonly buckets = new Map<Limit, { tokens: number; at: number }>();
  private server: LoopbackServer | undefined;

  private constructor(readonly options: ManagedOptions) {
    this.service = new Service(options, (error) =>
      this.rejections.push(`The script failed: ${String(error)}`),
    );
  }

  static async start(options: ManagedOptions): Promise<ManagedStandIn> {
    const standIn = new ManagedStandIn(options);
    standIn.server = await listen((request, response) => standIn.serve(request, response));
    standIn.url = standIn.server.url;
    return standIn;
  }

  /** In dollars, for tokens and running time. */
  get billed(): number {
    return this.service.sessions.reduce((sum, { costUsd }) => sum + costUsd, 0);
  }

  get openStreams(): number {
    return this.streams.size;
  }

  dropStreams(): void {
    for (const stream of this.streams) stream.destroy();
  }

  async close(): Promise<void> {
    await this.server?.close();
    await Promise.all([...this.service.live.values()].map((session) => this.service.remove(session)));
  }

  private async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await buffer(request);
    const { pathname, searchParams: query } = new URL(request.url ?? "", this.url);
    const id = pathname.split("/")[3] ?? "";
    const route = `${request.method} ${id ? pathname.replace(id, "ID") : pathname}`;
    const count = (this.calls[route] = (this.calls[route] ?? 0) + 1);
    const fault = this.options.injectFault?.(route, count, body);
    if (fault === "drop") return void response.destroy();
    if (typeof fault === "number") return sendJson(response, fault, errorBody(fault));
    const creates = request.method === "POST" && !id;
    const waitMs = this.throttle(pathname.startsWith("/v1/files") ? "files" : creates ? "creates" : "others");
    if (waitMs > 0) {
      this.throttled++;
      return sendJson(response, 429, errorBody(429), { "retry-after": String(Math.ceil(waitMs / 1000)) });
    }
    try {
      const [parameters, handle] = this.service.routes[route] ?? [];
      if (!parameters || !handle) throw new Refusal(`There is no route ${route}`, 404);
      const { selfHosted } = this.options;
      const keys = [request.headers["x-api-key"], request.headers.authorization?.replace(/^Bearer /, "")];
      if (selfHosted && keys.some((key) => key !== undefined && key !== selfHosted.key))
        throw new Refusal("That is not the server API key", 401);
      if (selfHosted?.lacks === "files" && route.includes("/v1/files"))
        throw new StateConflict("Not found", 404);
      check(request, route, query, parameters);
      const answer = await handle({ id, query, body, contentType: request.headers["content-type"] ?? "" });
      if (fault === "lose-answer") response.destroy();
      else if (answer instanceof HostedSession) this.stream(answer, query.has("event_deltas[]"), response);
      else if (answer instanceof Buffer)
        response.writeHead(200, { "content-type": "application/binary" }).end(answer);
      else sendJson(response, 200, answer);
    } catch (error) {
      const { message } = sendError(response, error);
      if (!(error instanceof StateConflict)) this.rejections.push(`${route}: ${message}`);
    }
  }

  /** Streams the session's new events. Earlier ones are not replayed. */
  private stream(session: HostedSession, hasDeltas: boolean, response: ServerResponse): void {
    const listener = (event: { type: string }): void => {
      if (event.type.startsWith("event_") && !hasDeltas) return;
      response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
      if (event.type === "session.deleted") response.end();
    };
    response.writeHead(200, { "content-type": "text/event-stream" }).write("event: ping\ndata: {}\n\n");
    session.listeners.add(listener);
    this.streams.add(response);
    response.once("close", () => {
      session.listeners.delete(listener);
      this.streams.delete(response);
    });
  }

  /** How long until the call would be taken. */
  private throttle(kind: Limit): number {
    const perMs = (this.options.limits?.[kind] ?? Infinity) / 60_000;
    if (perMs === Infinity) return 0;
    const bucket = this.buckets.get(kind) ?? { tokens: Infinity, at: 0 };
    this.buckets.set(kind, bucket);
    const now = performance.now();
    bucket.tokens = Math.min(perMs * BURST_SECONDS * 1000, bucket.tokens + (now - bucket.at) * perMs);
    bucket.at = now;
    if (bucket.tokens < 1) return (1 - bucket.tokens) / perMs;
    bucket.tokens--;
    return 0;
  }
}

function check(
  { headers, method }: IncomingMessage,
  route: string,
  query: URLSearchParams,
  parameters: string[],
): void {
  if (!headers["x-api-key"] && !headers.authorization) throw new Refusal("x-api-key header is required", 401);
  if (!headers["anthropic-version"]) throw new Refusal("anthropic-version: header is required");
  const needsBeta = !route.includes("/v1/files") || query.has("scope_id");
  if (needsBeta && !String(headers["anthropic-beta"]).split(",").includes(BETA))
    throw new Refusal(`It needs the beta ${BETA}`);
  const known = ["beta", ...parameters, ...(method === "GET" ? ["page", "limit"] : [])];
  const unknown = [...query.keys()].find((name) => !known.includes(name));
  if (unknown) throw new Refusal(`There is no parameter ${unknown}`);
}
