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
  const options = { method, headers: Object.fromEntries(new Headers(headers)), signal: signal ?? undefined };
  const outgoing = request(url, options).end(body);
  outgoing.once("socket", (socket) => limitConnecting(socket, isSecure));
  try {
    const [incoming] = (await once(outgoing, "response")) as [IncomingMessage];
    // A later error reaches whoever reads the body.
    outgoing.on("error", () => undefined);
    return await responseOf(incoming);
  } catch (cause) {
    signal?.throwIfAborted();
    throw new TypeError("fetch failed", { cause });
  }
};

/** Without this, a host that drops packets would hold the request for minutes. The error says that nothing was sent. */
function limitConnecting(socket: Socket, isSecure: boolean): void {
  if (!socket.connecting) return;
  const error = Object.assign(new Error("The connection timed out"), { syscall: "connect" });
  const timer = setTimeout(() => socket.destroy(error), CONNECT_MS);
  const stop = (): void => clearTimeout(timer);
  socket.once(isSecure ? "secureConnect" : "connect", stop).once("close", stop);
}

async function responseOf(incoming: IncomingMessage): Promise<Response> {
  const headers = Object.entries(incoming.headers).map(([name, value]) => [name, String(value)]);
  const init = { status: incoming.statusCode, headers };
  if (init.status === 200 && incoming.headers["content-type"]?.startsWith("text/event-stream"))
    return Object.defineProperty(new Response(null, init), "body", { value: incoming });
  const bytes = await buffer(incoming);
  return new Response(bytes.length > 0 ? bytes : null, init);
}
