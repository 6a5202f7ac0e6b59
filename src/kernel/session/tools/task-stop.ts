import * as z from "zod";
import type { Tasks } from "../tasks.js";
import { defineHostTool, type HostTool } from "../../tools/tool.js";
import { labelOf } from "../../../protocol/tree.js";

export function taskStopTool(tasks: Tasks): HostTool {
  return defineHostTool({
    name: "TaskStop",
    availability: { coordinator: "any-mode", subagents: "foreground" },
    description: "Stop an agent and all below it, or a background command. What it has done so far is kept.",
    input: z.object({ task_id: z.string() }),
    access: () => [],
    subject: ({ task_id }) => task_id,
    repeatable: true,
    async run({ task_id }, { agent }) {
      const taskId = tasks.resolve(agent, task_id);
      if (tasks.hasEnded(taskId)) return { text: `${taskId} had already ended.` };
      await tasks.stop(taskId, `Stopped by its parent (${labelOf(agent)}).`);
      return { text: `${taskId} is stopped.` };
    },
  });
}
