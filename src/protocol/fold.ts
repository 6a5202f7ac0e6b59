import { COORDINATOR, promptTokens, type AgentSpec, type Usage } from "./agent.js";
import { foldAttempts } from "./attempts.js";
import type { JournalEvent } from "./events.js";
import { foldExternal } from "./external.js";
import { foldLanding } from "./landing-fold.js";
import { foldRemote } from "./remote.js";
import { foldSkills } from "./skills.js";
import { foldBoard, foldTeam } from "./team.js";
import { indexOfAgent, type AgentNode, type Tree } from "./tree.js";
import { foldWorkflows } from "./workflow.js";

const KEPT_ACTIVITIES = 5;
const KEPT_NOTICES = 50;
const noUsage: Usage = { inputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 0 };

/** Applies one event to the tree. The sidebar, the terminal and a restored session all get their state this way. */
export function foldTree(tree: Tree, event: JournalEvent): Tree {
  const at = Date.parse(event.time);
  return {
    ...tree,
    agents: foldAgents(tree.agents, event, at),
    landing: foldLanding(tree.landing, event),
    remote: foldRemote(tree.remote, event),
    team: foldTeam(tree, event, at),
    board: foldBoard(tree.board, event),
    workflows: foldWorkflows(tree.workflows, event),
    attemptsJobs: foldAttempts(tree.attemptsJobs, event),
    skills: foldSkills(tree.skills, event),
    updatedAt: at,
    ...foldSession(tree, event, at),
  };
}

function foldSession(tree: Tree, event: JournalEvent, at: number): Partial<Tree> {
  switch (event.type) {
    case "session.started": {
      const { type, time, resumed, ...config } = event;
      if (!resumed) return { ...config, startedAt: at };
      // The calls that waited for an answer ended with the last process, and will ask again.
      const status = tree.status === "running" ? "suspended" : tree.status;
      return { ...config, status, permissions: [], questions: [] };
    }
    case "session.changed":
      return event.changes;
    case "session.ended":
      return { status: event.status };
    case "session.suspended":
      return { status: "suspended", permissions: [], questions: [] };
    case "notice": {
      const earlier = tree.notices.filter(({ about }) => !about || about !== event.about);
      return { notices: [...earlier, { ...payloadOf(event), at }].slice(-KEPT_NOTICES) };
    }
    case "team.deleted":
      return {
        pastTeam: tree.team && { team: { ...tree.team, paths: [] }, board: tree.board },
        notices: tree.notices.filter(({ about }) => about !== "team"),
      };
    case "agent.created":
      return { title: tree.title || firstLine(event.brief) };
    case "agent.moved":
    case "agent.ended": {
      const { agentId, worktree } = event;
      if (tree.worktreePaths[agentId] === worktree?.path) return {};
      const others = Object.entries(tree.worktreePaths).filter(([id]) => id !== agentId);
      return {
        worktreePaths: { ...Object.fromEntries(others), ...(worktree && { [agentId]: worktree.path }) },
      };
    }
    case "agent.started":
    case "agent.state":
      return { status: "running" };
    case "message.queued":
      return event.message.kind === "user" ? { title: tree.title || firstLine(event.message.text) } : {};
    case "request.started": {
      const { attemptId, agentId, reserved } = event;
      return { attempts: [...tree.attempts, { attemptId, agentId, reserved }] };
    }
    case "request.ended":
      return {
        attempts: tree.attempts.filter(({ attemptId }) => attemptId !== event.attemptId),
        costUsd: tree.costUsd + event.costUsd,
        estimatedUsd: tree.estimatedUsd + reservedPartOf(event),
        unpricedTokens: tree.unpricedTokens + event.unpricedTokens,
      };
    case "external.changed": {
      if (event.costUnknown === undefined) return {};
      const isOtherUnknown = tree.agents.some((one) => one.costUnknown && one.agentId !== event.agentId);
      return { costUnknown: event.costUnknown || isOtherUnknown };
    }
    case "process.started": {
      const { agentId, pid, startTime } = event;
      return { processes: [...tree.processes, { agentId, pid, startTime }] };
    }
    case "process.ended":
      return { processes: tree.processes.filter(({ pid }) => pid !== event.pid) };
    case "shell.started":
      return { shells: [...tree.shells, { ...payloadOf(event), startedAt: at }] };
    case "shell.ended": {
      const end = { status: event.status, summary: event.summary, at };
      return {
        shells: tree.shells.map((shell) => (shell.taskId === event.taskId ? { ...shell, end } : shell)),
      };
    }
    case "permission.asked":
      return { permissions: [...tree.permissions, payloadOf(event)] };
    case "permission.answered":
      return { permissions: tree.permissions.filter(({ requestId }) => requestId !== event.requestId) };
    case "question.asked":
      return { questions: [...tree.questions, payloadOf(event)] };
    case "question.answered":
      return { questions: tree.questions.filter(({ requestId }) => requestId !== event.requestId) };
    default:
      return {};
  }
}

function foldAgents(agents: readonly AgentNode[], event: JournalEvent, at: number): readonly AgentNode[] {
  if (event.type === "agent.created") return [...agents, newAgent(payloadOf(event), at)];
  if (!("agentId" in event)) return agents;
  const index = indexOfAgent(agents, event.agentId ?? "");
  const agent = agents[index];
  const changes = agent && foldAgent(agent, event, at);
  return changes ? agents.with(index, { ...agent, ...changes }) : agents;
}

