import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import type { AgentHooks, SessionContext } from "../../kernel/session/feature.js";
import type { Definition, McpServer } from "../../kernel/setup/setup.js";
import { mayCall } from "../../kernel/tools/filter.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import { abortable, within } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { head, oneLine } from "../../platform/text.js";
import { COORDINATOR, type Message } from "../../protocol/agent.js";
import { findAgent, type AgentNode } from "../../protocol/tree.js";
import { journalProcess } from "../processes/index.js";
import { Connection, NeedsLogin, type ConnectionContext } from "./connection.js";
import { withPrompt } from "./prompts.js";
import { RESOURCES, resourceTools, withMentionedResources } from "./resources.js";
import { serverKey, type McpTool } from "./tool-listing.js";
import { toolResultOf } from "./result.js";

/** The server checks the input against its own schema. */
const anyInput = z.record(z.string(), z.unknown());

/** A session's MCP servers: those that all agents share, and those that live as long as one agent. */
export class McpServers implements AgentHooks {
  private shared: Connection[] = [];
  private readonly owned = new Map<string, Connection[]>();
  /** The tools that go in tool lists. They are fixed at the start, so that agents of one type get the same list. */
  private readonly direct = new Set<string>();
  /** Every tool that any server has listed. Whether an agent has that server is checked when it calls the tool. */
  private readonly pool = new Map<string, HostTool>();
  private readonly announced = new Set<string>();
  private readonly closings = new Set<Promise<void>>();
  private unsubscribe?: () => void;
  private hasStarted = false;
  private isClosed = false;

  constructor(private readonly context: ConnectionContext & Pick<SessionContext, "journal" | "inboxes">) {}

  tools(): HostTool[] {
    return [...this.pool.values()];
  }

  async start(): Promise<void> {
    const { setup } = this.context;
    this.unsubscribe = setup.onChange(() => this.syncWithSetup());
    this.syncWithSetup();
    const { settings, definitions } = setup.current;
    const { mcpWaitMs, mcpDirectTools } = settings;
    await within(this.connectErrors(this.shared), mcpWaitMs);
    const offered = this.shared.flatMap(({ tools }) => tools).filter(({ isListable }) => isListable);
    for (const listing of offered.length <= mcpDirectTools ? offered : []) {
      this.direct.add(listing.name);
      this.pool.set(listing.name, this.toolFor(listing));
    }
    const deferred = !this.shared.some(({ hasResources }) => hasResources);
    const hasServers =
      this.shared.length > 0 || definitions.some(({ privateServers }) => privateServers?.length);
    for (const tool of hasServers ? resourceTools((agent, name) => this.withResources(agent, name)) : [])
      this.pool.set(tool.name, { ...tool, deferred });
    this.hasStarted = true;
  }

  async beforeDispatch({ name, requiredServers = [] }: Definition): Promise<void> {
    const required = requiredServers.map((wanted) => {
      const found = this.shared.find(({ server }) => server.name.toLowerCase() === wanted.toLowerCase());
      if (found) return found;
      const choices = this.shared.map(({ server }) => server.name).join(", ") || "none";
      const isWithheld = this.context.setup.current.withheld.some(({ server }) => server === wanted);
      const why = isWithheld ? "is off until the user trusts this folder" : "is not set up";
      throw new Error(`The agent ${name} needs the MCP server ${wanted}, which ${why}. Servers: ${choices}.`);
    });
    const faults = await this.connectErrors(required);
    if (faults.length > 0) throw new Error(`The agent ${name} cannot start. ${faults.join(" ")}`);
  }

  /** Starts the agent's own servers, and fails it if one does not start. */
  async beforeRun(agent: AgentNode, signal: AbortSignal): Promise<void> {
    const faults = await abortable(this.connectErrors(this.ownedBy(agent)), signal);
    if (faults.length > 0) throw new Error(faults.join(" "));
  }

  async beforeUserMessage(agent: AgentNode, message: Message): Promise<Message> {
    const connections = this.connectionsOf(agent);
    return withMentionedResources(await withPrompt(message, connections), connections);
  }

  introduction(agent: AgentNode): string[] {
    return this.connectionsOf(agent).flatMap((connection) => this.describe(connection, agent));
  }

  /** The tools that an agent may call. Servers that have listed none yet are connected first. */
  async searchable(agent: AgentNode, signal: AbortSignal): Promise<{ tools: McpTool[]; faults: string[] }> {
    const connections = this.connectionsOf(agent);
    const unlisted = connections.filter(({ tools }) => tools.length === 0);
    const faults = await abortable(this.connectErrors(unlisted), signal);
    const tools = connections.flatMap(({ tools }) => tools).filter(({ name }) => mayCall(agent, name));
    return { tools, faults };
  }

  async cleanUp({ agentId }: AgentNode): Promise<void> {
    const connections = this.owned.get(agentId) ?? [];
    this.owned.delete(agentId);
    await Promise.all(connections.map((connection) => this.end(connection)));
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.unsubscribe?.();
    for (const connection of [...this.shared, ...[...this.owned.values()].flat()]) void this.end(connection);
    await Promise.all(this.closings);
  }

  /** Starts and stops servers to match the current config files and the folder's trust. */
  private syncWithSetup(): void {
    const { journal, setup } = this.context;
    const wanted = [
      ...new Map(setup.current.servers.map((server) => [serverKey(server.name), server])).values(),
    ];
    const old = this.shared;
    this.shared = wanted.map((server) => {
      const kept = old.find((connection) => isDeepStrictEqual(connection.server, server));
      if (kept) return kept;
      const connection = this.connection(server, COORDINATOR);
      connection.ready().catch((error: unknown) => {
        if (!this.isClosed && this.shared.includes(connection)) journal.notice("warning", messageOf(error));
      });
      return connection;
    });
    for (const connection of old) if (!this.shared.includes(connection)) void this.end(connection);
    for (const [agentId, connections] of this.owned) {
      const names = this.privateServersOf(journal.agent(agentId)).map(({ name }) => name);
      const gone = connections.filter(({ server }) => !names.includes(server.name));
      for (const connection of gone) void this.end(connection);
    }
  }

