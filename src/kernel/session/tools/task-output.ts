import * as z from "zod";
import type { Tasks } from "../tasks.js";
import { defineHostTool, type HostTool } from "../../tools/tool.js";

export function taskOutputTool(tasks: Tasks): HostTool {
  return defineHostTool({
    name: "TaskOutput",
    availability: { coordinator: "any-mode", subagents: "foreground" },
    description:
      "Read a task: an agent's progress or report, or a background command's output. An agent reports by itself, " +
      "so do not poll one with this.",
    input: z.object({
      task_id: z.string(),
      block: z.boolean().default(true).describe("Wait for the task to end."),
      timeout: z.number().min(0).max(600_000).default(30_000).describe("How long to wait, in milliseconds."),
    }),
    access: () => [],
    subject: ({ task_id }) => task_id,
    repeatable: true,
    async run({ task_id, block, timeout }, { agent, yieldSlot, signal }) {
      const taskId = tasks.resolve(agent, task_id);
      if (block && !tasks.isDoneOrIdle(taskId)) {
        yieldSlot();
        await tasks.until(() => tasks.isDoneOrIdle(taskId), timeout, signal);
      }
      return { text: await tasks.describe(taskId) };
    },
  });
}
