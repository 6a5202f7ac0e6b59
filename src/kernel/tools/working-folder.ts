import { join, relative, resolve } from "node:path";
import { isInside } from "../../platform/paths.js";
import { lineageOf, type Tree } from "../../protocol/tree.js";

/** Where an agent works. It is plain data, so that it can be sent to a worker. */
export interface Place {
  cwd: string;
  /** The agent's own or inherited worktree, and the checkouts that the worktree is a copy of. */
  worktree?: { path: string; copyOf: string[] };
}

/** `checkout` is the top of the user's own checkout. */
export function placeOf(tree: Tree, agentId: string, checkout: string): Place {
  const lineage = lineageOf(tree, agentId);
  const cwd = lineage.at(-1)?.cwd ?? tree.cwd;
  const worktrees = lineage.flatMap(({ worktree }) => (worktree ? [worktree.path] : []));
  const path = worktrees.pop();
  if (path === undefined) return { cwd };
  const sources = lineage.flatMap(({ isolation }) => (isolation ? [isolation.from] : []));
  const copyOf = [...new Set([checkout, ...worktrees, ...sources])].filter((source) => source !== path);
  return { cwd, worktree: { path, copyOf: copyOf.sort((a, b) => b.length - a.length) } };
}

/**
 * Resolves a path that an agent gave. A path in a checkout that its worktree was copied from maps to the same file in
 * the worktree, because briefs and inherited histories contain such paths.
 */
export function locate({ cwd, worktree }: Place, path: string): string {
  const absolute = resolve(cwd, path);
  if (!worktree || isInside(worktree.path, absolute)) return absolute;
  const source = worktree.copyOf.find((checkout) => isInside(checkout, absolute));
  return source === undefined ? absolute : join(worktree.path, relative(source, absolute));
}
