import type { CallToolResult, Prompt } from "@modelcontextprotocol/client";
import type { SessionContext } from "../../kernel/session/feature.js";
import type { McpServer } from "../../kernel/setup/setup.js";
import { abortable, timeLimit } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import type { ProcessGroup } from "../../platform/process/process-group.js";
import type { Secrets } from "../../platform/secrets.js";
import type { McpClient } from "./client.js";
import { toMcpTools, type McpTool } from "./tool-listing.js";

const PING_MS = 5000;

export type HttpServer = Extract<McpServer, { type: "http" | "sse" }>;

export interface ConnectionContext extends Pick<SessionContext, "setup" | "env" | "skeinHome"> {
  fetch: typeof fetch;
  /** Tokens are added here, so that they are redacted. */
  secrets: Secrets;
  /** A session journals a server's process, so that a resume can end it if Skein crashes. */
  track?: (group: ProcessGroup) => ProcessGroup;
}

type Request<T> = (client: McpClient, signal: AbortSignal, onProgress: () => void) => Promise<T>;

export class NeedsLogin extends Error {}

/** The server has restarted and refused the request, so it is safe to send again. */
export class SessionLost extends Error {}

/** The connection to one server. If it is lost, the next use reconnects. */
export class Connection {
  /** The tools that the server last listed. They are kept while it is disconnected. */
  tools: McpTool[] = [];
  prompts: Prompt[] = [];
  hasResources = false;
  instructions?: string;
  /** Why the latest attempt to connect failed. */
  failure?: Error;
  private client?: McpClient;
  private opening?: Promise<McpClient>;
  private calls = 0;
  private readonly ending = new AbortController();
  private readonly closings = new Set<Promise<void>>();

  constructor(
    readonly server: McpServer,
    private readonly context: ConnectionContext,
    private readonly onListed: () => void = () => undefined,
  ) {}

  /** Rejects with a message that names the server and the cause. */
  ready(): Promise<McpClient> {
    if (this.client) return Promise.resolve(this.client);
    return (this.opening ??= this.open().finally(() => (this.opening = undefined)));
  }

  call(tool: string, input: object, signal: AbortSignal): Promise<CallToolResult> {
    return this.ask((client, limit, onProgress) => client.call(tool, input, limit, onProgress), signal);
  }

  /** Sends a request, under the time limit for calls. */
  ask<T>(request: Request<T>, signal: AbortSignal = this.ending.signal): Promise<T> {
    return this.attempt(request, signal).catch((error: unknown) => {
      if (error instanceof SessionLost) return this.attempt(request, signal);
      throw error;
    });
  }

  async close(): Promise<void> {
    this.ending.abort(new Error("it is no longer in use"));
    await this.opening?.catch(() => undefined);
    if (this.client) this.drop(this.client);
    await Promise.all(this.closings);
  }

  private async open(): Promise<McpClient> {
    const { mcpStartMs } = this.context.setup.current.settings;
    const limit = timeLimit(mcpStartMs, `it did not answer in ${mcpStartMs} ms, the limit mcpStartMs`);
    const signal = AbortSignal.any([limit.signal, this.ending.signal]);
    let client: McpClient | undefined;
    try {
      signal.throwIfAborted();
      // The MCP SDK is slow to load, and most sessions have no server.
      const { connect } = await import("./client.js");
      client = await connect(this.server, this.context, {
        signal,
        onListsChanged: () => client && void this.refresh(client, this.ending.signal).catch(() => undefined),
        onClosed: () => client && this.drop(client),
      });
      this.instructions = client.instructions;
      this.hasResources = client.hasResources;
      this.failure = undefined;
      await this.refresh(client, signal);
      return (this.client = client);
    } catch (error) {
      await client?.close();
      const cause = messageOf(signal.aborted ? signal.reason : error);
      this.failure = new Error(`The MCP server ${this.server.name} is not available: ${cause}`, {
        cause: error,
      });
      throw this.failure;
    } finally {
      limit.cancel();
    }
  }

  private async refresh(client: McpClient, signal: AbortSignal): Promise<void> {
    // A server whose prompts cannot be listed is still of use for its tools.
    const prompts = client.listPrompts(signal).catch(() => this.prompts);
    const tools = toMcpTools(this.server.name, await client.listTools(signal));
    [this.tools, this.prompts] = [tools, await prompts];
    this.onListed();
  }

  private async attempt<T>(request: Request<T>, signal: AbortSignal): Promise<T> {
    const client = await abortable(this.ready(), signal);
    const { mcpCallMs, mcpStartMs } = this.context.setup.current.settings;
    const { name, timeoutMs } = this.server;
    const limit = timeLimit(timeoutMs ?? mcpCallMs);
    let isSilent = false;
    this.calls++;
    try {
      return await request(client, AbortSignal.any([signal, limit.signal]), limit.extend);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof SessionLost) {
        this.drop(client);
        throw error;
      }
      if (!limit.signal.aborted)
        throw new Error(`The call to the MCP server ${name} failed: ${messageOf(error)}`, { cause: error });
      isSilent = true;
      const waited = timeoutMs ? `${timeoutMs} ms, its timeout` : `${mcpCallMs} ms, the limit mcpCallMs`;
      throw new Error(`The MCP server ${name} was silent for ${waited}. The call may have had its effect.`, {
        cause: error,
      });
    } finally {
      this.calls--;
      limit.cancel();
      if (isSilent) await this.dropIfStuck(client, Math.min(mcpStartMs, PING_MS), signal);
    }
  }

  /** Disconnects a server that does not answer a ping, unless it is working on another agent's call. */
  private async dropIfStuck(client: McpClient, ms: number, signal: AbortSignal): Promise<void> {
    const limit = timeLimit(ms);
    const isResponsive = await client
      .isResponsive(AbortSignal.any([signal, limit.signal]))
      .finally(limit.cancel);
    if (!isResponsive && !signal.aborted && this.calls === 0) this.drop(client);
  }

  private drop(client: McpClient): void {
    if (this.client !== client) return;
    this.client = undefined;
    const closing = client.close().finally(() => this.closings.delete(closing));
    this.closings.add(closing);
  }
}
