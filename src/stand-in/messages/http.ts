/** The HTTP plumbing that the Messages and Managed Agents stand-ins share. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

/** A request that the service would refuse. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status = 400,
    /** The service's own code for the error. */
    readonly code?: string,
  ) {
    super(message);
  }
}

export interface LoopbackServer {
  readonly url: string;
  /** Stops the server, and drops open connections. */
  close(): Promise<void>;
}

export async function listen(
  serve: (request: IncomingMessage, response: ServerResponse) => Promise<void>,
  port = 0,
): Promise<LoopbackServer> {
  const server = createServer(
    (request, response) => void serve(request, response).catch(() => response.destroy()),
  );
  // Closing an idle connection races with a client that reuses it, which would be a fault that nobody scripted.
  server.keepAliveTimeout = 0;
  await once(server.listen({ port, host: "127.0.0.1", backlog: 2048 }), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

export function sendJson(response: ServerResponse, status: number, body: object, headers = {}): void {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

/** Answers with the error's status, or with a 500 if it is not a `Refusal`. Returns what it sent. */
export function sendError(response: ServerResponse, error: unknown): { status: number; message: string } {
  const { status, message } = error instanceof Refusal ? error : { status: 500, message: String(error) };
  sendJson(response, status, errorBody(status, message));
  return { status, message };
}

const ERROR_TYPES: Record<number, string> = {
  401: "authentication_error",
  402: "billing_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  504: "timeout_error",
  529: "overloaded_error",
};

export function errorBody(status: number, message?: string, errorCode?: string): object {
  const type = ERROR_TYPES[status] ?? (status < 500 ? "invalid_request_error" : "api_error");
  const details = errorCode === undefined ? undefined : { error_code: errorCode };
  return {
    type: "error",
    error: { type, message: message ?? type.replaceAll("_", " "), details },
    request_id: null,
  };
}
