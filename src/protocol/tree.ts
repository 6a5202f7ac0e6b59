import {
  COORDINATOR,
  promptTokens,
  type AgentSpec,
  type AgentState,
  type EndStatus,
  type WaitReason,
  type Message,
  type Todo,
  type Usage,
  type Verdict,
  type Worktree,
} from "./agent.js";
import type { AttemptsJobs } from "./attempts.js";
import type { Charge, SessionStatus, SessionConfig } from "./events.js";
import type { ExternalState } from "./external.js";
import { noLanding } from "./landing-fold.js";
import type { LandingState } from "./landing.js";
import { heldRemotely, noRemote, type RemoteState } from "./remote.js";
import type { PermissionRequest, Question } from "./requests.js";
import type { SkillUse } from "./skills.js";
import { emptyBoard, type Board, type Team } from "./team.js";
import type { WorkflowRuns } from "./workflow.js";

interface Activity {
  callId: string;
  tool: string;
  subject: string;
  state: "running" | "done" | "failed";
}

/** Times are milliseconds since the epoch. */
export interface AgentNode extends AgentSpec {
  /** Never `waiting`: `stateOf` derives that from the open requests. */
  state: Exclude<AgentState, "waiting">;
  hold?: WaitReason;
  /** The user has paused this job. */
  isPaused?: boolean;
  /** When the state or the hold last changed. */
  since: number;
  createdAt: number;
  startedAt?: number;
  /** The total time spent idle or ended since `startedAt`, not counting the current state. */
  restMs?: number;
  threadId?: number;
  /** The parent is not waiting for this agent, and gets a notification when it ends. */
  background: boolean;
  worktree?: Worktree;
  end?: { status: EndStatus; result: string; at: number; continues: boolean };
  /** How many times it has ended. */
  runs: number;
  /** Replies since it last ended. */
  turns: number;
  toolUses: number;
  /** Summed over all its requests. */
  usage: Usage;
  /** The size of its latest prompt. */
  contextTokens: number;
  costUsd: number;
  /** The part of `costUsd` that is a worst case, because the usage was never reported. */
  estimatedUsd: number;
  /** It has spent more than `costUsd`, and has not reported how much. */
  costUnknown?: boolean;
  /** Set if another program does its work. */
  external?: ExternalState;
  /** The last five, oldest first. */
  activities: readonly Activity[];
  /** The tool calls of its latest turn that have begun. */
  begun: readonly string[];
  /** Messages that are not yet in its transcript. */
  inbox: readonly (Message & { wakes: boolean })[];
  todos: readonly Todo[];
  verdict?: Verdict;
  output?: string;
  cacheMiss?: string;
  /** The agent's latest request failed because of the endpoint, the network or the key. */
  lastRequestRetryable?: boolean;
  /** The provider whose key was missing or rejected in the agent's latest request. */
  needsKey?: string;
}

export interface ShellTask {
  taskId: string;
  agentId: string;
  command: string;
  outputFile: string;
  startedAt: number;
  end?: { status: EndStatus; summary: string; at: number };
}

export interface Notice {
  level: "info" | "warning" | "error";
  text: string;
  agentId?: string;
  about?: "team";
  at: number;
}

export interface Tree extends SessionConfig, Charge {
  sessionId: string;
  /** The first line of the first task. */
  title: string;
  /** `suspended` means that the session has work left, but no process is running it. */
  status: "new" | "running" | "suspended" | SessionStatus;
  startedAt: number;
  updatedAt: number;
  estimatedUsd: number;
  /** Some agent has not reported all its cost. */
  costUnknown?: boolean;
  /** In order of dispatch, so a parent comes before its children. */
  agents: readonly AgentNode[];
  /** The folder of each agent that has a worktree, so that the gate need not go through all agents on every call. */
  worktreePaths: Readonly<Record<string, string>>;
  shells: readonly ShellTask[];
  /** Requests that wait for the user, oldest first. */
  permissions: readonly PermissionRequest[];
  questions: readonly Question[];
  /** The last fifty. */
  notices: readonly Notice[];
  /** Model requests in flight. */
  attempts: readonly { attemptId: string; agentId: string; reserved: Charge }[];
  processes: readonly { agentId: string; pid: number; startTime: string }[];
  landing: LandingState;
  remote: RemoteState;
  team?: Team;
  board: Board;
  /** The last team and its board as they were when it was deleted, for the user to read. */
  pastTeam?: { team: Team; board: Board };
  workflows: WorkflowRuns;
  attemptsJobs: AttemptsJobs;
  /** Oldest first. */
  skills: readonly SkillUse[];
}

