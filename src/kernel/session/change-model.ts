import { UsageError } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { findAgent, isLive, stoppedByFault, type AgentNode } from "../../protocol/tree.js";
import type { SessionCore } from "./feature.js";

type Deps = Pick<SessionCore, "journal" | "models">;

/** A remote or external agent keeps its own conversation, so Skein cannot move it. A job asks no model. */
export function runsHere({ path }: AgentNode): boolean {
  return ["root", "foreground", "background", "fork", "teammate"].includes(path);
}

/**
 * Moves one agent, or by default the session, to another model. When the session leaves a provider, so do the
 * unfinished agents that were on it: the usual reason to leave is that it has stopped working.
 */
export async function changeModel(deps: Deps, name: string, agentId = COORDINATOR): Promise<void> {
  const { journal, models } = deps;
  const move = (agent: AgentNode, model: string): void => {
    if (agent.model !== model) journal.record({ type: "agent.modelChanged", agentId: agent.agentId, model });
  };
  if (agentId !== COORDINATOR) {
    const agent = findAgent(journal.tree, agentId);
    if (!agent) throw new UsageError(`This session has no agent ${agentId}.`);
    if (!runsHere(agent)) throw new UsageError(`${agentId} runs elsewhere, so its model cannot change.`);
    const model = await models.resolve(name, agent.model);
    return move(journal.agent(agentId), model);
  }

  const model = await models.resolve(name, journal.tree.model);
  const { tree } = journal;
  if (model === tree.model) return;
  const providerOf = (one: string): string => models.locate(one).provider;
  const left = providerOf(model) === providerOf(tree.model) ? undefined : providerOf(tree.model);
  const aliases = left ? models.aliasesBeside(model) : tree.aliases;
  journal.record({ type: "session.changed", changes: { model, aliases } });
  const stopped = stoppedByFault(tree);
  // A job's model is the one that its later agents inherit.
  for (const agent of tree.agents.filter((one) => runsHere(one) || one.path === "job")) {
    const follows = providerOf(agent.model) === left && (isLive(agent) || stopped.includes(agent));
    if (agent.agentId !== COORDINATOR && !follows) continue;
    // An explorer on the old provider's small model gets the new provider's small model.
    const isSmall = agent.model !== tree.model && agent.model === tree.aliases?.haiku;
    move(agent, (isSmall ? aliases?.haiku : undefined) ?? model);
  }
}
