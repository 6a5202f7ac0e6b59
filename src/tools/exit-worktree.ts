import * as z from "zod";
import { defineHostTool, type HostTool } from "../core/toolkit/tool.js";
import type { WorktreeMoves } from "../core/worktrees/worktrees-port.js";

export function exitWorktreeTool(moves: WorktreeMoves): HostTool<{ action?: "keep" | "remove" }> {
  return defineHostTool({
    name: "ExitWorktree",
    description:
      "Leave the worktree that you entered with EnterWorktree, and go back to where you were. Your work is committed to its branch, ready to be landed. A worktree in which nothing changed is removed.",
    input: z.object({
      action: z
        .enum(["keep", "remove"])
        .optional()
        .describe(
          "keep, the default, leaves the work on its branch. remove discards it; the user can restore it.",
        ),
    }),
    access: ({ action }) => (action === "remove" ? [{ kind: "worktree" }] : []),
    subject: ({ action }) => action ?? "keep",
    ordered: true,
    rehearse: (_, { agent }) => moves.checkMove(agent.agentId, "exit"),
    run: async ({ action }, { agent }) => ({ text: await moves.exit(agent.agentId, action === "remove") }),
  });
}
