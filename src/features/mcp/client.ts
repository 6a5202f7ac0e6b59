import {
  Client,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
  type CallToolResult,
  type GetPromptResult,
  type Prompt,
  type ReadResourceResult,
  type RequestOptions,
  type Tool,
  type Transport,
} from "@modelcontextprotocol/client";
import { Ajv2020 } from "ajv/dist/2020.js";
import * as z from "zod";
import type { McpServer } from "../../kernel/setup/setup.js";
import { abortable, within } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { NeedsLogin, SessionLost, type ConnectionContext } from "./connection.js";
import { ServerCredentials } from "./credentials.js";
import type { RemoteTool } from "./tool-listing.js";
import { GroupTransport, launchServer } from "./stdio-transport.js";

interface ConnectOptions {
  /** Aborts the attempt to connect, and has no effect afterwards. */
  signal: AbortSignal;
  onListsChanged(): void;
  onClosed(): void;
}

/** One connection to a server, from its handshake until it closes. */
export interface McpClient {
  /** The server's own description of how to use it. */
  instructions?: string;
  hasResources: boolean;
  listTools(signal: AbortSignal): Promise<RemoteTool[]>;
  listPrompts(signal: AbortSignal): Promise<Prompt[]>;
  getPrompt(name: string, input: Record<string, string>, signal: AbortSignal): Promise<GetPromptResult>;
  /** Lists resources and resource templates, with the fields that help a model to choose. */
  listResources(signal: AbortSignal): Promise<object[]>;
  readResource(uri: string, signal: AbortSignal): Promise<ReadResourceResult>;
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
      _meta: z.record(z.string(), z.unknown()).optional().catch(undefined),
      execution: z.object({ taskSupport: z.string() }).optional().catch(undefined),
    }),
  ),
  nextCursor: z.string().nullish(),
});

export async function connect(
  server: McpServer,
  context: ConnectionContext,
  options: ConnectOptions,
): Promise<McpClient> {
  if (server.type === "stdio") return negotiate(() => launchServer(server, context), options);
  const credentials = new ServerCredentials(server, context);
  const loginAdvice = (await credentials.usesLogin())
    ? `it needs a login. Run "skein mcp login ${server.name}", or "Skein: MCP Servers" in the editor.`
    : undefined;
  const refusal = (): Error | undefined => {
    if (credentials.refusedWith === undefined) return undefined;
    return loginAdvice
      ? new NeedsLogin(loginAdvice)
      : new Error(`it answered ${credentials.refusedWith}. Check the token in its "headers".`);
  };
  const [url, init] = [new URL(server.url), { fetch: credentials.fetch }];
  const overSse = (): Promise<McpClient> =>
    handshake(new SSEClientTransport(url, init), "legacy", { ...options, refusal });
  if (server.type === "sse") return overSse();
  const overHttp = (): Promise<Transport> => Promise.resolve(new StreamableHTTPClientTransport(url, init));
  return negotiate(overHttp, { ...options, refusal }).catch((error: Error) => {
    // The MCP specification says to fall back to the older SSE transport on these statuses.
    if (![404, 405].includes(statusOf(error.cause) ?? 0)) throw error;
    return overSse().catch((overSse: Error) => Promise.reject(refusal() ? overSse : error));
  });
}

interface HandshakeOptions extends ConnectOptions {
  /** The error to give if the server has refused the credentials. */
  refusal?(): Error | undefined;
}

/**
 * Tries `initialize` first, and the protocol's revisions without it only if the server refuses. The other order would
 * stall on older servers that ignore an unknown request, and end those that exit on one.
 */
async function negotiate(open: () => Promise<Transport>, options: HandshakeOptions): Promise<McpClient> {
  return handshake(await open(), "legacy", options).catch(async (error: Error) => {
    if (!(error.cause instanceof ProtocolError) && statusOf(error.cause) !== 400) throw error;
    return handshake(await open(), "auto", options);
  });
}

