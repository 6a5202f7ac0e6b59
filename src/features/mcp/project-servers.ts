import { basename } from "node:path";
import type { McpServer } from "../../kernel/setup/setup.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import type { ServerState } from "../../protocol/mcp.js";
import { Connection, NeedsLogin, type ConnectionContext, type HttpServer } from "./connection.js";
import type { LoginPrompts } from "./login.js";
import { commandOf } from "./prompts.js";
import { SavedLogin } from "./saved-login.js";

/** A project's MCP servers, outside any session. */
export class ProjectServers {
  constructor(private readonly context: ConnectionContext) {}

  /** Connects to each server to find its state, and disconnects again. */
  async list(): Promise<ServerState[]> {
    const { servers, withheld } = this.context.setup.current;
    const nothing = { tools: 0, prompts: [], hasResources: false };
    const problem = "It is off until you trust this folder.";
    const untrusted = withheld.flatMap(({ server: name, file }) =>
      name === undefined ? [] : [{ name, file, state: "untrusted" as const, problem, ...nothing }],
    );
    const unused = this.unused().map((one) => ({ ...one, state: "failed" as const, ...nothing }));
    return [...(await Promise.all(servers.map((server) => this.stateOf(server)))), ...unused, ...untrusted];
  }

  /** The servers that are wrongly written or blocked, and the files of servers that cannot be read. */
  private unused(): { name: string; file: string; problem: string }[] {
    return this.context.setup.current.problems.flatMap(({ server, file, line, severity, message }) => {
      if (server !== undefined) return { name: server, file, problem: message };
      if (severity !== "error" || !file.endsWith("mcp.json")) return [];
      return { name: basename(file), file, problem: `${file}${line ? `:${line}` : ""}: ${message}` };
    });
  }

  /** Resolves to the server's state once the user has logged in. */
  async logIn(name: string, prompts: LoginPrompts): Promise<ServerState> {
    const server = this.remote(name);
    if (new Headers(server.headers).has("authorization")) {
      throw new UsageError(
        `${name} has an Authorization header in ${server.file}, which is used in place of a login. Remove it first.`,
      );
    }
    await (await import("./login.js")).logIn(server, this.context, prompts).catch((error: unknown) => {
      if (error instanceof UsageError || prompts.signal.aborted) throw error;
      const advice = messageOf(error).includes("dynamic client registration")
        ? ` Register an app with the server, and put its id in "oauth": {"clientId": …} in ${server.file}.`
        : "";
      throw new Error(`The login to ${name} failed: ${oneLine(messageOf(error), 400)}${advice}`);
    });
    return this.stateOf(server);
  }

  /** Resolves to false if the user was not logged in. */
  async logOut(name: string): Promise<boolean> {
    return (await import("./login.js")).logOut(this.remote(name), this.context);
  }

  private remote(name: string): HttpServer {
    const { servers, definitions, withheld } = this.context.setup.current;
    const all = [...servers, ...definitions.flatMap(({ privateServers = [] }) => privateServers)];
    const server =
      all.find((one) => one.name === name) ??
      all.find((one) => one.name.toLowerCase() === name.toLowerCase());
    if (server?.type === "stdio") throw new UsageError(`${name} is a local program, and has no login.`);
    if (server) return server;
    if (withheld.some((one) => one.server === name))
      throw new UsageError(`The MCP server ${name} is off until you trust this folder. Run "skein trust".`);
    const unused = this.unused().find((one) => one.name === name);
    if (unused) throw new UsageError(unused.problem);
    const names = all.map((one) => one.name).join(", ") || "none";
    throw new UsageError(`There is no MCP server ${name}. Servers: ${names}.`);
  }

  private async stateOf(server: McpServer): Promise<ServerState> {
    const connection = new Connection(server, this.context);
    const outcome = await connection.ready().then(
      () => ({ state: "connected" as const }),
      (error: Error) => ({
        state: error.cause instanceof NeedsLogin ? ("needs-login" as const) : ("failed" as const),
        problem: this.context.secrets.redact(error.message),
      }),
    );
    await connection.close();
    const saved = server.type === "stdio" ? undefined : new SavedLogin(this.context.skeinHome, server.url);
    return {
      name: server.name,
      file: server.file,
      ...outcome,
      tools: connection.tools.length,
      prompts: connection.prompts.map((prompt) => `/${commandOf(server.name, prompt)}`),
      hasResources: connection.hasResources,
      isLoggedIn: saved && (await saved.read())?.tokens !== undefined,
    };
  }
}
