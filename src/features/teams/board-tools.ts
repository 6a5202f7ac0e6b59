import * as z from "zod";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import type { TaskBoard } from "./board.js";

export const taskFields = {
  subject: z.string().min(1).max(200),
  description: z.string().max(16_000).optional(),
  ids: z.array(z.coerce.string()).optional(),
};

export function taskCreateTool(board: TaskBoard): HostTool {
  return defineHostTool({
    name: "TaskCreate",
    availability: { coordinator: "any-mode", subagents: "foreground", teammates: "always" },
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

export function taskUpdateTool(board: TaskBoard): HostTool {
  return defineHostTool({
    name: "TaskUpdate",
    availability: { coordinator: "any-mode", subagents: "foreground", teammates: "always" },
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

export function taskListTool(board: TaskBoard): HostTool {
  return defineHostTool({
    name: "TaskList",
    availability: { coordinator: "any-mode", subagents: "foreground", teammates: "always" },
    description: "List the board's tasks, and the agents and background commands that have not ended.",
    input: z.object({}),
    access: () => [],
    subject: () => "",
    repeatable: true,
    run: (_, { agent }) => ({ text: board.list(agent) }),
  });
}
