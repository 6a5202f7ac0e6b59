import { Fragment, type VNode } from "preact";
import type { Filter } from "../rows.js";
import { AgentHeader } from "./agent-header.js";
import { AgentTree } from "./agent-tree.js";
import { Pinned } from "./pinned.js";
import { Review } from "./review.js";
import { MessageBox, Transcript, type Screen } from "./shared-panes.js";
import { Sections } from "./sections.js";
import { SessionList } from "./session-list.js";
import { Summary } from "./summary.js";
import { Welcome } from "./welcome.js";

/** The compact view: one column, in which an agent's page covers the tree. */
export function Sidebar(screen: Screen): VNode {
  const { tree, sessions, windowState, page, filter, setFilter, open } = screen;
  const hidden = page !== undefined;
  const applyFilter = (next: Filter): void => {
    setFilter(next);
    open(undefined);
  };
  return (
    <>
      <SessionList sessions={sessions} current={tree?.sessionId} />
      {tree && <Summary tree={tree} sessions={sessions} filter={filter} onFilter={applyFilter} />}
      <Pinned {...screen} />
      {tree ? (
        <Fragment key={tree.sessionId}>
          <AgentTree tree={tree} hidden={hidden} filter={filter} onFilter={setFilter} onOpen={open} />
          <Sections tree={tree} hidden={hidden} onOpen={open} />
          {page && <AgentHeader key={page.agentId} tree={tree} agent={page} onBack={() => open(undefined)} />}
          <Review tree={tree} agent={page} comments={windowState.comments} />
          <Transcript {...screen} />
        </Fragment>
      ) : (
        <Welcome windowState={windowState} isFirst={sessions.length === 0} />
      )}
      <MessageBox {...screen} />
    </>
  );
}
