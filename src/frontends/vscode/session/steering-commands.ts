import * as vscode from "vscode";
import { COORDINATOR } from "../../../protocol/agent.js";
import { costOf, dollarsProblem, formatCost, parseDollars } from "../../../protocol/format.js";
import { capHoldOf, findAgent, labelOf, type AgentNode, type Tree } from "../../../protocol/tree.js";
import { Refusal } from "../window/reporter.js";
import type { SessionCommands } from "./editor-session.js";

/** Finds the agent for a command, or lets the user pick one. `none` is the error message if no agent fits. */
export async function pickAgent(
  tree: Tree,
  agentId: string | undefined,
  { fits, title, none }: { fits: (agent: AgentNode) => boolean; title: string; none: string },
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

function itemFor(agent: AgentNode): vscode.QuickPickItem & { agent: AgentNode } {
  return { agent, label: labelOf(agent), description: agent.worktree?.branch ?? agent.agentType };
}

export const steeringCommands: SessionCommands = {
  async stop({ tree, send }, { agentId }) {
    const texts = { title: "Stop an agent, and all below it", none: "No agent is at work." };
    const taskId =
      agentId ?? (await pickAgent(tree, undefined, { ...texts, fits: ({ end }) => !end }))?.agentId;
    if (taskId !== undefined) await send({ type: "stop", ...(taskId !== COORDINATOR && { taskId }) });
  },
  stopAll: ({ send }) => send({ type: "stop" }),
  interrupt: ({ send }) => send({ type: "interrupt" }),
  resume: ({ send }) => send({ type: "resume" }),

  async raiseCap({ tree, send }) {
    const { maxCostUsd } = tree;
    const answer = await vscode.window.showInputBox({
      title: "Skein: Change the Cost Cap",
      prompt: `In dollars, for the whole session. It has used ${costOf(tree)} of ${formatCost(maxCostUsd)}.`,
      value: String(Math.max(maxCostUsd * 2, capHoldOf(tree)?.neededCapUsd ?? 0)),
      validateInput: dollarsProblem,
    });
    const cap = parseDollars(answer ?? "");
    if (cap !== undefined) await send({ type: "setCap", maxCostUsd: cap });
  },
};
