/** The parts that the sidebar and the wide view lay out. */
import type { VNode } from "preact";
import { COORDINATOR } from "../../src/protocol/agent.js";
import { emptyDraft, type WindowState } from "../../src/protocol/sidebar.js";
import { demoIsOver } from "../../src/protocol/status.js";
import { rootJobOf, type AgentNode } from "../../src/protocol/tree.js";
import { host } from "../host.js";
import type { Filter } from "../rows.js";
import type { Change, State } from "../state.js";
import { Composer } from "./composer.js";
import { Button } from "./controls.js";
import { ConversationView } from "./conversation.js";
import { FolderPicker, Pickers } from "./pickers.js";
import { JobPage } from "./workflow.js";

export interface Screen extends State {
  windowState: WindowState;
  /** The agent whose page is open. */
  page: AgentNode | undefined;
  /** That agent, or else the coordinator. */
  agent: AgentNode | undefined;
  filter: Filter;
  change: (change: Change) => void;
  open: (agentId: string | undefined) => void;
  setFilter: (filter: Filter) => void;
}

export function Transcript({ tree, agent, conversation, open }: Screen): VNode {
  const agentId = agent?.agentId ?? COORDINATOR;
  // The coordinator has nothing to say while the session only runs a job, so the job takes its place.
  const job = agent?.path === "job" ? agent : tree && agentId === COORDINATOR ? rootJobOf(tree) : undefined;
  return (
    <ConversationView
      key={agentId}
      agent={agent}
      conversation={conversation?.agentId === agentId ? conversation : undefined}
      notices={tree?.notices ?? []}
      onOpen={open}
    >
      {tree && job && <JobPage tree={tree} job={job} withProgress={job === agent} onOpen={open} />}
    </ConversationView>
  );
}

export function MessageBox({ tree, agent, kept, windowState, focusRequests, change }: Screen): VNode | null {
  const to = agent?.agentId ?? COORDINATOR;
  if (agent?.path === "job") return null;
  if (tree && to === COORDINATOR && demoIsOver(tree))
    return (
      <div class="after-demo">
        <Button primary onPress={() => host.run("newSession")}>
          Start Your Own Task
        </Button>
      </div>
    );
  const { defaults, folders } = windowState;
  return (
    <Composer
      tree={tree}
      recipient={agent}
      draft={kept.drafts[to] ?? emptyDraft}
      focusRequests={focusRequests}
      onWrite={(draft) => change({ type: "write", to, draft })}
      onAdd={(draft) => change({ type: "compose", sessionId: tree?.sessionId, to, draft })}
      onSubmit={(draft) => host.post({ type: "submit", sessionId: tree?.sessionId, to, draft })}
    >
      {!tree && folders && (
        <FolderPicker
          folders={folders}
          chosen={kept.folder}
          onChoose={(folder) => change({ type: "chooseFolder", folder })}
        />
      )}
      {to === COORDINATOR && (
        <Pickers
          tree={tree}
          usualProvider={windowState?.usualProvider}
          choices={defaults && { ...defaults, ...kept.choices }}
          onChoose={(choices) => change({ type: "choose", choices })}
        />
      )}
    </Composer>
  );
}
