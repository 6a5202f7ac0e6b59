import { UsageError } from "../../platform/errors.js";
import type { AgentPath, AgentSpec, Mode, PermissionMode } from "../../protocol/agent.js";
import { lineageOf, type Tree } from "../../protocol/tree.js";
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

export interface DispatchContext {
  caller: AgentPath;
  /** A persistent agent's subagents always run in the foreground. */
  callerIsPersistent: boolean;
  /** The paths that this session's features add to the kernel's own. */
  addedPaths: readonly AgentPath[];
  mode: Mode;
  forks: boolean;
  background: boolean;
  definitions: readonly Definition[];
}

export type DispatchKind =
  { path: "fork" } | { path: Exclude<AgentPath, "root" | "job" | "fork">; definition: Definition };

/** Chooses the path that a dispatch takes. If there is none, it throws an error that says what to change. */
export function kindOfDispatch(input: DispatchInput, context: DispatchContext): DispatchKind {
  if (input.cwd !== undefined && input.isolation) {
    throw new Error('Give "cwd" or "isolation", not both: an isolated agent works in a checkout of its own.');
  }
  const definition = findDefinition(context.definitions, input.subagent_type ?? DEFAULT_TYPE);
  const addedPath = (path: Exclude<AgentPath, "root" | "job" | "fork">, cause: string): DispatchKind => {
    if (context.addedPaths.includes(path)) return { path, definition };
    throw new Error(`This session cannot run ${path} agents. Dispatch the task without ${cause}.`);
  };
  if (input.team_name && input.name) return addedPath("teammate", '"team_name"');
  if ((input.isolation ?? definition.isolation) === "remote") return addedPath("remote", "remote isolation");

  const isCoordinator = context.caller === "root";
  const isDelegating = isCoordinator && context.mode === "delegate";
  if (input.subagent_type === undefined && isCoordinator && !isDelegating && context.forks)
    return { path: "fork" };
  const wantsBackground = input.run_in_background || definition.background || isDelegating;
  const mayRunInBackground = context.background && !context.callerIsPersistent;
  return { path: wantsBackground && mayRunInBackground ? "background" : "foreground", definition };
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

/** The coordinator and the agents that models have dispatched. A job keeps a limit of its own. */
function countAgents({ agents }: Tree): number {
  const jobs = new Set<string | null>(
    agents.filter(({ path }) => path === "job").map(({ agentId }) => agentId),
  );
  return agents.filter(({ agentId, parentId }) => !jobs.has(agentId) && !jobs.has(parentId)).length;
}

/** Throws if another child of `parent` would exceed the depth or agent limit, or if its name is taken. */
export function checkDispatch(
  tree: Tree,
  parent: AgentSpec,
  name: string | undefined,
  { maxDepth, maxAgents }: Settings,
  reservedNames: readonly string[],
): void {
  const { agents } = tree;
  const jobsAbove = lineageOf(tree, parent.agentId).filter(({ path }) => path === "job").length;
  if (parent.depth - jobsAbove >= maxDepth)
    throw new UsageError(
      `Agents may be ${maxDepth} levels deep (the "maxDepth" setting), and you are at that depth. Do this yourself.`,
    );
  if (parent.path !== "job" && agents.length > maxAgents && countAgents(tree) > maxAgents) {
    throw new UsageError(
      `This session has had ${maxAgents} agents, the most that the "maxAgents" setting allows. Do this yourself, or send it to one of them.`,
    );
  }
  const wanted = name?.toLowerCase();
  if (wanted && ["user", "skein", ...reservedNames].includes(wanted))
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

/** The failure reason for an agent that has reached its turn limit. */
export function outOfTurns(agent: AgentSpec): string {
  const source = isFork(agent) ? 'the "forkTurns" setting' : '"maxTurns" in its definition';
  return `It reached its turn limit of ${agent.maxTurns} (${source}) before it had finished. A message gives it as many again.`;
}
