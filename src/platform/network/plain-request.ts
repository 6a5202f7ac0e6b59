/**
 * Sends a model request with `node:http`. Node's fetch passes each chunk through web streams, which took about a third
 * of a worker's time, and compiles its own HTTP parser in every thread.
 */
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { buffer } from "node:stream/consumers";

const CONNECT_MS = 10_000;

/**
 * Like fetch with `redirect: "manual"` and a text body, but the `body` of an event stream is only an async iterable.
 * Anthropic's SDK needs no more.
 */
export const plainRequest: typeof fetch = async (input, { method, headers, body, signal } = {}) => {
  const url = new URL(input instanceof Request ? input.url : input);
  const isSecure = url.protocol === "https:";
  const { request } = await (isSecure ? import("node:https") : import("node:http"));
  // Nothing here decompresses, and a request that names no encoding allows any.
  const sent = { ...Object.fromEntries(new Headers(headers)), "accept-encoding": "identity" };
  const outgoing = request(url, { method, headers: sent, signal: signal ?? undefined }).end(body);
  let isConnected = false;
  outgoing.once("socket", (socket) => whenConnected(socket, isSecure, () => (isConnected = true)));
  try {
    const [incoming] = (await once(outgoing, "response")) as [IncomingMessage];
    // A later error reaches whoever reads the body.
    outgoing.on("error", () => undefined);
    return await responseOf(incoming);
  } catch (cause) {
    signal?.throwIfAborted();
    // The system call tells the caller that nothing was sent, so nothing can be billed.
    throw Object.assign(new TypeError("fetch failed", { cause }), !isConnected && { syscall: "connect" });
  }
};

/** Connecting has a time limit, because a host that drops packets would hold the request for minutes. */
function whenConnected(socket: Socket, isSecure: boolean, then: () => void): void {
  if (!socket.connecting) return then();
  const timer = setTimeout(() => socket.destroy(new Error("The connection timed out")), CONNECT_MS);
  const stop = (): void => clearTimeout(timer);
  const connected = isSecure ? "secureConnect" : "connect";
  socket.once(connected, then).once(connected, stop).once("close", stop);
}

async function responseOf(incoming: IncomingMessage): Promise<Response> {
  const headers = Object.entries(incoming.headers).map(([name, value]) => [name, String(value)]);
  const init = { status: incoming.statusCode, headers };
  if (init.status === 200) {
    // Some gateways give a stream another type.
    return incoming.headers["content-type"]?.startsWith("text/event-stream")
      ? Object.defineProperty(new Response(null, init), "body", { value: incoming })
      : new Response(incoming, init);
  }
  // A refusal's status stands even if its body is cut off.
  const bytes = await buffer(incoming).catch(() => undefined);
  return new Response(bytes?.length ? bytes : null, init);
}
