import { COORDINATOR } from "./agent.js";
import type { JournalEvent } from "./events.js";
import type { AgentNode, Tree } from "./tree.js";

/** The coordinator's name in its team. */
export const LEADER = "team-lead";
/** These names stand for senders that are not dispatched agents, so no agent may take one. */
export const RESERVED_NAMES = [LEADER, "user", "skein", "terminal"];
export const TEAM_COLORS = ["blue", "green", "orange", "purple", "cyan", "pink", "yellow", "red"] as const;
const KEPT_MESSAGES = 100;

export type Backend = "thread" | "editor" | "tmux" | "iterm2";

export interface Member {
  agentId: string;
  name: string;
  color: string;
  backend: Backend;
  /** Only for a member that was dispatched in plan mode. */
  plan?: "owed" | "submitted" | "approved";
  shutdown?: "asked" | "agreed" | "refused";
  /** What the member said when it last ended a turn. It is sent to nobody. */
  lastWords?: string;
}

export type MessageKind = "text" | `${"shutdown" | "plan_approval" | "permission"}_${"request" | "response"}`;

/** A message as the user sees it, in one line. */
export interface TeamMessage {
  id: string;
  from: string;
  to: string;
  kind: MessageKind;
  summary: string;
}

/** A file or folder that the user has opened to every member. */
export interface AllowedPath {
  path: string;
  tools: string[];
  addedBy: string;
  /** ISO 8601. */
  addedAt: string;
}

export interface Team {
  name: string;
  /** The name that was asked for, which another session's team may have had. */
  alias: string;
  createdAt: number;
  /** The leader is not listed. A member that has ended stays listed, since it can be resumed. */
  members: readonly Member[];
  paths: readonly AllowedPath[];
  /** Only the last hundred messages are kept. `text` is the whole of one that went to an agent. */
  messages: readonly (TeamMessage & { at: number; text?: string })[];
}

export interface BoardTask {
  id: string;
  subject: string;
  description: string;
  status: "pending" | "in_progress" | "completed";
  /** This and the other fields that name agents hold their ids. */
  owner?: string;
  createdBy: string;
  blockedBy: readonly string[];
  /** The agents that have been told that they can start the task, the latest last. */
  offeredTo: readonly string[];
  /** The former owner, if it ended without finishing the task. */
  returnedBy?: string;
}

export interface Board {
  tasks: readonly BoardTask[];
  /** How many tasks the board has ever had, so that no id is used twice. */
  count: number;
}

export const emptyBoard: Board = { tasks: [], count: 0 };

export type TeamEvent =
  | { type: "team.created"; name: string; alias: string }
  | { type: "team.deleted" }
  | { type: "team.memberChanged"; agentId: string; changes: Partial<Omit<Member, "agentId" | "name">> }
  | ({ type: "team.messaged" } & TeamMessage)
  | ({ type: "team.pathAllowed" } & Omit<AllowedPath, "addedAt">)
  | { type: "team.pathRevoked"; path: string }
  /** Holds each new or changed task in full. */
  | { type: "board.changed"; tasks: BoardTask[] }
  | { type: "board.offered"; taskId: string; to: string }
  | { type: "board.removed"; taskId: string };

export type TeamCommand = { type: "revokeTeamPath"; path: string };

export function memberOf({ team }: Tree, agentId: string): Member | undefined {
  return team?.members.find((member) => member.agentId === agentId);
}

/** The id of the leader or member that a name or id stands for. */
export function findInTeam({ team }: Tree, to: string): string | undefined {
  const wanted = to.toLowerCase();
  if (!team) return undefined;
  if ([LEADER, COORDINATOR, `${LEADER}@${team.name}`].includes(wanted)) return COORDINATOR;
  return team.members.find(({ agentId, name }) => agentId === wanted || name.toLowerCase() === wanted)
    ?.agentId;
}

/** What the team calls an agent. */
export function nameIn(tree: Tree, agentId: string): string {
  if (agentId === COORDINATOR) return tree.team ? LEADER : agentId;
  return tree.agents.find((agent) => agent.agentId === agentId)?.name ?? agentId;
}

/** Whether this is an idle teammate. It costs nothing, wakes no other agent, and does not keep the session running. */
export function isResting({ path, state, inbox }: AgentNode): boolean {
  return path === "teammate" && state === "idle" && !inbox.some(({ wakes }) => wakes);
}

/** Whether the agent waits for more work at the end of its turn, where other agents report and end. */
export function staysOn(tree: Tree, agentId: string): boolean {
  const member = memberOf(tree, agentId);
  return member !== undefined && member.shutdown !== "agreed";
}

