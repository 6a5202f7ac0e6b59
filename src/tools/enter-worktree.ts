import * as z from "zod";
import { defineHostTool, type HostTool } from "../core/toolkit/tool.js";
import { WORKTREE_NAME } from "../core/worktrees/names.js";
import type { WorktreeMoves } from "../core/worktrees/worktrees-port.js";

export function enterWorktreeTool(moves: WorktreeMoves): HostTool<{ name?: string }> {
  return defineHostTool({
    name: "EnterWorktree",
    description:
      "Move into a git worktree of your own: a copy of the checkout as it is now, uncommitted files included, on a new branch. Your later edits and commands happen there, and reach the user's files only when the branch is landed. Use it to try something risky, or when asked to work in isolation. A name that you have used before takes you back to that worktree.",
    input: z.object({
      name: z
        .string()
        .regex(
          WORKTREE_NAME,
          "Use up to 40 letters, digits, dashes and underscores, and start with a letter or digit.",
        )
        .optional()
        .describe("A short name for the worktree and its branch."),
    }),
    access: () => [{ kind: "worktree" }],
    subject: ({ name }) => name ?? "",
    ordered: true,
    rehearse: (_, { agent }) => moves.checkMove(agent.agentId, "enter"),
    run: async ({ name }, { agent, signal }) => ({ text: await moves.enter(agent.agentId, name, signal) }),
  });
}
