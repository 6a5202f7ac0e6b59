/**
 * Lets a worker thread send its requests with another thread's fetch. An editor gives only its own thread the operating
 * system's proxy and certificate authorities, and has no API that tells what they are.
 */
import type { MessagePort } from "node:worker_threads";
import { codeOf, messageOf } from "../errors.js";

interface Relayed {
  url: string;
  method?: string;
  headers: [string, string][];
  body?: string;
}

/** The fields of an error that say whether anything was sent. Copying an error between threads would lose them. */
interface PlainError {
  message: string;
  code?: string;
  syscall?: unknown;
  cause?: PlainError;
  errors?: PlainError[];
}

type ToHost = { id: number } & ({ type: "send"; request: Relayed } | { type: "abort" });
type ToWorker = { id: number } & (
  | { type: "head"; status: number; headers: [string, string][]; hasBody: boolean }
  | { type: "bytes"; bytes: Uint8Array }
  | { type: "end" }
  | { type: "error"; error: PlainError }
);

function toPlain(error: unknown): PlainError {
  const { syscall, cause } = (error ?? {}) as { syscall?: unknown; cause?: unknown };
  return {
    message: messageOf(error),
    code: codeOf(error),
    syscall,
    cause: cause === undefined ? undefined : toPlain(cause),
    errors: error instanceof AggregateError ? error.errors.map(toPlain) : undefined,
  };
}

function fromPlain({ message, code, syscall, cause, errors }: PlainError): Error {
  const options = cause && { cause: fromPlain(cause) };
  const error = errors
    ? new AggregateError(errors.map(fromPlain), message, options)
    : new Error(message, options);
  return Object.assign(error, { code, syscall });
}

/** The host's end. Requests that are open when the worker goes are aborted, so that no reply is billed unread. */
export function serveFetch(port: MessagePort, send: typeof fetch): void {
  const open = new Map<number, AbortController>();
  const tell = (message: ToWorker): void => port.postMessage(message);
  async function relay(id: number, { url, ...init }: Relayed, signal: AbortSignal): Promise<void> {
    try {
      const { status, headers, body } = await send(url, { ...init, redirect: "manual", signal });
      // A Response cannot be made with such a status, or with every status text, and trying would end the worker.
      if (status < 200 || status > 599) {
        await body?.cancel();
        throw new Error(`it answered with the status ${status}`);
      }
      tell({ id, type: "head", status, headers: [...headers], hasBody: body !== null });
      // A chunk may be a view of a much larger buffer, all of which would be copied.
      for await (const chunk of body ?? [])
        tell({ id, type: "bytes", bytes: new Uint8Array(chunk as Uint8Array) });
      tell({ id, type: "end" });
    } catch (error) {
      tell({ id, type: "error", error: toPlain(error) });
    } finally {
      open.delete(id);
    }
  }
  port.on("message", (message: ToHost) => {
    if (message.type === "abort") return open.get(message.id)?.abort();
    const controller = new AbortController();
    open.set(message.id, controller);
    void relay(message.id, message.request, controller.signal);
  });
  port.on("close", () => open.forEach((controller) => controller.abort()));
  port.unref();
}

/** The worker's end. It follows no redirect, and reads a request's whole body before it sends it. */
export function relayedFetch(port: MessagePort): typeof fetch {
  const open = new Map<number, (message: ToWorker | { type: "aborted"; reason: Error }) => void>();
  const tell = (message: ToHost): void => port.postMessage(message);
  let count = 0;
  port.on("message", (message: ToWorker) => open.get(message.id)?.(message));
  return async (url, { method, headers, body: given, signal } = {}) => {
    const body = typeof given === "string" ? given : given ? await new Response(given).text() : undefined;
    signal?.throwIfAborted();
    const id = count++;
    const close = (): void => {
      open.delete(id);
      signal?.removeEventListener("abort", abort);
    };
    const cancel = (): void => {
      close();
      tell({ id, type: "abort" });
    };
    const abort = (): void => open.get(id)?.({ type: "aborted", reason: signal?.reason as Error });
    signal?.addEventListener("abort", abort);
    return new Promise((resolve, reject) => {
      let stream: ReadableStreamDefaultController<Uint8Array>;
      const bytes = new ReadableStream<Uint8Array>({
        start: (controller) => void (stream = controller),
        cancel,
      });
      open.set(id, (message) => {
        if (message.type === "head") return resolve(new Response(message.hasBody ? bytes : null, message));
        if (message.type === "bytes") return stream.enqueue(message.bytes);
        if (message.type === "aborted") cancel();
        else close();
        if (message.type === "end") return stream.close();
        const error = message.type === "error" ? fromPlain(message.error) : message.reason;
        stream.error(error);
        reject(error);
      });
      tell({
        id,
        type: "send",
        request: { url: new URL(url).href, method, headers: [...new Headers(headers)], body },
      });
    });
  };
}
