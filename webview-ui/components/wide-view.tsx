import { Fragment, type VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { COORDINATOR } from "../../src/protocol/agent.js";
import type { Pane } from "../../src/protocol/sidebar.js";
import { rootJobOf, type Tree } from "../../src/protocol/tree.js";
import { AgentHeader } from "./agent-header.js";
import { AgentTree } from "./agent-tree.js";
import { Changes } from "./changes.js";
import { IconButton, Tabs } from "./controls.js";
import { Pinned } from "./pinned.js";
import { Review } from "./review.js";
import { MessageBox, Transcript, type Screen } from "./shared-panes.js";
import { Sections } from "./sections.js";
import { SessionList } from "./session-list.js";
import { Summary } from "./summary.js";
import { Timeline } from "./timeline.js";
import { Welcome } from "./welcome.js";

const roomForThree = matchMedia("(min-width: 860px)");

function useRoomForThree(): boolean {
  const [fits, setFits] = useState(roomForThree.matches);
  useEffect(() => {
    const update = (): void => setFits(roomForThree.matches);
    update();
    roomForThree.addEventListener("change", update);
    return () => roomForThree.removeEventListener("change", update);
  }, []);
  return fits;
}

/**
 * The tree, the selected agent's conversation, and its changes or the timeline. With little room, the last two share a
 * column.
 */
export function WideView(screen: Screen): VNode {
  const { tree, sessions, windowState, agent, kept, filter, focusRequests, setFilter, open, change } = screen;
  const hasRoom = useRoomForThree();
  const isSplit = hasRoom && !kept.expanded;
  const panes: Pane[] = isSplit ? ["Changes", "Timeline"] : ["Conversation", "Changes", "Timeline"];
  const pane = panes.find((one) => one === kept.pane) ?? (isSplit ? "Changes" : "Conversation");
  const show = (pane: Pane, expanded?: boolean): void => change({ type: "showPane", pane, expanded });
  // A request to write needs the message box, which is under the conversation.
  useLayoutEffect(() => {
    if (focusRequests > 0 && !isSplit) show("Conversation");
  }, [focusRequests]);
  // The tabs move to another column when the layout changes, and the keyboard goes with them.
  const tabs = useRef<HTMLDivElement>(null);
  const wasSplit = useRef(isSplit);
  useLayoutEffect(() => {
    if (wasSplit.current !== isSplit && document.hasFocus() && document.activeElement === document.body)
      tabs.current?.querySelector<HTMLElement>("[aria-selected='true']")?.focus();
    wasSplit.current = isSplit;
  }, [isSplit]);

  const tabBar = (
    <div class="line pane-header" ref={tabs}>
      <Tabs label="Details" tabs={panes} current={pane} onChoose={(one) => show(one)} />
      {hasRoom && (
        <IconButton
          icon={isSplit ? "screen-full" : "split-horizontal"}
          label={isSplit ? "Widen This Column" : "Show Side by Side"}
          onPress={() => show(pane, isSplit)}
        />
      )}
    </div>
  );
  const heading = (tree && agent?.agentId === COORDINATOR && rootJobOf(tree)) || agent;
  const showsConversation = isSplit || pane === "Conversation";
  return (
    <>
      <div class="column overview" hidden={!tree && sessions.length === 0}>
        <SessionList sessions={sessions} current={tree?.sessionId} always />
        {tree && (
          <Fragment key={tree.sessionId}>
            <Summary tree={tree} sessions={sessions} filter={filter} onFilter={setFilter} />
            <AgentTree
              tree={tree}
              selected={agent?.agentId}
              filter={filter}
              onFilter={setFilter}
              onOpen={open}
            />
          </Fragment>
        )}
      </div>
      <div class={tree ? "column" : "column starting"}>
        <Pinned {...screen} />
        {tree && !isSplit && tabBar}
        {!tree ? (
          <Welcome windowState={windowState} isFirst={sessions.length === 0} />
        ) : showsConversation ? (
          <Fragment key={tree.sessionId}>
            {heading && <AgentHeader key={heading.agentId} tree={tree} agent={heading} />}
            <Transcript {...screen} />
          </Fragment>
        ) : (
          <Details key={tree.sessionId} {...screen} tree={tree} pane={pane} />
        )}
        {(!tree || showsConversation) && <MessageBox {...screen} />}
      </div>
      {tree && isSplit && (
        <div class="column">
          {tabBar}
          <Details key={tree.sessionId} {...screen} tree={tree} pane={pane} />
        </div>
      )}
    </>
  );
}

function Details({ tree, pane, page, windowState, open }: Screen & { tree: Tree; pane: Pane }): VNode {
  // The coordinator stands for the whole session.
  const agent = page?.agentId === COORDINATOR ? undefined : page;
  return (
    <div class="pane" role="tabpanel" aria-label={pane}>
      {pane === "Timeline" ? (
        <Timeline tree={tree} selected={agent?.agentId} onOpen={open} />
      ) : (
        <>
          <Sections tree={tree} hidden={agent !== undefined} onOpen={open} />
          <Review tree={tree} agent={agent} comments={windowState.comments} />
          <Changes key={agent?.agentId} tree={tree} agent={agent} />
        </>
      )}
    </div>
  );
}
