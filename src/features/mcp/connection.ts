import { messageOf } from "../../platform/errors.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { McpServer } from "../../kernel/setup/setup.js";
import { abortable, afterAwake } from "../../platform/async.js";
import { SessionLost, type Connect, type McpLink, type RemoteResult } from "./link.js";
import { listingsOf, type Listing } from "./listing.js";

const PING_MS = 5000;

export interface ConnectionPorts {
  connect: Connect;
  settings(): Pick<Settings, "mcpStartMs" | "mcpCallMs">;
}

/** A server for as long as it is wanted. Whenever its link is lost, the next use makes a new one. */
export class Connection {
  /** As last heard. They stay while the server is away. */
  tools: Listing[] = [];
  instructions?: string;
  private link?: McpLink;
  private opening?: Promise<McpLink>;
  private calls = 0;
  private readonly ending = new AbortController();
  private readonly closings = new Set<Promise<void>>();

  constructor(
    readonly server: McpServer,
    private readonly agentId: string,
    private readonly ports: ConnectionPorts,
    private readonly onTools: () => void = () => undefined,
  ) {}

  /** Rejects with a message that names the server and the cause. */
  ready(): Promise<McpLink> {
    if (this.link) return Promise.resolve(this.link);
    return (this.opening ??= this.open().finally(() => (this.opening = undefined)));
  }

  async call(tool: string, input: Record<string, unknown>, signal: AbortSignal): Promise<RemoteResult> {
    return this.attempt(tool, input, signal).catch((error: unknown) => {
      if (error instanceof SessionLost) return this.attempt(tool, input, signal);
      throw error;
    });
  }

  async close(): Promise<void> {
    this.ending.abort(new Error("it is no longer in use"));
    await this.opening?.catch(() => undefined);
    if (this.link) this.drop(this.link);
    await Promise.all(this.closings);
  }

  private async open(): Promise<McpLink> {
    const { mcpStartMs } = this.ports.settings();
    const limit = deadline(mcpStartMs, `it did not answer in ${mcpStartMs} ms, the limit mcpStartMs`);
    const signal = AbortSignal.any([limit.signal, this.ending.signal]);
    let link: McpLink | undefined;
    try {
      signal.throwIfAborted();
      link = await this.ports.connect(this.server, {
        agentId: this.agentId,
        signal,
        onToolsChanged: () => link && void this.refresh(link, this.ending.signal).catch(() => undefined),
        onClosed: () => link && this.drop(link),
      });
      this.instructions = link.instructions;
      await this.refresh(link, signal);
      return (this.link = link);
    } catch (error) {
      await link?.close();
      const cause = messageOf(signal.aborted ? signal.reason : error);
      throw new Error(`The MCP server ${this.server.name} is not available: ${cause}`, { cause: error });
    } finally {
      limit.cancel();
    }
  }

  private async refresh(link: McpLink, signal: AbortSignal): Promise<void> {
    this.tools = listingsOf(this.server.name, await link.listTools(signal));
    this.onTools();
  }

  private async attempt(
    tool: string,
    input: Record<string, unknown>,
    signal: AbortSignal,
  ): Promise<RemoteResult> {
    const link = await abortable(this.ready(), signal);
    const { mcpCallMs, mcpStartMs } = this.ports.settings();
    const limit = deadline(mcpCallMs, "");
    let isSilent = false;
    this.calls++;
    try {
      return await link.call(tool, input, AbortSignal.any([signal, limit.signal]), limit.extend);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof SessionLost) {
        this.drop(link);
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
      if (isSilent) await this.dropIfStuck(link, Math.min(mcpStartMs, PING_MS), signal);
    }
  }

  /** A server that is at work on another agent's call is left to it. */
  private async dropIfStuck(link: McpLink, ms: number, signal: AbortSignal): Promise<void> {
    const limit = deadline(ms, "");
    const isResponsive = await link
      .isResponsive(AbortSignal.any([signal, limit.signal]))
      .finally(limit.cancel);
    if (!isResponsive && !signal.aborted && this.calls === 0) this.drop(link);
  }

  private drop(link: McpLink): void {
    if (this.link !== link) return;
    this.link = undefined;
    const closing = link.close().finally(() => this.closings.delete(closing));
    this.closings.add(closing);
  }
}

function deadline(
  ms: number,
  reason: string,
): { signal: AbortSignal; extend: () => void; cancel: () => void } {
  const late = new AbortController();
  const begin = (): (() => void) => afterAwake(ms, () => late.abort(new Error(reason)));
  let stop = begin();
  const extend = (): void => {
    stop();
    stop = begin();
  };
  return { signal: late.signal, extend, cancel: () => stop() };
}
