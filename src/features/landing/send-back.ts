import { mergeOnto } from "../../platform/git/trees.js";
import { isForBranch, type LandingRequest } from "../../protocol/landing.js";
import { mergeInOrder, withoutLeftOut } from "./merge.js";
import { startOf } from "./plan.js";
import { Refusal, type UserCheckout } from "./user-checkout.js";

/**
 * Merges the user's files and the earlier branches into a branch's worktree, so that its agent can reproduce the
 * failure and fix it. The merged-in changes become the branch's base, so they do not count as the agent's work. Returns
 * the files left with conflict markers.
 */
export async function mergeIntoWorktree(
  checkout: UserCheckout,
  branch: string,
  earlier: readonly string[],
  request: Omit<LandingRequest, "branches">,
): Promise<string[]> {
  const { git } = checkout;
  const [work] = await checkout.landable([branch]);
  if (!work || (await checkout.store.find(branch)).gone) throw new Refusal(`${branch} has landed since.`);
  const records = await Promise.all(earlier.map((name) => checkout.store.find(name)));
  const remaining = records.filter(({ gone }) => !gone).map((record) => record.branch);
  const others = await withoutLeftOut(git, await checkout.works(remaining));
  const { start } = await startOf(checkout, { forBranch: isForBranch(request), include: request.include });
  const merged = await mergeInOrder(git, start, others);
  // An earlier branch may have come to conflict since, and that is not for this agent to resolve.
  const clash = others.findIndex((other) => other.branch === merged.conflicts[0]?.culprit.branch);
  const base = merged.commits[clash] ?? merged.result;
  const { tree, conflicts } = await mergeOnto(git, base, work.base, work.tip);
  const tip = await git.commitTree(tree, [...new Set([work.tip, base])], "Merge what this work lands with");
  await checkout.store.rebase(branch, { base, tip });
  return conflicts;
}
