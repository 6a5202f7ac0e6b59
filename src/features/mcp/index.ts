import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import { lazyFetch } from "../../platform/network/fetch.js";
import { Secrets } from "../../platform/secrets.js";
import type { ConnectionContext } from "./connection.js";
import { ProjectServers } from "./project-servers.js";
import { McpServers } from "./servers.js";
import { callTool, toolSearchTool } from "./tool-search-tool.js";

export type { ProjectServers };

type Project = Pick<SessionContext, "setup" | "env" | "skeinHome">;

function contextOf({ setup, env, skeinHome }: Project, secrets: Secrets): ConnectionContext {
  const { proxy, certificates } = setup.current.settings;
  return { setup, env, skeinHome, secrets, fetch: lazyFetch({ proxy, certificates, env }) };
}

export function mcpFeature(context: Project & Pick<SessionContext, "journal" | "inboxes">): Feature {
  const { journal, inboxes } = context;
  const servers = new McpServers({ ...contextOf(context, journal.secrets), journal, inboxes });
  const search = toolSearchTool(servers);
  return {
    tools: () => [search, callTool, ...servers.tools()],
    start: () => servers.start(),
    agents: servers,
    prompts: { firstMessage: (agent) => Promise.resolve(servers.introduction(agent)) },
    close: () => servers.close(),
  };
}

export function projectServers(project: Project): ProjectServers {
  return new ProjectServers(contextOf(project, new Secrets()));
}