/** The ids of the unfinished tasks that `task` waits for. */
export function blockersOf({ tasks }: Board, task: BoardTask): string[] {
  return task.blockedBy.filter((id) =>
    tasks.some((other) => other.id === id && other.status !== "completed"),
  );
}

export function foldTeam(tree: Tree, event: JournalEvent, at: number): Team | undefined {
  const { team } = tree;
  if (event.type === "team.created")
    return { name: event.name, alias: event.alias, createdAt: at, members: [], paths: [], messages: [] };
  if (!team) return undefined;
  const change = (agentId: string, changes: Partial<Member>): Team => ({
    ...team,
    members: team.members.map((one) => (one.agentId === agentId ? { ...one, ...changes } : one)),
  });
  const log = (message: TeamMessage): Team =>
    team.messages.some(({ id, to }) => id === message.id && to === message.to)
      ? team
      : { ...team, messages: [...team.messages, { ...message, at }].slice(-KEPT_MESSAGES) };

  switch (event.type) {
    case "team.deleted":
      return undefined;
    case "agent.created": {
      const { agentId, path, name = agentId, color = "", permissionMode } = event;
      if (path !== "teammate") return team;
      const plan = permissionMode === "plan" ? "owed" : undefined;
      return { ...team, members: [...team.members, { agentId, name, color, backend: "thread", plan }] };
    }
    case "agent.ended":
      return event.continues ? team : change(event.agentId, { shutdown: undefined });
    case "team.memberChanged":
      return change(event.agentId, event.changes);
    case "team.messaged": {
      const { type, time, ...message } = event;
      return log(message);
    }
    case "message.queued": {
      const { id, kind, text } = event.message;
      // A mailbox puts a prefix before the id.
      const index = kind === "agent" ? team.messages.findLastIndex((one) => id.endsWith(one.id)) : -1;
      const message = team.messages[index];
      return message ? { ...team, messages: team.messages.with(index, { ...message, text }) } : team;
    }
    case "permission.asked": {
      const from = memberOf(tree, event.agentId)?.name;
      const summary = `Asks to ${event.action}`;
      return from
        ? log({ id: event.requestId, from, to: "user", kind: "permission_request", summary })
        : team;
    }
    case "permission.answered": {
      const to = memberOf(tree, event.agentId)?.name;
      const from = event.by === "user" ? "user" : "skein";
      const summary = `${event.decision === "allow" ? "Allowed" : "Denied"} ${event.tool}`;
      return to
        ? log({ id: `${event.requestId}:answer`, from, to, kind: "permission_response", summary })
        : team;
    }
    case "team.pathAllowed": {
      const { path, addedBy, time } = event;
      const earlier = team.paths.find((one) => one.path === path);
      const tools = [...new Set([...(earlier?.tools ?? []), ...event.tools])];
      const others = team.paths.filter((one) => one !== earlier);
      return { ...team, paths: [...others, { path, tools, addedBy, addedAt: time }] };
    }
    case "team.pathRevoked":
      return { ...team, paths: team.paths.filter(({ path }) => path !== event.path) };
    default:
      return team;
  }
}

export function foldBoard(board: Board, event: JournalEvent): Board {
  const each = (change: (task: BoardTask) => BoardTask): Board => ({
    ...board,
    tasks: board.tasks.map(change),
  });
  switch (event.type) {
    case "team.deleted":
      return emptyBoard;
    case "board.changed": {
      const added = event.tasks.filter((task) => !board.tasks.some(({ id }) => id === task.id));
      const { tasks } = each((task) => event.tasks.find(({ id }) => id === task.id) ?? task);
      return { tasks: [...tasks, ...added], count: board.count + added.length };
    }
    case "board.offered":
      return each((task) =>
        task.id === event.taskId ? { ...task, offeredTo: [...task.offeredTo, event.to] } : task,
      );
    case "board.removed": {
      const { tasks } = each((task) => ({
        ...task,
        blockedBy: task.blockedBy.filter((id) => id !== event.taskId),
      }));
      return { ...board, tasks: tasks.filter(({ id }) => id !== event.taskId) };
    }
    // Tasks are released in the same step as their owner ends, so that no crash leaves one with a dead owner.
    case "agent.ended": {
      const { agentId, continues } = event;
      const isHeld = ({ owner, status }: BoardTask): boolean => owner === agentId && status !== "completed";
      if (continues || agentId === COORDINATOR || !board.tasks.some(isHeld)) return board;
      return each((task) =>
        isHeld(task)
          ? { ...task, status: "pending", owner: undefined, offeredTo: [], returnedBy: agentId }
          : task,
      );
    }
    default:
      return board;
  }
}
