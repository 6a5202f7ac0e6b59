import * as vscode from "vscode";
import { COORDINATOR } from "../../../protocol/agent.js";
import { costOf, formatCost, parseDollars } from "../../../protocol/format.js";
import { capHoldOf } from "../../../protocol/tree.js";
import type { Commands } from "../commands/table.js";
import { pickAgent } from "./agent-commands.js";
import type { CurrentSession } from "./window-sessions.js";

export function steeringCommands(current: CurrentSession): Commands {
  return {
    async stop({ agentId }) {
      const wanted = { title: "Stop an agent, and all below it", none: "No agent is at work.", agentId };
      const taskId =
        agentId ??
        (await pickAgent(await current.requireTree(), { ...wanted, fits: ({ end }) => !end }))?.agentId;
      if (taskId !== undefined)
        await current.send({ type: "stop", ...(taskId !== COORDINATOR && { taskId }) });
    },
    stopAll: () => current.send({ type: "stop" }),
    interrupt: () => current.send({ type: "interrupt" }),
    resume: () => current.send({ type: "resume" }),

    async raiseCap() {
      const tree = await current.requireTree();
      const { maxCostUsd } = tree;
      const answer = await vscode.window.showInputBox({
        title: "Skein: Change the Cost Cap",
        prompt: `In dollars, for the whole session. It has used ${costOf(tree)} of ${formatCost(maxCostUsd)}.`,
        value: String(Math.max(maxCostUsd * 2, capHoldOf(tree)?.neededCapUsd ?? 0)),
        validateInput: (text) => (parseDollars(text) ? undefined : "Enter an amount above $0."),
      });
      const cap = parseDollars(answer ?? "");
      if (cap !== undefined) await current.send({ type: "setCap", maxCostUsd: cap });
    },
  };
}
