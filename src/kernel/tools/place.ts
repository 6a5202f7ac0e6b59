import { join, relative, resolve } from "node:path";
import { isInside } from "../../platform/paths.js";
import { lineageOf, type Tree } from "../../protocol/tree.js";

/** Where an agent works. Plain data, so that it can cross to a worker. */
export interface Place {
  cwd: string;
  /** Its worktree, or the one that it shares with an ancestor; and the checkouts that this is a copy of. */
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
 * The absolute path that an agent means. A path in a checkout that its worktree was copied from means
 * the same file in the worktree: a brief, or a fork's history, is full of such paths.
 */
export function locate({ cwd, worktree }: Place, path: string): string {
  const absolute = resolve(cwd, path);
  if (!worktree || isInside(worktree.path, absolute)) return absolute;
  const source = worktree.copyOf.find((checkout) => isInside(checkout, absolute));
  return source === undefined ? absolute : join(worktree.path, relative(source, absolute));
}
