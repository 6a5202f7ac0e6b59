import * as vscode from "vscode";
import { COORDINATOR } from "../../protocol/agent.js";
import { formatCost, parseDollars } from "../../protocol/format.js";
import type { Commands } from "../commands.js";
import { pickAgent } from "../pick-agent.js";
import type { CurrentSession } from "./current-session.js";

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
      const { costUsd, maxCostUsd } = await current.requireTree();
      const answer = await vscode.window.showInputBox({
        title: "Skein: Change the Cost Cap",
        prompt: `In dollars, for the whole session. It has spent ${formatCost(costUsd)} of ${formatCost(maxCostUsd)}.`,
        value: String(maxCostUsd * 2),
        validateInput: (text) =>
          (parseDollars(text) ?? 0) > costUsd ? undefined : `Enter an amount above ${formatCost(costUsd)}.`,
      });
      const cap = parseDollars(answer ?? "");
      if (cap !== undefined) await current.send({ type: "setCap", maxCostUsd: cap });
    },
  };
}
