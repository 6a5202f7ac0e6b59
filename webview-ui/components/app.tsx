import type { VNode } from "preact";
import { useCallback, useEffect, useLayoutEffect, useReducer, useState } from "preact/hooks";
import { COORDINATOR } from "../../src/protocol/agent.js";
import { findAgent } from "../../src/protocol/tree.js";
import { host, windowId } from "../host.js";
import type { Filter } from "../rows.js";
import { initialState, reduce, TreeContext } from "../state.js";
import type { Screen } from "./shared-panes.js";
import { Sidebar } from "./sidebar.js";
import { WideView } from "./wide-view.js";

/** Holds a view's state, and keeps the extension told of it. The two views differ only in their layout. */
export function App({ isWide }: { isWide: boolean }): VNode | null {
  const [state, change] = useReducer(reduce, host.kept, initialState);
  const [filter, setFilter] = useState<Filter>({ text: "" });
  const { kept, tree, windowState } = state;
  const sessionId = tree?.sessionId;
  const page = tree && kept.page !== undefined ? findAgent(tree, kept.page) : undefined;
  const watched = page?.agentId ?? COORDINATOR;
  const open = useCallback((agentId: string | undefined) => change({ type: "open", page: agentId }), []);

  useLayoutEffect(() => {
    const stop = host.listen(change);
    host.post({ type: "ready", windowId: isWide ? undefined : windowId() });
    return stop;
  }, []);
  useLayoutEffect(() => void (host.sessionId = sessionId), [sessionId]);
  const isConnected = windowState !== undefined;
  useEffect(() => host.post({ type: "watch", agentId: watched }), [watched, isConnected]);
  // A layout effect posts the choices before the paint, so that a task sent at once uses the chosen cost cap.
  const { choices, folder } = kept;
  useLayoutEffect(() => host.post({ type: "choose", choices, folder }), [choices, folder]);
  useEffect(() => host.keep(kept), [kept]);
  useEffect(() => setFilter({ text: "" }), [sessionId]);

  if (!windowState) return null;
  const agent = tree && findAgent(tree, watched);
  const screen: Screen = { ...state, windowState, page, agent, filter, change, open, setFilter };
  const leavePage = (event: KeyboardEvent): void => {
    if (event.key === "Escape" && !event.defaultPrevented) open(undefined);
  };
  return (
    <main
      class={isWide ? "wide" : "sidebar"}
      data-vscode-context={JSON.stringify({ sessionId })}
      onKeyDown={leavePage}
    >
      <TreeContext.Provider value={tree}>
        {isWide ? <WideView {...screen} /> : <Sidebar {...screen} />}
      </TreeContext.Provider>
    </main>
  );
}
