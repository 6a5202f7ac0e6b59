import { projectServers, type ProjectServers } from "../features/mcp/index.js";
import type { ProjectOptions } from "../kernel/setup/setup.js";
import { openProject } from "./project.js";

export type { ProjectServers };

/** A folder's MCP servers, to list them or to log in to one. */
export async function openMcpServers(options: ProjectOptions): Promise<ProjectServers> {
  return projectServers(await openProject(options));
}
