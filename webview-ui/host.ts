import type { Command } from "../src/protocol/commands.js";
import type { FromSidebar, SidebarAction, CommandTarget, ToSidebar } from "../src/protocol/sidebar.js";
import type { SavedState } from "./state.js";

const editor = acquireVsCodeApi<SavedState>();

/** The webview's connection to the extension. The editor allows only one. */
export const host = {
  post: (message: FromSidebar): void => editor.postMessage(message),
  send: (command: Command): void => host.post({ type: "command", command }),
  run: (action: SidebarAction, target: CommandTarget = {}): void =>
    host.post({ type: "action", action, target }),

  /** Returns the function that stops listening. */
  listen<Message = ToSidebar>(listener: (message: Message) => void): () => void {
    const receive = (event: MessageEvent<Message>): void => listener(event.data);
    addEventListener("message", receive);
    return () => removeEventListener("message", receive);
  },

  /** The editor destroys a hidden webview, and gives what it saved to the next one. */
  kept: editor.getState(),
  keep: (kept: SavedState): void => editor.setState(kept),
};