export const emptyTree: Tree = {
  sessionId: "",
  title: "",
  status: "new",
  cwd: "",
  mode: "lead",
  model: "",
  permissionMode: "default",
  maxCostUsd: 0,
  maxConcurrent: 0,
  allow: [],
  ask: [],
  deny: [],
  startedAt: 0,
  updatedAt: 0,
  costUsd: 0,
  estimatedUsd: 0,
  unpricedTokens: 0,
  agents: [],
  worktreePaths: {},
  shells: [],
  permissions: [],
  questions: [],
  notices: [],
  attempts: [],
  processes: [],
  skills: [],
  landing: noLanding,
  remote: noRemote,
  board: emptyBoard,
  workflows: {},
  attemptsJobs: {},
};

/** Most ids end with the agent's place in the list, so a session with thousands of agents needs no search. */
export function indexOfAgent(agents: readonly AgentNode[], agentId: string): number {
  const likely = Number(agentId.slice("agent-".length));
  return agents[likely]?.agentId === agentId
    ? likely
    : agents.findIndex((agent) => agent.agentId === agentId);
}

export function findAgent({ agents }: Tree, agentId: string): AgentNode | undefined {
  return agents[indexOfAgent(agents, agentId)];
}

/** Only an agent that was dispatched later can be below this one. */
function agentsAfter({ agents }: Tree, agentId: string): AgentNode[] {
  return agents.slice(indexOfAgent(agents, agentId) + 1);
}

export function childrenOf(tree: Tree, agentId: string): AgentNode[] {
  return agentsAfter(tree, agentId).filter((agent) => agent.parentId === agentId);
}

export function descendantsOf(tree: Tree, agentId: string): AgentNode[] {
  const below = new Set([agentId]);
  return agentsAfter(tree, agentId).filter(
    (agent) => agent.parentId !== null && below.has(agent.parentId) && below.add(agent.agentId),
  );
}

/** From the coordinator down to the agent itself. */
export function lineageOf(tree: Tree, agentId: string): AgentNode[] {
  const agent = findAgent(tree, agentId);
  if (!agent) return [];
  return agent.parentId === null ? [agent] : [...lineageOf(tree, agent.parentId), agent];
}

/** The agent's background commands that have not ended. */
export function runningShells(tree: Tree, agentId: string): ShellTask[] {
  return tree.shells.filter((shell) => shell.agentId === agentId && !shell.end);
}

/** The agent has not ended, or ended only because the process was interrupted. */
export function isLive(agent: AgentNode): boolean {
  return agent.end === undefined || agent.end.continues;
}

/** The job that waits for this agent, if there is one. It gets the agent's report, so nobody is notified. */
export function waitingJobOf(tree: Tree, { parentId }: AgentNode): AgentNode | undefined {
  const parent = parentId === null ? undefined : findAgent(tree, parentId);
  return parent?.path === "job" && isLive(parent) ? parent : undefined;
}

/** The user's latest job, if the coordinator has had nothing to do. The session's result is then that job's. */
export function rootJobOf(tree: Tree): AgentNode | undefined {
  const [coordinator] = tree.agents;
  if (!coordinator || coordinator.startedAt !== undefined || coordinator.inbox.some(({ wakes }) => wakes))
    return undefined;
  return tree.agents.findLast(({ path }) => path === "job");
}

