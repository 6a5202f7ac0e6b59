import { createHash } from "node:crypto";
import { sep } from "node:path";
import { descendantsOf, lineageOf, type AgentNode, type Tree } from "../../protocol/tree.js";

export const BRANCH_FOLDER = "skein";
const BRANCH_PREFIX = `${BRANCH_FOLDER}/`;
export const WORKTREE_NAME = /^[A-Za-z0-9][\w-]{0,39}$/;

/** A suffix, unique to one agent, that ends the name of each of its worktrees. */
export function agentSuffix(sessionId: string, agentId: string): string {
  return `-${createHash("sha256").update(`${sessionId}\0${agentId}`).digest("hex").slice(0, 8)}`;
}

/**
 * A name that is safe as a folder, a branch and a git argument, whatever the label holds. An agent that is
 * resumed after its work was landed or discarded starts the next generation.
 */
export function slugOf(label: string, suffix: string, generation = 1): string {
  const plain = label.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const words = plain
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 40)
    .replace(/^-|-$/g, "");
  return `${words || "agent"}${generation > 1 ? `-${generation}` : ""}${suffix}`;
}

export function branchOf(slug: string): string {
  return BRANCH_PREFIX + slug;
}

export const headRef = (slug: string): string => `refs/heads/${branchOf(slug)}`;
export const baseRef = (slug: string): string => `refs/skein/bases/${slug}`;
export const discardRef = (slug: string): string => `refs/skein/discards/${slug}`;
/** The ref that receives the branch's new commits while the user has the branch checked out. */
export const aheadRef = (slug: string): string => `refs/skein/ahead/${slug}`;
/** The ref that protects the worktree's index, stash and other branches from `git gc`. */
export const heldRef = (slug: string): string => `refs/skein/held/${slug}`;
/** Prefix of the refs that keep commits which were not on a removed worktree's branch. */
export const leftRefs = (slug: string): string => `refs/skein/left/${slug}/`;
export const snapshotRefs = (sessionId: string): string => `refs/skein/snapshots/${sessionId}/`;

/** The slug of a branch, given with or without `skein/`. Undefined if Skein could not have made that name. */
export function slugIn(branch: string): string | undefined {
  const slug = branch.startsWith(BRANCH_PREFIX) ? branch.slice(BRANCH_PREFIX.length) : branch;
  return /^[a-z0-9][a-z0-9-]{0,63}$/.test(slug) ? slug : undefined;
}

/** The folder of an agent's own worktree, if its directory is in one, even after that folder is removed. */
export function ownFolderOf(tree: Tree, { agentId, cwd }: AgentNode): string | undefined {
  const parts = cwd.split(sep);
  const at = parts.findIndex((part) => part.endsWith(agentSuffix(tree.sessionId, agentId)));
  return at < 0 ? undefined : parts.slice(0, at + 1).join(sep);
}

/** The agent in whose worktree this one works: itself, or its nearest ancestor that has one. */
export function worktreeOwnerOf(tree: Tree, agentId: string): AgentNode | undefined {
  return lineageOf(tree, agentId).findLast((agent) => agent.isolation ?? ownFolderOf(tree, agent));
}

/** The agents below this one that have not ended, and that work where it does. */
export function agentsSharingFolder(tree: Tree, agentId: string): AgentNode[] {
  const owner = worktreeOwnerOf(tree, agentId);
  return descendantsOf(tree, agentId).filter(
    (agent) => agent.state !== "ended" && worktreeOwnerOf(tree, agent.agentId) === owner,
  );
}
