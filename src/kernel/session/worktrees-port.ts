import type { Worktree } from "../../protocol/agent.js";

export interface Snapshot {
  /** A commit with all that the checkout holds: commits, staged, unstaged and untracked files. */
  base: string;
  /** The top of that checkout. */
  from: string;
}

/** What the kernel and the drivers need from the worktrees feature. Errors say what to do next. */
export interface WorktreesPort {
  /** The top of the user's checkout. Undefined where there is no repository, or no git. */
  readonly checkout: string | undefined;
  /** Takes a snapshot of the checkout that holds `cwd`. Calls made at the same moment share one snapshot. */
  snapshot(cwd: string): Promise<Snapshot>;
  /**
   * Gives an agent whose spec has `isolation`, or that has entered a worktree, a worktree that is ready to work
   * in, and records `agent.moved`. It is called before every run of the agent's loop, and is quick when the
   * worktree is there. Returns what the agent must be told, such as that its worktree had gone.
   */
  prepare(agentId: string, signal: AbortSignal): Promise<string | undefined>;
  /**
   * Commits the agent's remaining changes. Returns the worktree if it is kept, as it is when in doubt. Never rejects.
   */
  settle(agentId: string): Promise<Worktree | undefined>;
}
