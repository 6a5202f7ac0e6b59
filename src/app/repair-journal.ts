import { COORDINATOR, promptTokens, type AgentSpec } from "../protocol/agent.js";
import type { EventBody, JournalEvent } from "../protocol/events.js";
import { foldTree } from "../protocol/fold.js";
import { formatCost } from "../protocol/format.js";
import { emptyTree, findAgent, type Tree } from "../protocol/tree.js";
import type { TranscriptRecord } from "../kernel/loop/transcript.js";
import { worstCase, type PriceSettings } from "../kernel/budget/prices.js";
import { UsageError } from "../platform/errors.js";

/** What can still be read of a session. */
export interface SalvagedSession {
  events: JournalEvent[];
  /** The journal's lines that are not valid events. */
  damaged: string[];
  transcripts: Map<string, TranscriptRecord[]>;
}

/**
 * Rebuilds a journal so that it opens again, and its total includes all spending that the session's files show.
 * `recoveredUsd` is what had to be added to it.
 */
export function repairJournal(
  salvaged: SalvagedSession,
  settings: PriceSettings,
): { events: JournalEvent[]; recoveredUsd: number; lostAgents: string[] } {
  const readable = salvaged.events.reduce(foldTree, emptyTree);
  const coordinator = findAgent(readable, COORDINATOR);
  if (!readable.sessionId || (!coordinator && salvaged.transcripts.size > 0))
    throw new UsageError(
      'The start of the journal is lost, so the session cannot be repaired. "skein worktrees" still lists its work.',
    );
  const lostAgents = [
    ...new Set([...salvaged.events.flatMap(agentsNamedIn), ...salvaged.transcripts.keys()]),
  ].filter((agentId) => !findAgent(readable, agentId));
  const events = [...salvaged.events];
  // The placeholders go right after the coordinator, so that they exist before any event names them.
  const at = events.findIndex(({ type }) => type === "agent.created") + 1;
  const time = new Date(readable.updatedAt).toISOString();
  const placeholders = lostAgents.map((agentId) => placeholderFor(agentId, salvaged, readable));
  events.splice(at, 0, ...placeholders.map((spec) => ({ type: "agent.created" as const, ...spec, time })));

  let tree = events.reduce(foldTree, emptyTree);
  const record = (body: EventBody): void => {
    events.push({ ...body, time });
    tree = foldTree(tree, { ...body, time });
  };
  const estimate = { type: "request.ended", attemptId: "repair", estimated: true, aside: true } as const;
  for (const { attemptId, agentId, reserved } of tree.attempts)
    record({ ...estimate, attemptId, agentId, ...reserved });
  for (const { agentId, model } of tree.agents.filter(
    ({ path, external }) => path !== "remote" && !external,
  )) {
    for (const { prompt, outputTokens } of unchargedReplies(agentId, salvaged)) {
      const usage = { inputTokens: prompt, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens };
      record({ ...estimate, agentId, usage, ...worstCase(model, prompt, outputTokens, settings) });
    }
  }
  // Summaries and tools' own requests leave no reply in a transcript, but a later `session.ended` includes their cost.
  const lastEnd = salvaged.events.findLast((event) => event.type === "session.ended");
  const short = Number(lastEnd?.costUsd) - tree.costUsd;
  if (Number.isFinite(short) && short > 1e-9)
    record({ ...estimate, agentId: COORDINATOR, costUsd: short, unpricedTokens: 0 });

  const lostCaps = salvaged.damaged.map((line) => Number(/"maxCostUsd":([\d.]+)[,}]/.exec(line)?.[1]));
  const maxCostUsd = Math.min(tree.maxCostUsd, ...lostCaps.filter((cap) => cap > 0));
  if (maxCostUsd < tree.maxCostUsd) record({ type: "session.changed", changes: { maxCostUsd } });
  for (const agentId of lostAgents) {
    const { costUsd = 0, worktree, end } = findAgent(tree, agentId) ?? {};
    const result = "Its record was lost when the journal was damaged.";
    if (!end) record({ type: "agent.ended", agentId, status: "failed", result, costUsd, worktree });
  }

  const recoveredUsd = tree.costUsd - readable.costUsd;
  if (events.length > salvaged.events.length || salvaged.damaged.length > 0) {
    const text =
      `The journal was repaired, and ${formatCost(recoveredUsd)} was reserved for requests whose cost it had lost. ` +
      `A summary, a search or a change of the cap may be missing from it. Check the cap (${formatCost(tree.maxCostUsd)}) ` +
      `and the session's permissions (${tree.permissionMode}) before you go on.`;
    record({ type: "notice", level: "warning", text });
  }
  return { events, recoveredUsd, lostAgents };
}

function agentsNamedIn(event: JournalEvent): string[] {
  if (event.type === "agent.created") return event.parentId === null ? [] : [event.parentId];
  return event.type === "agent.started" ? [event.agentId] : [];
}

/** Stands in for a lost agent, so that its id is not reused. Its rights are unknown, so it gets the fewest. */
function placeholderFor(agentId: string, { transcripts }: SalvagedSession, { cwd, model }: Tree): AgentSpec {
  const openingOf = (id: string): TranscriptRecord | undefined => transcripts.get(id)?.[0];
  const own = openingOf(agentId);
  // A fork has its parent's model.
  const opening = own?.type === "opening" && "parent" in own ? openingOf(own.parent.agentId) : own;
  return {
    agentId,
    parentId: COORDINATOR,
    agentType: "unknown",
    path: "background",
    description: "Lost from the journal",
    brief: "",
    model: opening?.type === "opening" && "frame" in opening ? opening.frame.model : model,
    cwd,
    depth: 1,
    tools: [],
    permissionMode: "plan",
    readOnly: true,
  };
}

/** The replies in an agent's transcript that no event has charged. They are matched by their sizes. */
function unchargedReplies(
  agentId: string,
  { events, transcripts }: SalvagedSession,
): { prompt: number; outputTokens: number }[] {
  const charged = events.flatMap((event) =>
    event.type === "request.ended" && event.agentId === agentId && event.usage && !event.fault
      ? `${promptTokens(event.usage)} ${event.usage.outputTokens}`
      : [],
  );
  return (transcripts.get(agentId) ?? []).flatMap((record) => {
    if (record.type !== "reply" || !(record.promptTokens > 0 && record.outputTokens >= 0)) return [];
    const index = charged.indexOf(`${record.promptTokens} ${record.outputTokens}`);
    if (index < 0) return { prompt: record.promptTokens, outputTokens: record.outputTokens };
    charged.splice(index, 1);
    return [];
  });
}
