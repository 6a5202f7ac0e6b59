import { COORDINATOR, type WaitReason } from "./agent.js";
import { plural } from "./format.js";
import { failedAgents, findAgent, labelOf, stateOf, type AgentNode, type Tree } from "./tree.js";

/** How an agent is doing, as a person sorts it at a glance. Most urgent first. */
export const statusesByUrgency = [
  "asking",
  "stuck",
  "failed",
  "running",
  "paused",
  "queued",
  "idle",
  "stopped",
  "done",
] as const;
export type AgentStatus = (typeof statusesByUrgency)[number];

export const statusLabels: Record<AgentStatus, string> = {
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

export const statusAfterEnd = { completed: "done", failed: "failed", killed: "stopped" } as const;

export function needsAttention(standing: AgentStatus): boolean {
  return standing === "asking" || standing === "stuck" || standing === "failed";
}

/** The other holds are a normal part of the work, such as waiting for a slot or for children. */
const obstacles: readonly WaitReason["cause"][] = ["rate-limit", "network", "cap", "lock", "fault"];

export function agentStatusOf(tree: Tree, agent: AgentNode): AgentStatus {
  const state = stateOf(tree, agent);
  if (state === "waiting") return "asking";
  if (state === "ended") {
    if (agent.end?.continues) return "paused";
    return statusAfterEnd[agent.end?.status ?? "killed"];
  }
  if (tree.status !== "suspended" && agent.hold && obstacles.includes(agent.hold.cause)) return "stuck";
  return state;
}

/** How many agents are in each standing, leaving out those with none. The coordinator counts only in trouble. */
export function countByStatus(tree: Tree): [AgentStatus, number][] {
  const counts = new Map<AgentStatus, number>();
  for (const agent of tree.agents) {
    const standing = agentStatusOf(tree, agent);
    if (agent.agentId !== COORDINATOR || needsAttention(standing))
      counts.set(standing, (counts.get(standing) ?? 0) + 1);
  }
  return [...counts].sort(([a], [b]) => statusesByUrgency.indexOf(a) - statusesByUrgency.indexOf(b));
}

/** Its time at work, without its rests, as two moments. `until` is absent while its clock runs. */
export function workingTimeOf(
  agent: AgentNode,
  standing: AgentStatus,
): { since: number; until?: number } | undefined {
  const { startedAt, restMs = 0, end, since } = agent;
  if (startedAt === undefined) return undefined;
  const isStill = end || standing === "paused" || standing === "idle";
  return { since: startedAt + restMs, until: isStill ? since : undefined };
}

/** The session in a few words. While it runs, they are never about agents that have finished. */
export function headline(tree: Tree): string {
  const failed = failedAgents(tree).length;
  if (tree.status === "completed" && failed > 0) return `completed, ${failed} failed`;
  if (tree.status !== "running") return tree.status === "suspended" ? "paused" : tree.status;
  const counts = countByStatus(tree).filter(
    ([standing]) => needsAttention(standing) || standing === "running",
  );
  const words = counts.map(([standing, count]) => `${count} ${statusLabels[standing]}`);
  return (counts.every(([standing]) => standing === "failed") ? ["running", ...words] : words).join(", ");
}

const NAMED_FAILURES = 5;

/** Goes with "completed": Skein cannot tell whether another agent did the work of one that failed. */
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

/** It has work left, and goes on only if the user resumes it. */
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
