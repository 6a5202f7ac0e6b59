import * as z from "zod";
import { defineHostTool } from "../../tools/tool.js";

export const todoWriteTool = defineHostTool({
  name: "TodoWrite",
  description:
    "Replace your to-do list, which the user sees and which outlasts a compaction. For work of several steps.",
  input: z.object({
    todos: z
      .array(
        z.object({
          content: z.string().min(1).max(1000),
          status: z.enum(["pending", "in_progress", "completed"]),
        }),
      )
      .max(200),
  }),
  access: () => [],
  subject: ({ todos }) => todos.find(({ status }) => status === "in_progress")?.content ?? "",
  repeatable: true,
  run: ({ todos }) => ({
    text: `Saved: ${todos.filter(({ status }) => status === "completed").length} of ${todos.length} done.`,
    todos,
  }),
});
