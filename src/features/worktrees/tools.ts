import * as z from "zod";
import type { WorktreeMoves } from "../../kernel/session/worktrees-port.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import { WORKTREE_NAME } from "./names.js";

export function enterWorktreeTool(moves: WorktreeMoves): HostTool<{ name?: string }> {
  return defineHostTool({
    name: "EnterWorktree",
    availability: { needs: "isRepository" },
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
    dryRun: (_, { agent }) => moves.checkMove(agent.agentId, "enter"),
    run: async ({ name }, { agent, signal }) => ({ text: await moves.enter(agent.agentId, name, signal) }),
  });
}

export function exitWorktreeTool(moves: WorktreeMoves): HostTool<{ action?: "keep" | "remove" }> {
  return defineHostTool({
    name: "ExitWorktree",
    availability: { needs: "isRepository" },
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
    dryRun: (_, { agent }) => moves.checkMove(agent.agentId, "exit"),
    run: async ({ action }, { agent }) => ({ text: await moves.exit(agent.agentId, action === "remove") }),
  });
}
