import type { Command } from "./commands.js";
import type { JournalEvent, LiveEvent } from "./events.js";
import type { EntryPage } from "./transcript.js";
import type { Tree } from "./tree.js";

/**
 * - `suspend` lets calls that are changing something finish, for a few seconds, and leaves the rest to a resume.
 * - `interrupt` ends everything at once, and commits the agents' work. A resume goes on from there too.
 */
export type CloseReason = "suspend" | "interrupt";

/** A front end's interface to a session: it sends commands and receives events. */
export interface Session {
  readonly id: string;
  /** The state after applying every event so far. It is up to date when a listener is called. */
  readonly tree: Tree;
  /** Rejects with a message for the user if the command cannot be carried out. */
  send(command: Command): Promise<void>;
  /** Returns the function that ends the subscription. */
  subscribe(listener: (event: JournalEvent | LiveEvent) => void): () => void;
  /** An agent's conversation, from the start or from an earlier page's `next`. */
  transcript(agentId: string, from?: number): Promise<EntryPage>;
  /** Releases threads, processes and the session's lock. Safe to call twice. */
  close(reason?: CloseReason): Promise<void>;
}
