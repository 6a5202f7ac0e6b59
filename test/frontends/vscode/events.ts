/** Builds the journals that the editor's tests draw. */
import { foldTree } from "../../../src/protocol/fold.js";
import { emptyTree } from "../../../src/protocol/tree.js";

export const event = (type: string, fields: object = {}, at = 0): any => ({
  type,
  time: new Date(at).toISOString(),
  ...fields,
});

export function agent(agentId: string, more: object = {}) {
  const isRoot = agentId === "coordinator";
  const place = isRoot
    ? { parentId: null, path: "root", depth: 0 }
    : { parentId: "coordinator", path: "background", depth: 1 };
  const spec = {
    agentId,
    ...place,
    agentType: "general-purpose",
    description: agentId,
    model: "sonnet",
    ...more,
  };
  return [event("agent.created", { brief: "", ...spec }), event("agent.started", spec)];
}

export const ended = (agentId: string, status = "completed", result = "Done.") =>
  event("agent.ended", { agentId, status, result, costUsd: 0 });

export function changed(agentId: string, ...paths: string[]) {
  const files = paths.map((path) => ({ path, status: "modified", added: 1, removed: 1 }));
  const worktree = { path: `/worktrees/${agentId}`, branch: `skein/${agentId}`, base: "base" };
  return [
    event("agent.moved", { agentId, cwd: worktree.path, worktree }),
    event("worktree.changed", { agentId, base: "base", tip: `tip of ${agentId}`, files }),
  ];
}

export const request = (requestId: string, agentId: string, detail = "touch mark") =>
  event("permission.asked", {
    requestId,
    agentId,
    tool: "Bash",
    key: detail,
    action: "run a command",
    detail,
    reason: "",
    rules: [],
  });

/** A session whose coordinator is running. Its title is its id. */
export function treeOf(sessionId: string, ...events: any[]) {
  const start = {
    ...emptyTree,
    sessionId,
    title: sessionId,
    model: "sonnet",
    maxCostUsd: 10,
    maxConcurrent: 16,
  };
  return [...agent("coordinator"), ...events.flat()].reduce(foldTree, start);
}
