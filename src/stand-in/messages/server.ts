/** A loopback HTTP server that speaks the Messages API, strictly, with scripted replies. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { sendJson } from "./response.js";
import { errorBody } from "./replies.js";
import { MessagesRoute, type MessagesOptions, type Request } from "./route.js";
import { describeModel, findModel, MODEL_IDS } from "./models.js";
import { Refusal } from "./api-types.js";

export interface StandInOptions extends MessagesOptions {
  /** The one key, or bearer token, that is accepted. By default any is. */
  apiKey?: string;
  /** By default a free one. */
  port?: number;
  /** The ids that `GET /v1/models` lists, newest first. False makes it a 404, as on some gateways. */
  models?: string[] | false;
}

export interface Rejection {
  status: number;
  message: string;
  raw: string;
}

export interface StandIn {
  readonly url: string;
  /** A key that it accepts. */
  readonly apiKey: string;
  /** The accepted requests to `/v1/messages`, in order of arrival. */
  readonly requests: Request[];
  /** The ones that it turned away, and those on which the script threw. Injected faults are not here. */
  readonly rejections: Rejection[];
  /** In dollars, with what failed attempts had generated. */
  readonly billed: number;
  readonly inFlight: number;
  readonly peakInFlight: number;
  close(): Promise<void>;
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

export async function startStandIn(options: StandInOptions): Promise<StandIn> {
  const messages = new MessagesRoute(options);
  const rejections: Rejection[] = [];
  let inFlight = 0;
  let peakInFlight = 0;

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const raw = await text(request);
    const path = request.url?.split("?")[0] ?? "";
    const isMessage = request.method === "POST" && path === "/v1/messages";
    try {
      checkHeaders(request, options.apiKey);
      if (isMessage) {
        peakInFlight = Math.max(peakInFlight, ++inFlight);
        response.once("close", () => inFlight--);
        return await messages.answer(raw, request.headers, response);
      }
      const page = request.method === "GET" ? modelsPage(path, options) : undefined;
      sendJson(response, page ? 200 : 404, page ?? errorBody(404, "Not found"));
    } catch (error) {
      const { status, message } = error instanceof Refusal ? error : { status: 500, message: String(error) };
      if (isMessage) rejections.push({ status, message, raw });
      sendJson(response, status, errorBody(status, message));
    }
  }

  const server = createServer(
    (request, response) => void serve(request, response).catch(() => response.destroy()),
  );
  // Closing an idle connection races with a client that reuses it, which would be a fault that nobody scripted.
  server.keepAliveTimeout = 0;
  await once(server.listen({ port: options.port ?? 0, host: "127.0.0.1", backlog: 2048 }), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    apiKey: options.apiKey ?? "stand-in-key",
    requests: messages.requests,
    rejections,
    get billed() {
      return messages.billed;
    },
    get inFlight() {
      return inFlight;
    },
    get peakInFlight() {
      return peakInFlight;
    },
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
