import type { Command } from "../src/protocol/commands.js";
import type { FromSidebar, SidebarAction, CommandTarget, ToSidebar } from "../src/protocol/sidebar.js";
import type { SavedState } from "./state.js";

const editor = acquireVsCodeApi<SavedState>();

/** The webview's connection to the extension. The editor allows only one. */
export const host = {
  /** The session that is drawn. A click acts on it, even if the extension has just moved to another. */
  sessionId: undefined as string | undefined,

  post: (message: FromSidebar): void => editor.postMessage(message),
  send: (command: Command, sessionId?: string): void =>
    host.post({ type: "command", sessionId: sessionId ?? host.sessionId, command }),
  run: (action: SidebarAction, target: CommandTarget = {}): void =>
    host.post({
      type: "action",
      action,
      target: { ...target, sessionId: target.sessionId ?? host.sessionId },
    }),

  /** Returns the function that stops listening. */
  listen(listener: (message: ToSidebar) => void): () => void {
    const receive = (event: MessageEvent<ToSidebar>): void => listener(event.data);
    addEventListener("message", receive);
    return () => removeEventListener("message", receive);
  },

  /** The editor destroys a hidden webview, and gives what it saved to the next one. */
  kept: editor.getState(),
  keep: (kept: SavedState): void => editor.setState(kept),
};

const WINDOW_ID = "skein.windowId";

/** Unlike the editor's own storage, `sessionStorage` is not shared between two windows on one folder. */
export function windowId(): string {
  const fresh = crypto.randomUUID();
  try {
    const id = sessionStorage.getItem(WINDOW_ID) ?? fresh;
    sessionStorage.setItem(WINDOW_ID, id);
    return id;
  } catch {
    // A browser that blocks storage leaves this window's sessions to be opened from the history.
    return fresh;
  }
}
