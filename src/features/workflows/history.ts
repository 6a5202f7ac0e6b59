import type { JournalEvent } from "../../protocol/events.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { WorkflowEvent } from "../../protocol/workflow.js";
import type { Answer } from "./engine/messages.js";

export type Definition = Extract<WorkflowEvent, { type: "workflow.defined" }>;

/** A result that the script has been given before. `order` is its place in the journal. */
export interface PastAnswer extends Omit<Answer, "id"> {
  order: number;
  childId?: string;
}

/** What the journal holds of one run. */
export interface History {
  definition?: Definition;
  /** By the key of the call. */
  answers: Map<string, PastAnswer>;
  /** How often each line has been logged, so that a replay does not log it again. */
  logged: Map<string, number>;
}

export const emptyHistory = (definition?: Definition): History => ({
  definition,
  answers: new Map(),
  logged: new Map(),
});

type Ended = Pick<AgentNode, "output" | "outputSchema"> & { end?: { status: string; result: string } };

/** What `agent()` resolves to. */
export function valueOf({ end, output, outputSchema }: Ended): unknown {
  if (end?.status !== "completed") return null;
  return outputSchema ? JSON.parse(output ?? "null") : end.result;
}

export function hasLanded({ value }: Pick<Answer, "value">): boolean {
  return ["landed", "empty"].includes(String((value as { status?: unknown } | null)?.status));
}

/** Reads a run's results from a session's events, leaving out those that no longer stand. */
export function historyOf(events: readonly JournalEvent[], runId: string): History {
  const history = emptyHistory();
  const { answers, logged } = history;
  const children = new Map<string, Ended & { failedCall?: string }>();
  // A check before this place in the journal has been acted on. A second run of it could print something else, which
  // would change the prompt of an agent that has begun, or fail work that has landed.
  let lastWork = -1;

  for (const [order, event] of events.entries()) {
    if (event.type === "agent.created" && event.parentId === runId) {
      children.set(event.agentId, { outputSchema: event.outputSchema });
      lastWork = order;
    }
    const child = "agentId" in event ? children.get(event.agentId ?? "") : undefined;
    if (child && event.type === "agent.output") child.output = event.json;
    if (child && event.type === "agent.ended") child.end = event;
    // An agent that gave null is being retried, so its call is open again.
    if (child?.failedCall && event.type === "agent.state") {
      answers.delete(child.failedCall);
      child.failedCall = undefined;
    }

    // The user may have fixed whatever ended the run, so a resume tries its last checks and its refused calls again.
    if (event.type === "agent.ended" && event.agentId === runId && !event.continues)
      for (const [key, answer] of answers) {
        const isLastCheck = answer.order > lastWork && /^(check|land)/.test(key) && !hasLanded(answer);
        if (isLastCheck || answer.error !== undefined) answers.delete(key);
      }

    if (!("runId" in event) || event.runId !== runId) continue;
    if (event.type === "workflow.defined") history.definition = event;
    if (event.type === "workflow.logged") logged.set(event.text, (logged.get(event.text) ?? 0) + 1);
    if (event.type !== "workflow.answered") continue;
    const { key, childId, value, error, branch, now, spent } = event;
    const agent = children.get(childId ?? "");
    answers.set(key, { order, childId, value: agent ? valueOf(agent) : value, error, branch, now, spent });
    if (agent || (value as { status?: unknown } | undefined)?.status === "landed") lastWork = order;
    if (agent && agent.end?.status !== "completed") agent.failedCall = key;
  }
  return history;
}
