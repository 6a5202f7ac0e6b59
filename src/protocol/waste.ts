import type { JournalEvent } from "./events.js";
import { formatCost, plural } from "./format.js";
import { someOf } from "./landing.js";
import { findAgent, labelOf, type Tree } from "./tree.js";

export interface Waste {
  kind: "shared-reads" | "cache-miss" | "retries" | "unfinished" | "discarded";
  agentIds: string[];
  /** The number of needless reads, cache misses, failed attempts or agents. */
  count: number;
  /** Absent where the journal cannot tell. */
  costUsd?: number;
  /** The files that were read more than once. */
  paths?: string[];
  /** The finding in a sentence or two. */
  text: string;
}

/** `tree` must be the result of applying `events`. */
export function findWaste(events: readonly JournalEvent[], tree: Tree): Waste[] {
  return [...sharedReads(events, tree), ...cacheMisses(events, tree), ...retries(events), ...lostWork(tree)];
}

function labelsOf(tree: Tree, agentIds: string[]): string {
  return someOf(tree.agents.filter(({ agentId }) => agentIds.includes(agentId)).map(labelOf));
}

/** Each successful read. Its path is relative to the project, so that it is the same in every worktree. */
function readsOf(events: readonly JournalEvent[], tree: Tree): { agentId: string; path: string }[] {
  const slashed = (path: string): string => path.replaceAll("\\", "/");
  const folders = new Map<string, string>();
  const begun = new Map<string, string>();
  return events.flatMap((event) => {
    if (event.type === "agent.moved") folders.set(event.agentId, event.cwd);
    if ((event.type !== "tool.started" && event.type !== "tool.ended") || event.tool !== "Read") return [];
    const { agentId } = event;
    const call = `${agentId} ${event.callId}`;
    if (event.type === "tool.started") begun.set(call, slashed(event.subject));
    const path = begun.get(call);
    if (event.type === "tool.started" || event.isError || path === undefined) return [];
    const tops = [folders.get(agentId) ?? tree.cwd, tree.cwd, "."].map((folder) => `${slashed(folder)}/`);
    return [{ agentId, path: path.slice(tops.find((top) => path.startsWith(top))?.length) }];
  });
}

function sharedReads(events: readonly JournalEvent[], tree: Tree): Waste[] {
  const readersByParent = new Map<string, Map<string, Set<string>>>();
  for (const { agentId, path } of readsOf(events, tree)) {
    const parentId = findAgent(tree, agentId)?.parentId;
    if (!parentId) continue;
    const readers = readersByParent.get(parentId) ?? new Map<string, Set<string>>();
    readersByParent.set(parentId, readers.set(path, (readers.get(path) ?? new Set<string>()).add(agentId)));
  }
  return [...readersByParent.values()].flatMap((readers) => {
    const shared = [...readers].filter(([, ids]) => ids.size > 1).sort(([, a], [, b]) => b.size - a.size);
    if (shared.length === 0) return [];
    const agentIds = [...new Set(shared.flatMap(([, ids]) => [...ids]))];
    const count = shared.reduce((sum, [, ids]) => sum + ids.size - 1, 0);
    const files = someOf(shared.map(([path, ids]) => `${path} (${ids.size} times)`));
    const text = `Siblings (${labelsOf(tree, agentIds)}) read the same files: ${files}. Forks of a parent that has read them get them at cache prices.`;
    return [{ kind: "shared-reads", agentIds, count, paths: shared.map(([path]) => path), text }];
  });
}

function cacheMisses(events: readonly JournalEvent[], tree: Tree): Waste[] {
  const misses = events.filter((event) => event.type === "agent.cacheMissed");
  return [...new Set(misses.map(({ cause }) => cause))].map((cause) => {
    const alike = misses.filter((miss) => miss.cause === cause);
    const agentIds = [...new Set(alike.map(({ agentId }) => agentId))];
    const text = `${labelsOf(tree, agentIds)} missed the cache: ${cause}`;
    return { kind: "cache-miss", agentIds, count: alike.length, text };
  });
}

function retries(events: readonly JournalEvent[]): Waste[] {
  const failed = events.filter((event) => event.type === "request.ended").filter(({ fault }) => fault);
  if (failed.length === 0) return [];
  const costUsd = failed.reduce((sum, attempt) => sum + attempt.costUsd, 0);
  const bound = failed.some(({ estimated }) => estimated) ? "at most " : "";
  const faults = someOf([...new Set(failed.flatMap(({ fault }) => fault?.replace(/\.$/, "") ?? []))], 3);
  const text = `${plural(failed.length, "model request")} failed, and cost ${bound}${formatCost(costUsd)}: ${faults}`;
  const agentIds = [...new Set(failed.map(({ agentId }) => agentId))];
  return [{ kind: "retries", agentIds, count: failed.length, costUsd, text }];
}

function lostWork(tree: Tree): Waste[] {
  return tree.agents.flatMap((agent): Waste[] => {
    const { agentId, parentId, costUsd, end } = agent;
    const [label, cost] = [labelOf(agent), formatCost(costUsd)];
    const found = { agentIds: [agentId], count: 1, costUsd };
    if (tree.landing.discarded[agentId]) {
      return [{ ...found, kind: "discarded", text: `The work of ${label} cost ${cost}, and was discarded.` }];
    }
    if (parentId === null || !end || end.status === "completed" || end.continues) return [];
    const how = end.status === "failed" ? "failed" : "was stopped";
    return [{ ...found, kind: "unfinished", text: `${label} ${how} after spending ${cost}.` }];
  });
}
