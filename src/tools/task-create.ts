import * as z from "zod";
import type { TaskBoard } from "../core/team/board.js";
import { defineHostTool, type HostTool } from "../core/toolkit/tool.js";

export const taskFields = {
  subject: z.string().min(1).max(200),
  description: z.string().max(16_000).optional(),
  ids: z.array(z.coerce.string()).optional(),
};

export function taskCreateTool(board: TaskBoard): HostTool {
  return defineHostTool({
    name: "TaskCreate",
    description: "Put a task on the board that a team shares. Ids count from 1, in the order of the calls.",
    input: z.object({
      subject: taskFields.subject,
      description: taskFields.description,
      owner: z.string().optional().describe("A member's name. Without one, any member may claim it."),
      blockedBy: taskFields.ids.describe("Tasks that must be completed first."),
    }),
    access: () => [],
    subject: ({ subject }) => subject,
    ordered: true,
    run: (input, { agent }) => ({ text: board.create(agent, input) }),
  });
}
