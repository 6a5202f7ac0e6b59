import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport, SseError } from "@modelcontextprotocol/sdk/client/sse.js";
import {
  StreamableHTTPClientTransport,
  StreamableHTTPError,
} from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { RequestOptions } from "@modelcontextprotocol/sdk/shared/protocol.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  CallToolResultSchema,
  ErrorCode,
  McpError,
  ToolListChangedNotificationSchema,
  type CallToolResult,
} from "@modelcontextprotocol/sdk/types.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import * as z from "zod";
import type { McpServer } from "../../kernel/setup/setup.js";
import { abortable, within } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { SessionLost, type McpContext } from "./connection.js";
import type { RemoteTool } from "./tool-listing.js";
import { GroupTransport, launchServer } from "./stdio-transport.js";

interface ConnectOptions {
  /** The agent that the journal names as the owner of the server's process. */
  agentId: string;
  /** Aborts the attempt to connect, and has no effect afterwards. */
  signal: AbortSignal;
  onToolsChanged(): void;
  onClosed(): void;
}

/** One connection to a server, from its handshake until it closes. */
export interface McpClient {
  /** The server's own description of how to use it. */
  instructions?: string;
  listTools(signal: AbortSignal): Promise<RemoteTool[]>;
  /** Rejects with `SessionLost` only if the server is known not to have run the call. */
  call(tool: string, input: object, signal: AbortSignal, onProgress: () => void): Promise<CallToolResult>;
  isResponsive(signal: AbortSignal): Promise<boolean>;
  /** Resolves when the server's process, if it has one, has exited. */
  close(): Promise<void>;
}

/** Disables the SDK's timeout. Callers use their own timers, which do not count time while the machine sleeps. */
const NEVER = 2 ** 31 - 1;
const MAX_PAGES = 100;
const DISCONNECT_MS = 1000;

/** This is looser than the SDK's schema, which rejects all of a server's tools if one of them is invalid. */
const toolPage = z.object({
  tools: z.array(
    z.object({
      name: z.string(),
      description: z.string().optional().catch(undefined),
      inputSchema: z.unknown().optional(),
      annotations: z.object({ readOnlyHint: z.boolean() }).optional().catch(undefined),
      execution: z.object({ taskSupport: z.string() }).optional().catch(undefined),
    }),
  ),
  nextCursor: z.string().nullish(),
});

export async function connect(
  server: McpServer,
  context: McpContext,
  options: ConnectOptions,
): Promise<McpClient> {
  if (server.type === "stdio")
    return handshake(await launchServer(server, options.agentId, context), options);
  const [url, init] = [
    new URL(server.url),
    { requestInit: { headers: server.headers }, fetch: context.fetch },
  ];
  const overSse = (): Promise<McpClient> => handshake(new SSEClientTransport(url, init), options);
  if (server.type === "sse") return overSse();
  return handshake(new StreamableHTTPClientTransport(url, init), options).catch((error: Error) => {
    // The MCP specification says to fall back to the older SSE transport on these statuses.
    if (![404, 405].includes(statusOf(error.cause) ?? 0)) throw error;
    return overSse().catch(() => Promise.reject(error));
  });
}

async function handshake(transport: Transport, options: ConnectOptions): Promise<McpClient> {
  const client = new Client({ name: "skein", version: "1" });
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => (closing ??= disconnect(transport));
  const explain = (error: unknown): Error => new Error(causeOf(error, transport), { cause: error });
  try {
    await abortable(client.connect(transport, { timeout: NEVER }), options.signal);
  } catch (error) {
    const explained = explain(error);
    await close();
    throw explained;
  }

  /** The SDK never removes its abort listener, so it would later tell the server to cancel requests already answered. */
  async function request<T>(signal: AbortSignal, send: (options: RequestOptions) => Promise<T>): Promise<T> {
    const own = new AbortController();
    return abortable(send({ signal: own.signal, timeout: NEVER }), signal).finally(() => {
      if (signal.aborted) own.abort(signal.reason);
    });
  }
  // An error reply also shows that the server is alive, since not every server supports ping.
  const isResponsive = (signal: AbortSignal): Promise<boolean> =>
    request(signal, (how) => client.ping(how)).then(
      () => true,
      (error: unknown) => error instanceof McpError && !isClosure(error),
    );

  let isProbing = false;
  client.onclose = () => options.onClosed();
  client.setNotificationHandler(ToolListChangedNotificationSchema, () => options.onToolsChanged());
  // Over HTTP, a broken stream is the only sign that a server has died. Without this check its calls would hang.
  client.onerror = (error) => {
    if (error instanceof SseError) return void close();
    if (isProbing || !error.message.startsWith("SSE stream disconnected")) return;
    isProbing = true;
    void isResponsive(new AbortController().signal).then(async (isAlive) => {
      isProbing = false;
      if (!isAlive) await close();
    });
  };

  return {
    instructions: client.getInstructions(),
    isResponsive,
    close,
    async listTools(signal) {
      const tools: RemoteTool[] = [];
      if (!client.getServerCapabilities()?.tools) return tools;
      for (let pages = 0, cursor: string | undefined; pages < MAX_PAGES; pages++) {
        const message = { method: "tools/list", params: { cursor } };
        const page = await request(signal, (how) => client.request(message, toolPage, how)).catch(
          (error: unknown) => Promise.reject(explain(error)),
        );
        for (const { execution, ...tool } of page.tools) {
          if (execution?.taskSupport !== "required")
            tools.push({ ...tool, hasOddSchema: !isDraft2020(tool.inputSchema ?? {}) });
        }
        if (!page.nextCursor) break;
        cursor = page.nextCursor;
      }
      return tools;
    },
    call: (name, input, signal, onprogress) =>
      request(signal, (how) =>
        client.request({ method: "tools/call", params: { name, arguments: input } }, CallToolResultSchema, {
          ...how,
          onprogress,
        }),
      ).catch((error: unknown) => {
        const isForgotten = transport.sessionId !== undefined && [400, 404].includes(statusOf(error) ?? 0);
        throw isForgotten ? new SessionLost(causeOf(error, transport)) : explain(error);
      }),
  };
}

async function disconnect(transport: Transport): Promise<void> {
  if (transport instanceof StreamableHTTPClientTransport)
    await within(transport.terminateSession(), DISCONNECT_MS);
  // `close` calls `onclose` synchronously, so this yields first to let the caller record that closing has begun.
  await Promise.resolve();
  await transport.close();
}

let ajv: Ajv2020 | undefined;

/** Whether a schema is valid in the one draft that the API accepts, whichever draft it declares. */
function isDraft2020(schema: unknown): boolean {
  return (ajv ??= new Ajv2020()).validate("https://json-schema.org/draft/2020-12/schema", schema);
}

function isClosure(error: unknown): boolean {
  return (
    error instanceof McpError &&
    error.code === Number(ErrorCode.ConnectionClosed) &&
    error.message.endsWith("Connection closed")
  );
}

function statusOf(error: unknown): number | undefined {
  return error instanceof StreamableHTTPError || error instanceof SseError ? error.code : undefined;
}

function causeOf(error: unknown, transport: Transport): string {
  if (transport instanceof GroupTransport && transport.exitReason) return transport.exitReason;
  if (isClosure(error)) return "the connection was lost.";
  const status = statusOf(error);
  if (status === 401 || status === 403) {
    return `it answered ${status}. Skein has no browser sign-in: give the server a token in its "headers".`;
  }
  const below = error instanceof Error && error.cause !== undefined ? ` (${messageOf(error.cause)})` : "";
  return oneLine(messageOf(error) + below, 1000);
}
