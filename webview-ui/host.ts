import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Command } from "../src/protocol/commands.js";
import type { FromSidebar, SidebarAction, CommandTarget, ToSidebar } from "../src/protocol/sidebar.js";
import type { Kept } from "./state.js";

/** The sidebar's one line to the extension. */
export interface Host {
  post(message: FromSidebar): void;
  send(command: Command): void;
  run(action: SidebarAction, target?: CommandTarget): void;
  /** Returns the function that stops listening. */
  listen<Message = ToSidebar>(listener: (message: Message) => void): () => void;
  /** The editor destroys a hidden webview, and gives this back to the next one. */
  kept: Kept | undefined;
  keep(kept: Kept): void;
}

export function connect(): Host {
  const editor = acquireVsCodeApi<Kept>();
  const post = (message: FromSidebar): void => editor.postMessage(message);
  return {
    post,
    send: (command) => post({ type: "command", command }),
    run: (action, target = {}) => post({ type: "action", action, target }),
    listen(listener) {
      const receive = (event: MessageEvent): void => listener(event.data as never);
      addEventListener("message", receive);
      return () => removeEventListener("message", receive);
    },
    kept: editor.getState(),
    keep: (kept) => editor.setState(kept),
  };
}

export const HostContext = createContext<Host | undefined>(undefined);

export function useHost(): Host {
  const host = useContext(HostContext);
  if (!host) throw new Error("The sidebar was drawn outside its HostContext.");
  return host;
}