  private privateServersOf({ parentId, agentType }: AgentNode): McpServer[] {
    const { definitions } = this.context.setup.current;
    return definitions.find(({ name }) => parentId !== null && name === agentType)?.privateServers ?? [];
  }

  private ownedBy(agent: AgentNode): Connection[] {
    const { agentId } = agent;
    const servers = this.isClosed ? [] : this.privateServersOf(agent);
    const connections = this.owned.get(agentId) ?? servers.map((server) => this.connection(server, agentId));
    if (connections.length > 0) this.owned.set(agentId, connections);
    return connections;
  }

  /** An agent's own server hides a shared one with the same name. */
  private connectionsOf(agent: AgentNode): Connection[] {
    const all = [...this.shared, ...(this.owned.get(agent.agentId) ?? [])];
    return [...new Map(all.map((connection) => [serverKey(connection.server.name), connection])).values()];
  }

  private connection(server: McpServer, agentId: string): Connection {
    const { journal } = this.context;
    const context: ConnectionContext = {
      ...this.context,
      track: (group) => journalProcess(journal, agentId, group),
    };
    const connection = new Connection(server, context, () => {
      for (const listing of connection.tools)
        if (!this.direct.has(listing.name))
          this.pool.set(listing.name, { ...this.toolFor(listing), deferred: true });
      if (agentId === COORDINATOR) this.announce(connection);
    });
    return connection;
  }

  /** Tells the coordinator, in a note, about tools that were listed after it started. */
  private announce(connection: Connection): void {
    const fresh = connection.tools.filter(({ name }) => !this.announced.has(name));
    for (const { name } of fresh) this.announced.add(name);
    const coordinator = findAgent(this.context.journal.tree, COORDINATOR);
    if (fresh.length === 0 || this.isClosed || !this.hasStarted || coordinator?.startedAt === undefined)
      return;
    for (const text of this.describe(connection, coordinator))
      this.context.inboxes.deliver(COORDINATOR, { kind: "note", text }, false);
  }

  private describe(connection: Connection, agent: AgentNode): string[] {
    const { server, tools, instructions, hasResources, failure } = connection;
    const mayRead = mayCall(agent, `mcp__${serverKey(server.name)}__${RESOURCES}`);
    const route = this.pool.get("ReadMcpResourceTool")?.deferred ? ", through CallTool" : "";
    const usable = tools.filter(({ name }) => mayCall(agent, name));
    const hidden = usable.filter(({ name }) => !this.direct.has(name)).map(({ tool }) => tool);
    const lines = [
      hidden.length > 0 &&
        `The MCP server ${server.name} has ${hidden.length} tools for you to find with ToolSearch: ${oneLine(hidden.join(", "), 1500)}`,
      hasResources &&
        mayRead &&
        mayCall(agent, "ReadMcpResourceTool") &&
        `The MCP server ${server.name} has resources. Use ListMcpResourcesTool({server}) and ReadMcpResourceTool({server, uri})${route}.`,
      failure?.cause instanceof NeedsLogin &&
        mayRead &&
        `The MCP server ${server.name} needs the user to log in. Once they have, ToolSearch finds its tools.`,
      usable.length > 0 &&
        instructions &&
        `The MCP server ${server.name} says of itself:\n${head(instructions, 2048)}`,
    ].filter(Boolean);
    return lines.length > 0 ? [lines.join("\n")] : [];
  }

  private connectionFor(agent: AgentNode, key: string): Connection {
    const connection = this.connectionsOf(agent).find(({ server }) => serverKey(server.name) === key);
    if (connection) return connection;
    throw new Error(`You have no MCP server ${key}: it is another agent's own, or has been removed.`);
  }

  private withResources(agent: AgentNode, name: string): Connection {
    if (mayCall(agent, `mcp__${serverKey(name)}__${RESOURCES}`))
      return this.connectionFor(agent, serverKey(name));
    throw new Error(`Your tools do not include the resources of the MCP server ${name}.`);
  }

  private toolFor({ name, server, tool, description, schema, readOnly, alwaysAsks }: McpTool): HostTool {
    return defineHostTool({
      name,
      description,
      schema,
      input: anyInput,
      access: () => [{ kind: "mcp", server, tool, readOnly, alwaysAsks }],
      subject: (input) => oneLine(JSON.stringify(input)),
      preview: (input) => `${name} ${JSON.stringify(input, null, 2)}`,
      dryRun: (_, { agent }) => this.connectionFor(agent, server),
      run: async (input, { agent, signal }) => {
        const connection = this.connectionFor(agent, server);
        await abortable(connection.ready(), signal);
        const listing = connection.tools.find((offered) => offered.name === name);
        if (!listing)
          throw new Error(`The MCP server ${server} has no tool ${tool} now. Find another with ToolSearch.`);
        return toolResultOf(await connection.call(listing.remoteName, input, signal));
      },
    });
  }

  private async connectErrors(connections: Connection[]): Promise<string[]> {
    const settled = await Promise.allSettled(connections.map((connection) => connection.ready()));
    return settled.flatMap((one) => (one.status === "rejected" ? [messageOf(one.reason)] : []));
  }

  private end(connection: Connection): Promise<void> {
    const closing = connection.close().finally(() => this.closings.delete(closing));
    this.closings.add(closing);
    return closing;
  }
}
