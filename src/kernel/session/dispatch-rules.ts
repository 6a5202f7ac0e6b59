import { UsageError } from "../../platform/errors.js";
import type { AgentPath, AgentSpec, Mode, PermissionMode } from "../../protocol/agent.js";
import { RESERVED_NAMES } from "../../protocol/team.js";
import type { Tree } from "../../protocol/tree.js";
import type { Settings } from "../setup/settings.js";
import type { Definition } from "../setup/setup.js";
import { isFork } from "./fork.js";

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

/** Throws if the tree has no room for another child of `parent`, or for its name. */
export function checkDispatch(
  { agents }: Tree,
  parent: AgentSpec,
  name: string | undefined,
  { maxDepth, maxAgents }: Settings,
): void {
  if (parent.depth >= maxDepth)
    throw new UsageError(
      `Agents may be ${maxDepth} levels deep (the "maxDepth" setting), and you are at that depth. Do this yourself.`,
    );
  if (agents.length > maxAgents) {
    throw new UsageError(
      `This session has had ${maxAgents} agents, the most that the "maxAgents" setting allows. Do this yourself, or send it to one of them.`,
    );
  }
  const wanted = name?.toLowerCase();
  if (wanted && RESERVED_NAMES.includes(wanted))
    throw new UsageError(`The name "${name}" is taken by Skein itself. Choose another.`);
  if (
    wanted &&
    (/^agent-\d+$/.test(wanted) ||
      agents.some((agent) => wanted === agent.agentId || wanted === agent.name?.toLowerCase()))
  ) {
    throw new UsageError(
      `The name "${name}" is taken. Choose another, or reach that agent with SendMessage.`,
    );
  }
}

/** Why an agent that has had all its turns fails. */
export function outOfTurns(agent: AgentSpec): string {
  const source = isFork(agent) ? 'the "forkTurns" setting' : '"maxTurns" in its definition';
  return `It reached its turn limit of ${agent.maxTurns} (${source}) before it had finished. A message gives it as many again.`;
}
