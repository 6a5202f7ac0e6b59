import type { Feature } from "../../kernel/session/feature.js";
import { lazyFetch } from "../../platform/network/fetch.js";
import type { McpContext } from "./connection.js";
import { McpServers } from "./servers.js";
import { callTool, toolSearchTool } from "./tool-search-tool.js";

export function mcpFeature(context: Omit<McpContext, "fetch">): Feature {
  const { proxy, certificates } = context.setup.current.settings;
  const servers = new McpServers({ ...context, fetch: lazyFetch({ proxy, certificates, env: context.env }) });
  const search = toolSearchTool(servers);
  return {
    tools: () => [search, callTool, ...servers.tools()],
    start: () => servers.start(),
    agents: servers,
    prompts: { firstMessage: (agent) => Promise.resolve(servers.introduction(agent)) },
    close: () => servers.close(),
  };
}
