import { promptTokens, type AgentPath, type AgentState, type EndStatus } from "./agent.js";
import type { JournalEvent } from "./events.js";
import { foldTree } from "./fold.js";
import { spansOf, type Span } from "./spans.js";
import { agentStatusOf, type AgentStatus } from "./status.js";
import { cacheShare, emptyTree, labelOf, stateOf, type AgentNode, type Tree } from "./tree.js";
import { findWaste, type Waste } from "./waste.js";

/** One agent's figures, or the sum over several. Summed times can exceed the elapsed time. */
export interface Figures {
  costUsd: number;
  /** The part of `costUsd` that is a worst case, because the usage was never reported. */
  estimatedUsd: number;
  /** An external agent has not reported all its cost. */
  costUnknown?: boolean;
  /** This counts cached tokens too. */
  promptTokens: number;
  outputTokens: number;
  /** The share of `promptTokens` that was read from the cache, from 0 to 1. */
  cacheShare: number;
  toolUses: number;
  modelMs: number;
  toolMs: number;
  waitingMs: number;
}

/** The figures are the agent's own, without those of its subagents. */
export interface AgentAudit extends Figures {
  agentId: string;
  parentId: string | null;
  depth: number;
  label: string;
  agentType: string;
  path: AgentPath;
  /** Why the dispatch took that path. */
  route: string;
  model: string;
  status: EndStatus | AgentState;
  standing: AgentStatus;
  spans: Span[];
}

export interface Audit extends Figures {
  sessionId: string;
  title: string;
  /** A caveat, such as that a demo's replies and costs are scripted. */
  label?: string;
  status: Tree["status"];
  /** The ends of the timeline, in milliseconds since the epoch. */
  from: number;
  to: number;
  /** The coordinator, and then each dispatch under its parent. */
  agents: AgentAudit[];
  waste: Waste[];
}

const ROUTES: Record<AgentPath, string> = {
  root: "It talks to the user.",
  job: "It is code that dispatches agents, and has no model of its own.",
  foreground: "It started from its brief, and its parent waited for the report.",
  background: "It started from its brief, and its parent went on meanwhile.",
  fork: "No type was given, so it continued its parent's conversation.",
  teammate: "It was given a team and a name.",
  remote: "It was given remote isolation.",
};

/** Where a session's time and money went. Give `now` for a session that is still running, and `tree` if it is at hand. */
export function auditSession(
  events: readonly JournalEvent[],
  now?: number,
  tree = events.reduce(foldTree, emptyTree),
): Audit {
  const to = tree.status === "running" ? Math.max(now ?? 0, tree.updatedAt) : tree.updatedAt;
  const spans = spansOf(events, to);
  const below = (parentId: string | null): AgentAudit[] =>
    tree.agents
      .filter((agent) => agent.parentId === parentId)
      .flatMap((agent) => [auditAgent(tree, agent, spans.get(agent.agentId) ?? []), ...below(agent.agentId)]);
  const agents = below(null);
  const { sessionId, title, label, status, startedAt: from } = tree;
  const waste = findWaste(events, tree);
  return { sessionId, title, label, status, from, to, ...sumFigures(agents), agents, waste };
}

function auditAgent(tree: Tree, agent: AgentNode, spans: Span[]): AgentAudit {
  const { agentId, parentId, depth, agentType, path, model, costUsd, estimatedUsd, usage, toolUses } = agent;
  const time = (kind: Span["kind"]): number =>
    sumBy(spans, (span) => (span.kind === kind ? span.to - span.from : 0));
  const moved = path === "foreground" && agent.background;
  return {
    agentId,
    parentId,
    depth,
    label: labelOf(agent),
    agentType,
    path,
    model,
    route: moved ? "It started in the foreground, and moved to the background." : ROUTES[path],
    status: agent.end?.status ?? stateOf(tree, agent),
    standing: agentStatusOf(tree, agent),
    costUsd,
    estimatedUsd,
    ...(agent.costUnknown && { costUnknown: true }),
    promptTokens: promptTokens(usage),
    outputTokens: usage.outputTokens,
    cacheShare: cacheShare(usage),
    toolUses,
    modelMs: time("model"),
    toolMs: time("tool"),
    waitingMs: time("waiting"),
    spans,
  };
}

export function sumFigures(parts: readonly Figures[]): Figures {
  const of = (field: Exclude<keyof Figures, "costUnknown">): number => sumBy(parts, (part) => part[field]);
  return {
    costUsd: of("costUsd"),
    estimatedUsd: of("estimatedUsd"),
    ...(parts.some(({ costUnknown }) => costUnknown) && { costUnknown: true }),
    promptTokens: of("promptTokens"),
    outputTokens: of("outputTokens"),
    cacheShare: sumBy(parts, (part) => part.cacheShare * part.promptTokens) / (of("promptTokens") || 1),
    toolUses: of("toolUses"),
    modelMs: of("modelMs"),
    toolMs: of("toolMs"),
    waitingMs: of("waitingMs"),
  };
}

export function sumBy<T>(items: readonly T[], valueOf: (item: T) => number): number {
  return items.reduce((running, item) => running + valueOf(item), 0);
}
