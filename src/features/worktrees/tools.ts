import { join, relative } from "node:path";
import * as z from "zod";
import { Journal } from "../../kernel/journal/journal.js";
import { defineHostTool, type HostTool } from "../../kernel/tools/tool.js";
import { describeLeftBehind, someOf } from "../../protocol/landing.js";
import { labelOf } from "../../protocol/tree.js";
import { agentsSharingFolder, ownFolderOf, WORKTREE_NAME, worktreeOwnerOf } from "./names.js";
import { SessionWorktrees } from "./session-worktrees.js";

/** `worktrees` throws where there is no repository. */
export function enterWorktreeTool(worktrees: () => SessionWorktrees): HostTool<{ name?: string }> {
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
    dryRun: (_, { agent }) => checkEnter(worktrees().journal, agent.agentId),
    run: async ({ name }, { agent, signal }) => ({
      text: await enter(worktrees(), agent.agentId, name, signal),
    }),
  });
}

export function exitWorktreeTool(
  worktrees: () => SessionWorktrees,
): HostTool<{ action?: "keep" | "remove" }> {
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
    dryRun: (_, { agent }) => void folderToLeave(worktrees().journal, agent.agentId),
    run: async ({ action }, { agent }) => ({
      text: await exit(worktrees(), agent.agentId, action === "remove"),
    }),
  });
}

async function enter(
  worktrees: SessionWorktrees,
  agentId: string,
  name: string | undefined,
  signal: AbortSignal,
): Promise<string> {
  const { journal } = worktrees;
  const agent = journal.agent(agentId);
  checkEnter(journal, agentId);
  const notes = await worktrees.enter(agent, name ?? labelOf(agent), signal);
  const { cwd, worktree } = journal.agent(agentId);
  return [`You now work in ${cwd}, on the branch ${worktree?.branch}.`, notes].filter(Boolean).join("\n");
}

async function exit(worktrees: SessionWorktrees, agentId: string, discard: boolean): Promise<string> {
  const { journal, store } = worktrees;
  const agent = journal.agent(agentId);
  const subfolder = relative(folderToLeave(journal, agentId), agent.cwd);
  const cwd = join(worktrees.recordFor(agentId)?.from ?? worktrees.checkout, subfolder);
  const kept = await worktrees.leave(agent);
  if (kept && discard) {
    const files = (await store.changes(kept.branch)).map(({ path }) => path);
    const names = [...files, ...(await store.discard(kept.branch)).map(({ name }) => name)];
    // The user did not choose this discard, so they are told what went.
    const text = `${labelOf(agent)} discarded its work on ${someOf(names, 20)}. To bring it back: skein worktrees restore ${kept.branch}`;
    if (names.length > 0) journal.notice("warning", text, agentId);
  }
  journal.record({ type: "agent.moved", agentId, cwd });
  if (!kept) return `You are back in ${cwd}. Nothing had changed in the worktree, so it was removed.`;
  if (discard) return `You are back in ${cwd}. Your work was discarded, with the branch ${kept.branch}.`;
  const leftBehind = describeLeftBehind(kept.leftBehind ?? []);
  return `You are back in ${cwd}. Your work is on the branch ${kept.branch}. ${leftBehind}`.trim();
}

function checkEnter(journal: Journal, agentId: string): void {
  const { readOnly, cwd } = journal.agent(agentId);
  if (readOnly) throw new Error("You are read-only, so a worktree is of no use to you. Work where you are.");
  if (worktreeOwnerOf(journal.tree, agentId)) throw new Error(`You are already in a worktree, at ${cwd}.`);
  refuseIfShared(journal, agentId);
}

/** Throws if the agent may not leave its worktree now. */
function folderToLeave(journal: Journal, agentId: string): string {
  const agent = journal.agent(agentId);
  if (agent.isolation)
    throw new Error("You were dispatched into this worktree, and cannot leave it. Finish your task here.");
  const folder = ownFolderOf(journal.tree, agent);
  if (!folder) throw new Error("You have not entered a worktree, so there is none to leave.");
  refuseIfShared(journal, agentId);
  return folder;
}

function refuseIfShared({ tree }: Journal, agentId: string): void {
  const names = agentsSharingFolder(tree, agentId).map(labelOf).join(", ");
  if (names)
    throw new Error(
      `Agents that you dispatched still work in your directory: ${names}. Wait for them, or stop them.`,
    );
}
