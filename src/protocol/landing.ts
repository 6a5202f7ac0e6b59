import type { JournalEvent } from "./events.js";

export interface FileChange {
  path: string;
  /** The path before a rename. */
  from?: string;
  status: "added" | "modified" | "deleted" | "renamed";
  /** Line counts; absent for a binary file. */
  added?: number;
  removed?: number;
}

export type LandingEvent = { type: "worktree.changed"; agentId: string; files: FileChange[] };

export type LandingCommand = { type: "land"; branches: string[]; check?: string };

export interface LandingState {
  /** What each agent has changed in its worktree. */
  changes: Readonly<Record<string, FileChange[]>>;
}

export const noLanding: LandingState = { changes: {} };

/** Sees every event of the journal. */
export function foldLanding(state: LandingState, event: JournalEvent): LandingState {
  if (event.type !== "worktree.changed") return state;
  return { ...state, changes: { ...state.changes, [event.agentId]: event.files } };
}
