import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { agentStatusOf, statusLabels } from "../../src/protocol/status.js";
import type { Member, Team } from "../../src/protocol/team.js";
import { findAgent, type Tree } from "../../src/protocol/tree.js";
import { Icon, SectionToggle, StatusIcon, Tabs } from "./controls.js";
import { BoardList, MemberName, MessageList, PathList } from "./team-lists.js";

type Tab = "Board" | "Messages" | "Paths";

interface Props {
  tree: Tree;
  /** The section keeps its tab while an agent's page covers it. */
  hidden: boolean;
  onOpen: (agentId: string) => void;
}

/** Who is on the team and who is idle, the board, and what members have said to each other. */
export function TeamSection({ tree: now, hidden, onOpen }: Props): VNode | null {
  const [shown, setShown] = useState(true);
  const [chosen, choose] = useState<Tab>();
  const isDeleted = !now.team && now.board.tasks.length === 0 && now.pastTeam !== undefined;
  const tree = isDeleted ? { ...now, ...now.pastTeam } : now;
  const { team, board } = tree;
  if (!team && board.tasks.length === 0) return null;

  const done = board.tasks.filter(({ status }) => status === "completed").length;
  const tabs: Tab[] = team?.paths.length
    ? ["Board", "Messages", "Paths"]
    : team
      ? ["Board", "Messages"]
      : ["Board"];
  const tab = tabs.find((one) => one === chosen) ?? (board.tasks.length > 0 ? "Board" : "Messages");
  return (
    <section class="team" aria-label={team ? "Team" : "Board"} hidden={hidden}>
      <div class="line section-header">
        <SectionToggle title={team ? "Team" : "Board"} shown={shown} onToggle={setShown} />
        <span class="grow small muted" title={team?.name}>
          {team?.name}
          {isDeleted && ", deleted"}
        </span>
        {board.tasks.length > 0 && (
          <span class="figure small muted">
            {done} of {board.tasks.length} done
          </span>
        )}
      </div>
      {shown && team && <MemberList tree={tree} team={team} onOpen={onOpen} />}
      {shown && team && <Tabs label="Team" tabs={tabs} current={tab} onChoose={choose} />}
      {shown && (
        <div
          key={tab}
          class={`team-panel team-${tab.toLowerCase()}`}
          role={team ? "tabpanel" : "group"}
          aria-label={tab}
          tabIndex={0}
        >
          {tab === "Board" && <BoardList tree={tree} />}
          {tab === "Messages" && team && <MessageList team={team} />}
          {tab === "Paths" && team && <PathList team={team} />}
        </div>
      )}
    </section>
  );
}

function MemberList({ tree, team, onOpen }: Omit<Props, "hidden"> & { team: Team }): VNode {
  const chip = ({ agentId, name, plan, shutdown }: Member): VNode | undefined => {
    const agent = findAgent(tree, agentId);
    if (!agent) return undefined;
    const status = agentStatusOf(tree, agent);
    const isPlanning = !agent.end && (plan === "owed" || plan === "submitted");
    const isLeaving = !agent.end && shutdown === "agreed";
    const state = `${statusLabels[status]}${isLeaving ? ", shutting down" : isPlanning ? ", its plan is not yet approved" : ""}`;
    return (
      <button
        key={agentId}
        type="button"
        class="flat member"
        title={`${agentId}: ${state}`}
        onClick={() => onOpen(agentId)}
      >
        <MemberName team={team} name={name} />
        {isPlanning && <Icon name="lock-small" tone="idle" />}
        <span class="spoken">, {state}</span>
        {status === "idle" ? (
          <span class="muted" aria-hidden>
            idle
          </span>
        ) : (
          <StatusIcon status={status} />
        )}
      </button>
    );
  };
  return (
    <div class="roster small" role="group" aria-label="Members">
      {team.members.length > 0 ? team.members.map(chip) : <span class="muted">No members yet.</span>}
    </div>
  );
}