/** The agents that failed on an endpoint error, unless they or an ancestor were stopped, or another attempt has won. */
export function stoppedByFault(tree: Tree): AgentNode[] {
  const wasStopped = (agent: AgentNode): boolean =>
    agent.parentId !== null && !isLive(agent) && agent.end?.status === "killed";
  const isOver = (agent: AgentNode): boolean =>
    wasStopped(agent) || tree.attemptsJobs[agent.agentId]?.picked !== undefined;
  return tree.agents.filter(
    ({ agentId, end, lastRequestRetryable }) =>
      end?.status === "failed" && lastRequestRetryable && !lineageOf(tree, agentId).some(isOver),
  );
}

/** The agents that the user set to work after the coordinator had completed, and then stopped. */
export function stoppedAfterEnd(tree: Tree): AgentNode[] {
  const coordinator = findAgent(tree, COORDINATOR);
  if (coordinator?.end?.status !== "completed") return [];
  const { at } = coordinator.end;
  // A teammate is idle once the coordinator has completed, and stopping it then leaves no work undone.
  return tree.agents.filter(
    ({ end, path }) => end?.status === "killed" && !end.continues && end.at > at && path !== "teammate",
  );
}

/** The agents below the coordinator whose latest run failed. */
export function failedAgents(tree: Tree): AgentNode[] {
  return tree.agents.filter(({ parentId, end }) => parentId !== null && end?.status === "failed");
}

/** The figures of `session.ended`. */
export function totalsOf({
  costUsd,
  estimatedUsd,
  costUnknown,
}: Tree): Record<"costUsd" | "spentUsd" | "reservedUsd", number> & { costUnknown?: boolean } {
  const spentUsd = Math.max(0, costUsd - estimatedUsd);
  return { costUsd, spentUsd, reservedUsd: estimatedUsd, ...(costUnknown && { costUnknown }) };
}

/** The most that the requests in flight, and remote agents, can still add to the cost. */
export function inFlightUsd({ attempts, remote }: Tree): number {
  return attempts.reduce((sum, { reserved }) => sum + reserved.costUsd, heldRemotely(remote));
}

export function labelOf(agent: AgentSpec): string {
  return agent.agentId === COORDINATOR ? "Coordinator" : (agent.name ?? agent.description);
}

/** The label of the agent with this id, or the id itself if the tree has no such agent. */
export function labelOfId(tree: Tree, agentId: string): string {
  const agent = findAgent(tree, agentId);
  return agent ? labelOf(agent) : agentId;
}

/** The state to show. If the session is suspended or paused, every agent that has not ended shows as paused. */
export function stateOf(tree: Tree, agent: AgentNode): AgentState {
  if (agent.state === "ended") return "ended";
  if (tree.status === "suspended" || tree.status === "paused") return "paused";
  const asks = (request: { agentId: string }): boolean => request.agentId === agent.agentId;
  if (tree.permissions.some(asks) || tree.questions.some(asks)) return "waiting";
  return agent.isPaused ? "paused" : agent.state;
}

/** The share of the input that was read from the cache, from 0 to 1. */
export function cacheShare(usage: Usage): number {
  return usage.cacheReadTokens / (promptTokens(usage) || 1);
}

/** The wait reason of the paused agent that needs the highest cap. */
export function capHoldOf(tree: Tree): WaitReason | undefined {
  return tree.agents
    .flatMap(({ state, hold }) => (state === "paused" && hold?.cause === "cap" ? hold : []))
    .sort((a, b) => (b.neededCapUsd ?? 0) - (a.neededCapUsd ?? 0))[0];
}

/** Whether any agent is paused until the user raises the cap. */
export function isAtCap(tree: Tree): boolean {
  return tree.agents.some((agent) => agent.state === "paused" && agent.hold?.cause === "cap");
}
