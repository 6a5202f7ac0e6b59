import { COORDINATOR, type WaitReason } from "./agent.js";
import { plural } from "./format.js";
import { failedAgents, findAgent, labelOf, stateOf, type AgentNode, type Tree } from "./tree.js";

/** The status that a person sees for an agent, with its label. The most urgent comes first. */
export const statusLabels = {
  asking: "waiting for you",
  stuck: "stuck",
  failed: "failed",
  running: "running",
  paused: "paused",
  queued: "queued",
  idle: "idle",
  stopped: "stopped",
  done: "done",
};
export type AgentStatus = keyof typeof statusLabels;
export const statusesByUrgency = Object.keys(statusLabels) as AgentStatus[];

export const statusAfterEnd = { completed: "done", failed: "failed", killed: "stopped" } as const;

export function needsAttention(status: AgentStatus): boolean {
  return status === "asking" || status === "stuck" || status === "failed";
}

/** These causes make an agent stuck. The others are a normal part of the work, such as waiting for a slot or for children. */
const stuckCauses: readonly WaitReason["cause"][] = ["rate-limit", "network", "cap", "lock", "fault"];

export function agentStatusOf(tree: Tree, agent: AgentNode): AgentStatus {
  const state = stateOf(tree, agent);
  if (state === "waiting") return "asking";
  if (state === "ended") {
    if (agent.end?.continues) return "paused";
    return statusAfterEnd[agent.end?.status ?? "killed"];
  }
  if (tree.status !== "suspended" && agent.hold && stuckCauses.includes(agent.hold.cause)) return "stuck";
  return state;
}

/** How many agents have each status, leaving out zeros. The coordinator and jobs count only if they need attention. */
export function countByStatus(tree: Tree): [AgentStatus, number][] {
  const counts = new Map<AgentStatus, number>();
  for (const agent of tree.agents) {
    const status = agentStatusOf(tree, agent);
    if ((agent.agentId !== COORDINATOR && agent.path !== "job") || needsAttention(status))
      counts.set(status, (counts.get(status) ?? 0) + 1);
  }
  return [...counts].sort(([a], [b]) => statusesByUrgency.indexOf(a) - statusesByUrgency.indexOf(b));
}

/** An agent's working time, without the time it was idle or ended. `until` is absent while it still works. */
export function workingTimeOf(
  agent: AgentNode,
  status: AgentStatus,
): { since: number; until?: number } | undefined {
  const { startedAt, restMs = 0, end, since } = agent;
  if (startedAt === undefined) return undefined;
  const isStopped = end || status === "paused" || status === "idle";
  return { since: startedAt + restMs, until: isStopped ? since : undefined };
}

/** The user has paused a job, and no agent is at work or asks for anything. */
export function isPausedByUser(tree: Tree): boolean {
  const isActive = (agent: AgentNode): boolean =>
    ["running", "asking", "stuck"].includes(agentStatusOf(tree, agent)) && agent.hold?.cause !== "agents";
  return (
    tree.status === "running" && tree.agents.some(({ isPaused }) => isPaused) && !tree.agents.some(isActive)
  );
}

/** The session in a few words. While it runs, agents that are done are not counted. */
export function headline(tree: Tree): string {
  const failed = failedAgents(tree).length;
  if (tree.status === "completed" && failed > 0) return `completed, ${failed} failed`;
  if (tree.status !== "running") return tree.status === "suspended" ? "paused" : tree.status;
  if (isPausedByUser(tree)) return "paused";
  const counts = countByStatus(tree).filter(([status]) => needsAttention(status) || status === "running");
  const words = counts.map(([status, count]) => `${count} ${statusLabels[status]}`);
  return (counts.every(([status]) => status === "failed") ? ["running", ...words] : words).join(", ");
}

const NAMED_FAILURES = 5;

/** Shown beside "completed", because Skein cannot tell whether another agent did the work of one that failed. */
export function describeFailures(tree: Tree): string | undefined {
  const labels = failedAgents(tree).map(labelOf);
  if (labels.length === 0) return undefined;
  const more = labels.length > NAMED_FAILURES ? `, and ${labels.length - NAMED_FAILURES} more` : "";
  return `${plural(labels.length, "agent")} failed, so work may be missing: ${labels.slice(0, NAMED_FAILURES).join(", ")}${more}.`;
}

/** Agents whose retries ran out, and that go on when the user says so. */
export function pausedByFault(tree: Tree): AgentNode[] {
  if (tree.status === "suspended") return [];
  return tree.agents.filter((agent) => agent.state === "paused" && agent.hold?.cause === "fault");
}

/** The session has work left, and goes on only if the user resumes it. */
export function awaitsResume(tree: Tree): boolean {
  return (
    tree.status === "suspended" ||
    tree.status === "paused" ||
    tree.agents.some((agent) => agent.end?.continues)
  );
}

/** A demo that has played to its end. Its script cannot take a new task. */
export function demoIsOver(tree: Tree): boolean {
  return tree.label !== undefined && findAgent(tree, COORDINATOR)?.end?.continues === false;
}
