import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import type { SessionContext } from "../../kernel/session/feature.js";
import type { McpServer } from "../../kernel/setup/setup.js";
import { abortable, timeLimit } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import type { McpClient } from "./client.js";
import { toMcpTools, type McpTool } from "./tool-listing.js";

const PING_MS = 5000;

export type McpContext = Pick<SessionContext, "journal" | "setup" | "inboxes" | "env"> & {
  fetch: typeof fetch;
};

/** The server has restarted and refused the request, so it is safe to send again. */
export class SessionLost extends Error {}

/** The connection to one server. If it is lost, the next use reconnects. */
export class Connection {
  /** The tools that the server last listed. They are kept while it is disconnected. */
  tools: McpTool[] = [];
  instructions?: string;
  private client?: McpClient;
  private opening?: Promise<McpClient>;
  private calls = 0;
  private readonly ending = new AbortController();
  private readonly closings = new Set<Promise<void>>();

  constructor(
    readonly server: McpServer,
    private readonly agentId: string,
    private readonly context: McpContext,
    private readonly onTools: () => void,
  ) {}

  /** Rejects with a message that names the server and the cause. */
  ready(): Promise<McpClient> {
    if (this.client) return Promise.resolve(this.client);
    return (this.opening ??= this.open().finally(() => (this.opening = undefined)));
  }

  async call(tool: string, input: object, signal: AbortSignal): Promise<CallToolResult> {
    return this.attempt(tool, input, signal).catch((error: unknown) => {
      if (error instanceof SessionLost) return this.attempt(tool, input, signal);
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
        agentId: this.agentId,
        signal,
        onToolsChanged: () => client && void this.refresh(client, this.ending.signal).catch(() => undefined),
        onClosed: () => client && this.drop(client),
      });
      this.instructions = client.instructions;
      await this.refresh(client, signal);
      return (this.client = client);
    } catch (error) {
      await client?.close();
      const cause = messageOf(signal.aborted ? signal.reason : error);
      throw new Error(`The MCP server ${this.server.name} is not available: ${cause}`, { cause: error });
    } finally {
      limit.cancel();
    }
  }

  private async refresh(client: McpClient, signal: AbortSignal): Promise<void> {
    this.tools = toMcpTools(this.server.name, await client.listTools(signal));
    this.onTools();
  }

  private async attempt(tool: string, input: object, signal: AbortSignal): Promise<CallToolResult> {
    const client = await abortable(this.ready(), signal);
    const { mcpCallMs, mcpStartMs } = this.context.setup.current.settings;
    const limit = timeLimit(mcpCallMs);
    let isSilent = false;
    this.calls++;
    try {
      return await client.call(tool, input, AbortSignal.any([signal, limit.signal]), limit.extend);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof SessionLost) {
        this.drop(client);
        throw error;
      }
      const { name } = this.server;
      if (!limit.signal.aborted)
        throw new Error(`The call to the MCP server ${name} failed: ${messageOf(error)}`, { cause: error });
      isSilent = true;
      throw new Error(
        `The MCP server ${name} was silent for ${mcpCallMs} ms, the limit mcpCallMs. The call may have had its effect.`,
        { cause: error },
      );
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
