import { createHash, type Hash } from "node:crypto";
import { join, relative } from "node:path";
import type { LoopContext } from "../../kernel/tools/tool.js";
import { isInside } from "../../platform/paths.js";

export const startStamp = (): Hash => createHash("sha1");
export const finishStamp = (hash: Hash): string => hash.digest("base64url");
export const stampOf = (content: Buffer): string => finishStamp(startStamp().update(content));

/** Throws unless the agent has seen this very content, here or in a checkout that its worktree copies. */
export function assertKnown(
  path: string,
  content: Buffer,
  { known, place: { worktree } }: Pick<LoopContext, "known" | "place">,
): void {
  const originals =
    worktree && isInside(worktree.path, path)
      ? worktree.copyOf.map((checkout) => join(checkout, relative(worktree.path, path)))
      : [];
  const stamps = [path, ...originals].flatMap((name) => known.get(name) ?? []);
  if (stamps.length === 0) throw new Error(`You have not read ${path}. Read it, then make the change.`);
  if (!stamps.includes(stampOf(content)))
    throw new Error(`${path} has changed since you read it. Read it again, then make the change.`);
}
