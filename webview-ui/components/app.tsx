import type { VNode } from "preact";
import { useCallback, useEffect, useLayoutEffect, useReducer, useState } from "preact/hooks";
import { COORDINATOR } from "../../src/protocol/agent.js";
import { emptyDraft } from "../../src/protocol/sidebar.js";
import { demoIsOver } from "../../src/protocol/status.js";
import { findAgent } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import type { Filter } from "../rows.js";
import { initialState, reduce, TreeContext } from "../state.js";
import { AgentHeader } from "./agent-header.js";
import { AgentTree } from "./agent-tree.js";
import { Composer } from "./composer.js";
import { Button } from "./controls.js";
import { ConversationView } from "./conversation.js";
import { Pickers } from "./pickers.js";
import { Pinned } from "./pinned.js";
import { Review } from "./review.js";
import { Summary } from "./summary.js";
import { TeamSection } from "./team.js";
import { Welcome } from "./welcome.js";

export function App(): VNode | null {
  const [state, change] = useReducer(reduce, host.kept, initialState);
  const [filter, setFilter] = useState<Filter>({ text: "" });
  const { kept, tree, windowState, conversation } = state;
  const page = tree && kept.page !== undefined ? findAgent(tree, kept.page) : undefined;
  const watched = page?.agentId ?? COORDINATOR;
  const agent = tree && findAgent(tree, watched);
  const open = useCallback((agentId: string | undefined) => change({ type: "open", page: agentId }), []);

  useLayoutEffect(() => {
    const stop = host.listen(change);
    host.post({ type: "ready" });
    return stop;
  }, []);
  const isConnected = windowState !== undefined;
  useEffect(() => host.post({ type: "watch", agentId: watched }), [watched, isConnected]);
  // A layout effect posts the choices before the paint, so that a task sent at once uses the chosen cost cap.
  useLayoutEffect(() => host.post({ type: "choose", choices: kept.choices }), [kept.choices]);
  useEffect(() => host.keep(kept), [kept]);
  useEffect(() => setFilter({ text: "" }), [tree?.sessionId]);

  if (!windowState) return null;
  const applyFilter = (next: Filter): void => {
    setFilter(next);
    open(undefined);
  };
  const leavePage = (event: KeyboardEvent): void => {
    if (event.key === "Escape" && !event.defaultPrevented) open(undefined);
  };
  return (
    <main class="sidebar" onKeyDown={leavePage}>
      {tree ? (
        <TreeContext.Provider key={tree.sessionId} value={tree}>
          <Summary tree={tree} filter={filter} onFilter={applyFilter} />
          <Pinned tree={tree} windowState={windowState} onOpen={open} />
          <AgentTree
            tree={tree}
            hidden={page !== undefined}
            filter={filter}
            onFilter={setFilter}
            onOpen={open}
          />
          <TeamSection tree={tree} hidden={page !== undefined} onOpen={open} />
          {page && <AgentHeader key={watched} tree={tree} agent={page} onBack={() => open(undefined)} />}
          <Review tree={tree} agent={page} comments={windowState.comments} />
          <ConversationView
            key={`conversation ${watched}`}
            agent={agent}
            conversation={conversation?.agentId === watched ? conversation : undefined}
            notices={tree.notices}
            onOpen={open}
          />
        </TreeContext.Provider>
      ) : (
        <Welcome windowState={windowState} />
      )}
      {tree && watched === COORDINATOR && demoIsOver(tree) ? (
        <div class="after-demo">
          <Button primary onPress={() => host.run("newSession")}>
            Start Your Own Task
          </Button>
        </div>
      ) : (
        <Composer
          tree={tree}
          recipient={agent}
          draft={kept.drafts[watched] ?? emptyDraft}
          focusRequests={state.focusRequests}
          onWrite={(draft) => change({ type: "write", to: watched, draft })}
          onAdd={(draft) => change({ type: "compose", to: watched, draft })}
          onSubmit={(draft) => host.post({ type: "submit", to: watched, draft })}
        >
          {watched === COORDINATOR && (
            <Pickers
              tree={tree}
              choices={windowState.defaults && { ...windowState.defaults, ...kept.choices }}
              onChoose={(choices) => change({ type: "choose", choices })}
            />
          )}
        </Composer>
      )}
    </main>
  );
}
