/** The team and the board in words, for agents. */
import { COORDINATOR } from "../../protocol/agent.js";
import {
  blockersOf,
  isResting,
  LEADER,
  memberOf,
  nameIn,
  type BoardTask,
  type Team,
} from "../../protocol/team.js";
import { findAgent, isLive, labelOf, stateOf, type AgentNode, type Tree } from "../../protocol/tree.js";
import { oneLine } from "../../platform/text.js";

export function describeTask(tree: Tree, task: BoardTask): string {
  const blockers = task.status === "completed" ? [] : blockersOf(tree.board, task);
  const facts = [
    task.status,
    task.owner && `owner ${nameIn(tree, task.owner)}`,
    blockers.length > 0 && `waits for ${blockers.join(", ")}`,
  ];
  return `#${task.id} [${facts.filter(Boolean).join("; ")}] ${oneLine(task.subject)}`;
}

export function withDescription(tree: Tree, task: BoardTask): string {
  return [describeTask(tree, task), task.description].filter(Boolean).join("\n");
}

export function describeBoard(tree: Tree): string {
  const lines = tree.board.tasks.map((task) => describeTask(tree, task));
  return lines.length > 0 ? `The board:\n${lines.join("\n")}` : "The board is empty.";
}

export function describeTeam(tree: Tree, { name, members, paths }: Team): string {
  const lines = members.map((member) => {
    const agent = findAgent(tree, member.agentId);
    const facts = [
      agent && !isLive(agent) && `ended: ${agent.end?.status}`,
      member.plan === "owed" && "owes a plan",
      member.plan === "submitted" && "its plan waits for the leader's answer",
      member.shutdown === "asked" && "asked to shut down",
    ].filter(Boolean);
    return `- ${member.name}: ${agent?.description}${facts.length > 0 ? ` (${facts.join("; ")})` : ""}`;
  });
  const allowed = paths.map(({ path, tools }) => `The whole team may use ${tools.join(", ")} on ${path}.`);
  return [`The team ${name}:`, `- ${LEADER}: its leader`, ...lines, ...allowed].join("\n");
}

/** The agents and commands that have not ended: all of them for the coordinator, and for others their own. */
export function describeRunning(tree: Tree, caller: AgentNode): string {
  const sees = (owner: string | null): boolean =>
    owner !== null && (caller.agentId === COORDINATOR || owner === caller.agentId);
  const isPeer = ({ agentId }: AgentNode): boolean =>
    agentId !== caller.agentId && [agentId, caller.agentId].every((id) => memberOf(tree, id));
  const agents = tree.agents
    .filter((agent) => isLive(agent) && (sees(agent.parentId) || isPeer(agent)))
    .map((agent) => {
      const said = isResting(agent) && memberOf(tree, agent.agentId)?.lastWords;
      const more = said ? `. It last said: ${oneLine(said)}` : agent.hold ? `: ${agent.hold.reason}` : "";
      return `- ${agent.agentId} (${labelOf(agent)}) is ${stateOf(tree, agent)}${more}`;
    });
  const shells = tree.shells
    .filter(({ agentId, end }) => !end && sees(agentId))
    .map(({ taskId, command }) => `- ${taskId} (${oneLine(command)}) is running`);
  const lines = [...agents, ...shells];
  return lines.length > 0 ? `Agents and commands:\n${lines.join("\n")}` : "No agent or command is running.";
}

/** Tells the user what is still idle or unfinished when the coordinator ends. Undefined if nothing is. */
export function describeLeftovers(tree: Tree): string | undefined {
  const idle = tree.agents.filter(isResting).map(labelOf);
  const open = tree.board.tasks.filter(({ status }) => status !== "completed");
  const shown = open.slice(0, 10).map((task) => describeTask(tree, task));
  const parts = [
    idle.length > 0 && `Still on the team, and idle: ${idle.join(", ")}.`,
    open.length > 0 &&
      `Not finished on the board: ${shown.join(", ")}${open.length > shown.length ? `, and ${open.length - shown.length} more` : ""}.`,
  ];
  return parts.filter(Boolean).join(" ") || undefined;
}

export function describeOffer(tree: Tree, task: BoardTask): string {
  const returned = task.returnedBy ? ` ${nameIn(tree, task.returnedBy)} left it unfinished.` : "";
  const what = task.owner
    ? `Task ${task.id} is yours, and can start.`
    : `Task ${task.id} is free. Claim it if it suits your role, and otherwise end your turn.`;
  return `${what}${returned}\n${withDescription(tree, task)}`;
}
