import * as vscode from "vscode";
import { findAgent, labelOf, type AgentNode, type Tree } from "../../../protocol/tree.js";
import { Refusal } from "../window/reporter.js";

interface Wanted {
  /** The agent that the command was run on, if any. */
  agentId: string | undefined;
  fits: (agent: AgentNode) => boolean;
  title: string;
  /** The message when no agent fits. */
  none: string;
}

/** The agent that a command acts on. Undefined if the user changes their mind. */
export async function pickAgent(
  tree: Tree,
  { agentId, fits, title, none }: Wanted,
): Promise<AgentNode | undefined> {
  if (agentId !== undefined) {
    const agent = findAgent(tree, agentId);
    if (!agent || !fits(agent)) throw new Refusal(none);
    return agent;
  }
  const agents = tree.agents.filter(fits);
  if (agents.length === 0) throw new Refusal(none);
  return (await vscode.window.showQuickPick(agents.map(itemFor), { title, matchOnDescription: true }))?.agent;
}

export function itemFor(agent: AgentNode): vscode.QuickPickItem & { agent: AgentNode } {
  return { agent, label: labelOf(agent), description: agent.worktree?.branch ?? agent.agentType };
}
