import { sep } from "node:path";
import { descendantsOf, lineageOf, type AgentNode, type Tree } from "../../protocol/tree.js";
import { markOf } from "./names.js";

/** The folder of an agent's own worktree, if it stands in one. It does so even after the folder is removed. */
export function ownFolderOf(tree: Tree, { agentId, cwd }: AgentNode): string | undefined {
  const parts = cwd.split(sep);
  const at = parts.findIndex((part) => part.endsWith(markOf(tree.sessionId, agentId)));
  return at < 0 ? undefined : parts.slice(0, at + 1).join(sep);
}

/** The agent in whose worktree this one works: itself, or its nearest ancestor that has one. */
export function holderOf(tree: Tree, agentId: string): AgentNode | undefined {
  return lineageOf(tree, agentId).findLast((agent) => agent.isolation ?? ownFolderOf(tree, agent));
}

/** The agents below this one that have not ended, and that work where it does. */
export function companionsOf(tree: Tree, agentId: string): AgentNode[] {
  const holder = holderOf(tree, agentId);
  return descendantsOf(tree, agentId).filter(
    (agent) => agent.state !== "ended" && holderOf(tree, agent.agentId) === holder,
  );
}
