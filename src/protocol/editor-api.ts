import type { JournalEvent } from "./events.js";
import type { Session } from "./session.js";
import type { SessionChoices } from "./sidebar.js";

/** What other extensions get from `vscode.extensions.getExtension("skein.skein-agents").activate()`. */
export interface SkeinApi {
  readonly version: 1;
  /** Starts a session beside any that are open, with the user's key and settings, and shows it in the sidebar. */
  dispatch(task: string, options?: Partial<SessionChoices> & { cwd?: string }): Promise<Session>;
  /** The session in the sidebar. */
  readonly session: Session | undefined;
  /** All that the window has open. */
  readonly sessions: readonly Session[];
  /** The events of whichever session is in the sidebar. */
  onEvent(listener: (event: JournalEvent) => void): { dispose(): unknown };
}
