import * as z from "zod";
import type { TaskBoard } from "../core/team/board.js";
import { defineHostTool, type HostTool } from "../core/toolkit/tool.js";

export function taskListTool(board: TaskBoard): HostTool {
  return defineHostTool({
    name: "TaskList",
    description: "List the board's tasks, and the agents and background commands that have not ended.",
    input: z.object({}),
    access: () => [],
    subject: () => "",
    repeatable: true,
    run: (_, { agent }) => ({ text: board.list(agent) }),
  });
}
