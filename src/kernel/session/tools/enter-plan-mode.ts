import * as z from "zod";
import { defineHostTool, type HostTool } from "../../tools/tool.js";
import type { SessionCore } from "../feature.js";

export function enterPlanModeTool({ journal, questions }: SessionCore): HostTool {
  return defineHostTool({
    name: "EnterPlanMode",
    availability: { subagents: "none", needs: "canAsk" },
    description:
      "Stop all agents from changing anything until the user approves a plan. For a large change with several sound approaches.",
    input: z.object({}),
    access: () => [],
    subject: () => "",
    repeatable: true,
    ordered: true,
    run() {
      if (!questions.canAsk)
        throw new Error("Nobody is there to approve a plan. Choose an approach and go on.");
      journal.record({ type: "session.changed", changes: { permissionMode: "plan" } });
      return { text: "Study the task, then put your plan to the user with ExitPlanMode." };
    },
  });
}