function newAgent(spec: AgentSpec, at: number): AgentNode {
  const brief = { id: `${spec.agentId}:brief`, kind: "brief", text: spec.brief, wakes: true } as const;
  return {
    ...spec,
    state: "queued",
    since: at,
    createdAt: at,
    background: spec.path !== "foreground" && !spec.waitedFor && spec.agentId !== COORDINATOR,
    runs: 0,
    turns: 0,
    toolUses: 0,
    usage: noUsage,
    contextTokens: 0,
    costUsd: 0,
    estimatedUsd: 0,
    activities: [],
    begun: [],
    inbox: spec.brief ? [brief] : [],
    todos: [],
  };
}

function foldAgent(agent: AgentNode, event: JournalEvent, at: number): Partial<AgentNode> | undefined {
  switch (event.type) {
    case "agent.started": {
      // A crash can lose the end of a call. A loop that starts here has none in flight; a remote one may have.
      const activities = agent.activities.filter(
        ({ state }) => state !== "running" || agent.path === "remote",
      );
      const { threadId } = event;
      return { ...enter(agent, "running", at), threadId, startedAt: agent.startedAt ?? at, activities };
    }
    case "agent.state":
      return { ...enter(agent, event.state, at), hold: event.hold };
    case "agent.moved":
      return { cwd: event.cwd, worktree: event.worktree };
    case "agent.backgrounded":
      return { background: true };
    case "agent.paused":
      return { isPaused: event.paused || undefined };
    case "agent.modelChanged":
      return { model: event.model };
    case "agent.todos":
      return { todos: event.todos };
    case "agent.verdict":
      return { verdict: { verdict: event.verdict, checks: event.checks } };
    case "agent.output":
      return { output: event.json };
    // An approved plan lifts the agent's own mode. Its ancestors' modes still apply.
    case "team.memberChanged":
      return event.changes.plan === "approved" ? { permissionMode: undefined } : undefined;
    case "external.changed":
      return foldExternal(agent, event);
    case "agent.cacheMissed":
      return { cacheMiss: event.cause };
    case "agent.ended": {
      const { status, result, worktree, continues = false } = event;
      const ended = { ...enter(agent, "ended", at), end: { status, result, at, continues }, worktree };
      const activities = agent.activities.map((one) =>
        one.state === "running" ? { ...one, state: "failed" as const } : one,
      );
      if (continues) return { ...ended, activities };
      return {
        ...ended,
        activities,
        runs: agent.runs + 1,
        turns: 0,
        ...(agent.isPaused && { isPaused: undefined }),
      };
    }
    case "message.queued": {
      const inbox = [...agent.inbox, { ...event.message, wakes: event.wakes }];
      // A verdict or an output is out of date once the agent is given more work.
      return agent.end?.continues === false && event.wakes
        ? { inbox, verdict: undefined, output: undefined }
        : { inbox };
    }
    case "message.delivered":
      return { inbox: agent.inbox.filter(({ id }) => !event.ids.includes(id)) };
    case "request.ended": {
      const { usage, costUsd, fault, aside } = event;
      const charged = {
        costUsd: agent.costUsd + costUsd,
        estimatedUsd: agent.estimatedUsd + reservedPartOf(event),
        ...((event.retryable || (agent.lastRequestRetryable && !aside)) && {
          lastRequestRetryable: event.retryable,
        }),
        ...((event.needsKey ?? agent.needsKey) && { needsKey: event.needsKey }),
        usage: usage ? addUsage(agent.usage, usage) : agent.usage,
      };
      if (!usage || fault || aside) return charged;
      return { ...charged, contextTokens: promptTokens(usage), turns: agent.turns + 1, begun: [] };
    }
    case "tool.started": {
      const { callId, tool, subject } = event;
      const earlier = agent.activities.filter((activity) => activity.callId !== callId);
      const activities = [...earlier, { callId, tool, subject, state: "running" as const }].slice(
        -KEPT_ACTIVITIES,
      );
      if (agent.begun.includes(callId)) return { activities };
      return { activities, toolUses: agent.toolUses + 1, begun: [...agent.begun, callId] };
    }
    case "tool.ended": {
      const state = event.isError ? "failed" : "done";
      return {
        activities: agent.activities.map((one) => (one.callId === event.callId ? { ...one, state } : one)),
      };
    }
    default:
      return undefined;
  }
}

function enter(agent: AgentNode, state: AgentNode["state"], at: number): Partial<AgentNode> {
  const wasAtRest = agent.startedAt !== undefined && (agent.state === "ended" || agent.state === "idle");
  const rest = wasAtRest && { restMs: (agent.restMs ?? 0) + at - agent.since };
  return { state, since: at, hold: undefined, end: undefined, ...rest };
}

function reservedPartOf(event: Extract<JournalEvent, { type: "request.ended" }>): number {
  return event.reservedUsd ?? (event.estimated ? event.costUsd : 0);
}

function addUsage(a: Usage, b: Usage): Usage {
  return {
    inputTokens: a.inputTokens + b.inputTokens,
    cacheReadTokens: a.cacheReadTokens + b.cacheReadTokens,
    cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
    outputTokens: a.outputTokens + b.outputTokens,
  };
}

function payloadOf<E extends JournalEvent>({ type, time, ...payload }: E): Omit<E, "type" | "time"> {
  return payload;
}

function firstLine(text: string): string {
  return [...(text.trim().split("\n", 1)[0] ?? "").slice(0, 400)].slice(0, 120).join("");
}
