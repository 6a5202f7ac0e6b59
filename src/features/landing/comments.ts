/** Gets a comment on a line of a review to the agent that wrote the line, at the place where that agent has it. */
import { join, relative, sep } from "node:path";
import type { Git } from "../../platform/git/git.js";
import { followLine, type FileLine } from "../../platform/git/lines.js";
import { plural } from "../../protocol/format.js";
import type { LineComment } from "../../protocol/landing.js";
import type { Review } from "../../protocol/review.js";
import type { AgentNode, Tree } from "../../protocol/tree.js";
import { ownFolderOf } from "../worktrees/index.js";
import type { UserCheckout } from "./user-checkout.js";

/**
 * The branch that wrote a line of a review, or on the old side removed it. For an unchanged line, it is the branch
 * whose change is nearest. Undefined if no branch changes the file.
 */
export async function branchAtLine(
  git: Git,
  { steps }: Pick<Review, "steps">,
  { isOld, ...start }: FileLine & { isOld?: boolean },
): Promise<string | undefined> {
  let nearest: { branch?: string; distance: number } = { distance: Infinity };
  let place = start;
  for (const { branch, before, after } of isOld ? steps : steps.toReversed()) {
    const followed = await (isOld
      ? followLine(git, before, after, place)
      : followLine(git, after, before, place));
    if (followed.distance === 0) return branch;
    if (followed.distance < nearest.distance) nearest = { branch, distance: followed.distance };
    place = followed;
  }
  return nearest.branch;
}

/** One message, in which each path is from the agent's own folder, and each line is counted in its own version. */
export async function commentsMessage(
  checkout: UserCheckout,
  tree: Tree,
  agent: AgentNode,
  comments: readonly LineComment[],
  branch = agent.worktree?.branch,
): Promise<string> {
  const { git } = checkout;
  const record = branch === undefined ? undefined : await checkout.store.find(branch);
  // An agent whose work has landed starts again from the user's files.
  const latest =
    record && !record.gone ? (await checkout.work(record.branch)).tip : await checkout.snapshot();
  const top = ownFolderOf(tree, agent) ?? checkout.top;
  const placed: LineComment[] = [];
  for (const comment of comments) {
    const commit = comment.commit && (await git.resolve(comment.commit));
    const { path, line } = commit ? await followLine(git, commit, latest, comment) : comment;
    placed.push({ ...comment, line, path: relative(agent.cwd, join(top, path)).replaceAll(sep, "/") });
  }

  let where: string | undefined;
  if (record && record.branch in tree.landing.earlier)
    where = agent.isolation
      ? `They are about your earlier work, which is on the branch ${record.branch} and not in your worktree. Make in your worktree the changes that do not need that work`
      : `Go back to that work with EnterWorktree and the name that you used for ${record.branch}, and revise it`;
  return formatComments(placed, where);
}

export function formatComments(
  comments: readonly LineComment[],
  where = "Revise your work in your worktree",
): string {
  const sorted = comments.toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
  return [
    `I reviewed your changes and left ${plural(comments.length, "comment")}. ${where}, then report what you changed.`,
    ...sorted.map(({ path, line, isOld, quote, text }) => {
      const place = `${path}:${line}${isOld ? ", as it was before your change" : ""}`;
      return [place, ...(quote ? [quote.replace(/^/gm, "> ")] : []), text].join("\n");
    }),
  ].join("\n\n");
}
