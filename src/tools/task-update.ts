import * as z from "zod";
import type { TaskBoard } from "../core/team/board.js";
import { defineHostTool, type HostTool } from "../core/toolkit/tool.js";
import { taskFields } from "./task-create.js";

export function taskUpdateTool(board: TaskBoard): HostTool {
  return defineHostTool({
    name: "TaskUpdate",
    description:
      "Change a task on the board, and get its description. Setting in_progress claims it, unless it is another's " +
      "or still waits for other tasks.",
    input: z.object({
      taskId: z.coerce.string(),
      status: z.enum(["pending", "in_progress", "completed", "deleted"]).optional(),
      owner: z.string().optional().describe("A member's name, or empty to give it back."),
      subject: taskFields.subject.optional(),
      description: taskFields.description,
      addBlockedBy: taskFields.ids,
      addBlocks: taskFields.ids,
    }),
    access: () => [],
    subject: ({ taskId, status = "" }) => `#${taskId} ${status}`,
    repeatable: true,
    ordered: true,
    run: (input, { agent }) => ({ text: board.update(agent, input) }),
  });
}
