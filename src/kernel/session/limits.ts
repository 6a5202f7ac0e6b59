import type { AgentSpec } from "../../protocol/agent.js";
import { RESERVED_NAMES } from "../../protocol/team.js";
import type { Tree } from "../../protocol/tree.js";
import { UsageError } from "../../platform/errors.js";
import type { Settings } from "../setup/settings.js";
import { isFork } from "./fork.js";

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
