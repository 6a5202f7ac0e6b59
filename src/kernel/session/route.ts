import type { AgentPath, Mode, PermissionMode } from "../../protocol/agent.js";
import type { Definition } from "../setup/setup.js";

export const DEFAULT_TYPE = "general-purpose";

/** The Agent tool's input. */
export interface DispatchInput {
  description: string;
  prompt: string;
  subagent_type?: string;
  model?: string;
  run_in_background?: boolean;
  isolation?: "worktree" | "remote";
  cwd?: string;
  name?: string;
  team_name?: string;
  mode?: PermissionMode;
  branches?: string[];
}

export interface RouteContext {
  caller: AgentPath;
  mode: Mode;
  forks: boolean;
  background: boolean;
  definitions: readonly Definition[];
}

export type Route = { path: "fork" } | { path: Exclude<AgentPath, "root" | "fork">; definition: Definition };

/** Throws an error that names the valid choices. */
export function routeDispatch(input: DispatchInput, context: RouteContext): Route {
  if (input.cwd !== undefined && input.isolation) {
    throw new Error('Give "cwd" or "isolation", not both: an isolated agent works in a checkout of its own.');
  }
  const definition = findDefinition(context.definitions, input.subagent_type ?? DEFAULT_TYPE);
  if (input.team_name && input.name) return { path: "teammate", definition };
  if ((input.isolation ?? definition.isolation) === "remote") return { path: "remote", definition };

  const isCoordinator = context.caller === "root";
  const isDelegating = isCoordinator && context.mode === "delegate";
  if (input.subagent_type === undefined && isCoordinator && !isDelegating && context.forks)
    return { path: "fork" };
  const wantsBackground = input.run_in_background || definition.background || isDelegating;
  const mayDetach = context.background && context.caller !== "teammate";
  return { path: wantsBackground && mayDetach ? "background" : "foreground", definition };
}

export function findDefinition(definitions: readonly Definition[], type: string): Definition {
  const found =
    definitions.find(({ name }) => name === type) ??
    definitions.find(({ name }) => name.toLowerCase() === type.toLowerCase());
  if (found) return found;
  throw new Error(
    `There is no agent type "${type}". The types are: ${definitions.map(({ name }) => name).join(", ")}.`,
  );
}