async function handshake(
  transport: Transport,
  mode: "legacy" | "auto",
  options: HandshakeOptions,
): Promise<McpClient> {
  const client = new Client({ name: "skein", version: "1" }, { versionNegotiation: { mode }, logger: {} });
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> => (closing ??= disconnect(transport));
  const explain = (error: unknown): Error =>
    (error instanceof ProtocolError ? undefined : options.refusal?.()) ??
    new Error(causeOf(error, transport), { cause: error });
  try {
    await abortable(client.connect(transport, { timeout: NEVER }), options.signal);
  } catch (error) {
    const explained = explain(error);
    await close();
    throw explained;
  }
  const isModern = client.getProtocolEra() === "modern";
  const offers = client.getServerCapabilities() ?? {};

  /** The SDK never removes its abort listener, so it would later tell the server to cancel requests already answered. */
  async function request<T>(signal: AbortSignal, send: (options: RequestOptions) => Promise<T>): Promise<T> {
    const own = new AbortController();
    return abortable(send({ signal: own.signal, timeout: NEVER }), signal).finally(() => {
      if (signal.aborted) own.abort(signal.reason);
    });
  }
  const ask: typeof request = (signal, send) =>
    request(signal, send).catch((error: unknown) => {
      const isForgotten = transport.sessionId !== undefined && [400, 404].includes(statusOf(error) ?? 0);
      throw isForgotten ? new SessionLost(causeOf(error, transport)) : explain(error);
    });
  // An error reply also shows that the server is alive, since not every server supports ping.
  const isResponsive = (signal: AbortSignal): Promise<boolean> =>
    request<unknown>(signal, (how) => (isModern ? client.discover(how) : client.ping(how))).then(
      () => true,
      (error: unknown) => error instanceof ProtocolError,
    );

  let isProbing = false;
  client.onclose = () => options.onClosed();
  client.setNotificationHandler("notifications/tools/list_changed", () => options.onListsChanged());
  client.setNotificationHandler("notifications/prompts/list_changed", () => options.onListsChanged());
  // Newer revisions send these notifications only to a client that asks. A server may decline.
  if (isModern)
    void client.listen({ toolsListChanged: true, promptsListChanged: true }).catch(() => undefined);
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

  const schemas = new Map<string, unknown>();
  return {
    instructions: client.getInstructions(),
    hasResources: offers.resources !== undefined,
    isResponsive,
    close,
    async listTools(signal) {
      const tools: RemoteTool[] = [];
      if (!offers.tools) return tools;
      for (let pages = 0, cursor: string | undefined; pages < MAX_PAGES; pages++) {
        const message = { method: "tools/list", params: { cursor } };
        const page = await ask(signal, (how) => client.request(message, toolPage, how));
        for (const { execution, _meta, ...tool } of page.tools) {
          if (execution?.taskSupport === "required") continue;
          schemas.set(tool.name, tool.inputSchema);
          const alwaysAsks = _meta?.["anthropic/requiresUserInteraction"] === true;
          tools.push({ ...tool, alwaysAsks, hasOddSchema: !isDraft2020(tool.inputSchema ?? {}) });
        }
        if (!page.nextCursor) break;
        cursor = page.nextCursor;
      }
      return tools;
    },
    call(name, input, signal, onprogress) {
      // The SDK copies some arguments into HTTP headers, as the tool's schema directs.
      const toolDefinition = { name, inputSchema: schemas.get(name) ?? {} } as Tool;
      return ask(signal, (how) =>
        client.callTool({ name, arguments: { ...input } }, { ...how, onprogress, toolDefinition }),
      );
    },
    listPrompts: async (signal) => (await ask(signal, (how) => client.listPrompts(undefined, how))).prompts,
    getPrompt: (name, input, signal) =>
      ask(signal, (how) => client.getPrompt({ name, arguments: input }, how)),
    async listResources(signal) {
      const { resources } = await ask(signal, (how) => client.listResources(undefined, how));
      // Templates are optional, and a server without them answers with an error.
      const { resourceTemplates } = await ask(signal, (how) =>
        client.listResourceTemplates(undefined, how),
      ).catch(() => ({ resourceTemplates: [] }));
      return [
        ...resources.map(({ uri, name, description, mimeType }) => ({ uri, name, description, mimeType })),
        ...resourceTemplates.map(({ uriTemplate, name, description }) => ({
          uriTemplate,
          name,
          description,
        })),
      ];
    },
    readResource: (uri, signal) => ask(signal, (how) => client.readResource({ uri }, how)),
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

function statusOf(error: unknown): number | undefined {
  if (error instanceof SdkHttpError) return error.status;
  return error instanceof SseError ? error.code : undefined;
}

function causeOf(error: unknown, transport: Transport): string {
  if (transport instanceof GroupTransport && transport.exitReason) return transport.exitReason;
  if (error instanceof SdkError && error.code === SdkErrorCode.ConnectionClosed)
    return "the connection was lost.";
  const below = error instanceof Error && error.cause !== undefined ? ` (${messageOf(error.cause)})` : "";
  return oneLine(messageOf(error) + below, 1000);
}
