import type { Feature } from "../../kernel/session/feature.js";
import type { Environment } from "../../platform/environment.js";
import type { World } from "./connect.js";
import { launchServer } from "./launch.js";
import type { Connect } from "./link.js";
import { McpServers, type ServerPorts } from "./servers.js";
import { callTool, toolSearchTool } from "./tool-search-tool.js";

export interface McpParts extends Omit<ServerPorts, "connect"> {
  env: Environment;
  /** For servers over HTTP, where the user has a proxy or certificates. */
  fetch?: World["fetch"];
}

export function mcpFeature({ journal, setup, inboxes, env, fetch }: McpParts): Feature {
  const launch: World["launch"] = (server, agentId) =>
    launchServer(server, agentId, { journal, env, provider: setup.current.settings.provider });
  const connect: Connect = async (server, options) =>
    (await import("./connect.js")).connect(server, options, { launch, fetch });
  const servers = new McpServers({ journal, setup, inboxes, connect });
  const search = toolSearchTool((agent, signal) => servers.catalogue(agent, signal));
  return {
    tools: () => [search, callTool, ...servers.tools()],
    start: () => servers.start(),
    agents: servers,
    prompts: { firstMessage: (agent) => Promise.resolve(servers.introduction(agent)) },
    close: () => servers.close(),
  };
}
