import { differences } from "../../platform/git/trees.js";
import { describeOutcome, someOf, type Comparison } from "../../protocol/landing.js";
import type { Review } from "../../protocol/review.js";
import { droppedEdits } from "./merge.js";
import { describeNeededEdits, editsToMerge, leftBehindOf, planLanding, type PlanOptions } from "./plan.js";
import { refuseMidOperation, refuseObstacles } from "./preconditions.js";
import { Refusal, type UserCheckout } from "./user-checkout.js";

/** What landing these branches would do now. With no list, it takes every branch that has not landed. */
export async function review(
  checkout: UserCheckout,
  names: readonly string[] | undefined,
  options: Pick<PlanOptions, "forBranch" | "include"> = {},
): Promise<Review> {
  const { git, store } = checkout;
  const whole = await checkout.works(names ?? (await store.unlanded()));
  const plan = await planLanding(checkout, whole, options);
  const { base, result, commits, conflicts } = plan;
  const comparison = await checkout.compare(base, result);

  const notes = [...plan.notes];
  const leftOut: Review["leftOut"] = {};
  for (const work of whole) {
    const changed = work.leftOut?.length ? await differences(git, work.base, work.tip) : [];
    const paths = changed.map(({ path }) => path).filter((path) => work.leftOut?.includes(path));
    if (paths.length > 0) leftOut[work.branch] = paths;
  }
  const needed = options.forBranch && conflicts.length > 0 ? await editsToMerge(checkout, plan) : [];
  if (needed.length > 0) notes.push(describeNeededEdits(needed));
  const dropped = options.forBranch ? [] : await droppedEdits(git, comparison);
  if (dropped.length > 0)
    notes.push(`Landing deletes or reverts your uncommitted changes to ${someOf(dropped, 20)}.`);
  let refusal: string | undefined;
  try {
    await checkout.refuseUnfinished(await Promise.all(whole.map(({ branch }) => store.find(branch))));
    await checkout.refuseUnsaved(whole);
    await refuseMidOperation(checkout);
    if (!options.forBranch) await refuseObstacles(checkout, await differences(git, base, result));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    refusal = error.message;
  }

  const branches = whole.map(({ branch }) => branch);
  const steps = branches.map((branch, at) => ({
    branch,
    before: commits[at] ?? base,
    after: commits[at + 1] ?? result,
  }));
  return {
    ...comparison,
    branches,
    steps,
    conflicts,
    leftOut,
    leftBehind: leftBehindOf(whole),
    notes,
    refusal,
  };
}

/** The checkout as it is, and as it would be with these branches landed. Rejects on a conflict. */
export async function previewMerge(checkout: UserCheckout, branches: readonly string[]): Promise<Comparison> {
  const { base, result, conflicts } = await planLanding(checkout, await checkout.works(branches), {
    anyway: true,
  });
  const [conflict] = conflicts;
  if (conflict) throw new Refusal(`${describeOutcome(conflict)}\n\n${conflict.output}`);
  return checkout.compare(base, result);
}
