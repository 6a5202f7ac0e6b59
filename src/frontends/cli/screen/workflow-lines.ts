import type { JournalEvent } from "../../../protocol/events.js";
import { findAgent, isLive, type Tree } from "../../../protocol/tree.js";
import { describeCounts, describeLeft, workflowProgress } from "../../../protocol/workflow.js";
import type { ProgressLine } from "./progress.js";

const EVERY_MS = 2000;

/** A workflow's progress as lines of a log: its phases, what it logs, its counts now and then, and a summary. */
export class WorkflowLines {
  private countedAt: number | undefined;

  take(event: JournalEvent, tree: Tree): ProgressLine[] {
    const named = (runId: string, text: string): string => `[${tree.workflows[runId]?.name}] ${text}`;
    if (event.type === "workflow.phase")
      return [{ text: named(event.runId, `Phase: ${event.title}`), style: "bold", inTree: true }];
    if (event.type === "workflow.logged") return [{ text: named(event.runId, event.text) }];
    if (event.type !== "agent.ended" || event.continues) return [];

    const phases = workflowProgress(tree, event.agentId)?.phases.filter(({ total }) => total > 0);
    if (phases)
      return phases.map((phase) => ({
        text: named(event.agentId, `${phase.title || "Agents"}: ${describeCounts(phase)}`),
        inTree: true,
      }));

    // Counting goes through every agent, so it is not done for each one that ends.
    const at = Date.parse(event.time);
    this.countedAt ??= at;
    const runId = findAgent(tree, event.agentId)?.parentId ?? "";
    const progress = at - this.countedAt >= EVERY_MS ? workflowProgress(tree, runId) : undefined;
    if (!progress?.left) return [];
    this.countedAt = at;
    return [{ text: named(runId, `${describeCounts(progress)} · ${describeLeft(progress)}`), inTree: true }];
  }
}

/** How to retry an agent that a workflow got no result from. */
export function retryAdvice(tree: Tree): string[] {
  const failed = tree.agents.filter(
    (agent) => !isLive(agent) && agent.end?.status === "failed" && tree.workflows[agent.parentId ?? ""],
  );
  const [first, ...others] = failed.map(({ agentId }) => agentId);
  if (!first) return [];
  const more =
    others.length > 0 ? ` (or ${others.slice(0, 10).join(", ")}${others.length > 10 ? ", …" : ""})` : "";
  return [`To retry a failed agent: skein resume ${tree.sessionId} --retry ${first}${more}`];
}
