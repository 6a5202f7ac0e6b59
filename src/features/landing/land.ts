import { differences, treeOf } from "../../platform/git/trees.js";
import { checksAsText, someOf, type LandingOutcome, type LandingRequest } from "../../protocol/landing.js";
import { apply, createBranch, recoverInterrupted, withCheckoutLock } from "./apply.js";
import { commitAsUser } from "./branch-commits.js";
import { checkCommit, checkMerged, type Check } from "./check.js";
import { installsToOffer } from "./installs.js";
import { droppedEdits, mergeInOrder, withoutLeftOut } from "./merge.js";
import { describeNeededEdits, editsToMerge, leftBehindOf, planLanding, type LandingPlan } from "./plan.js";
import { refuseBranchName, refuseMidOperation, refuseObstacles } from "./preconditions.js";
import { Refusal, UserCheckout, type BranchWork } from "./user-checkout.js";

/** The permission checks of a landing that an agent makes. Each rejects if permission is denied. */
export interface LandingPermissions {
  /** Asked before an install or a build runs. */
  permit?(command: string): Promise<void>;
  /** Asked before these files change. Paths are from the top of the checkout. */
  permitFiles?(paths: string[]): Promise<void>;
}

export interface LandingOptions
  extends Omit<LandingRequest, "branches">, LandingPermissions, Pick<Check, "run" | "onStep" | "signal"> {
  landingId: string;
  works: BranchWork[];
  /** Called with a new branch's last commit once that has passed the check. If it rejects, nothing lands. */
  push?(commit: string): Promise<void>;
}

type Landed = Omit<Extract<LandingOutcome, { status: "landed" }>, "base" | "tip" | "files">;

/** The commands to check with: the user's, then a model's. With neither, the result lands unverified. */
export function checksOf(
  request: Omit<LandingRequest, "branches">,
  checkout: UserCheckout,
): Pick<LandingRequest, "check" | "addedCheck"> {
  if (request.anyway) return { check: undefined, addedCheck: undefined };
  const check = (request.check ?? checkout.options.settings().checkCommand)?.trim() || undefined;
  const added = request.addedCheck?.trim() || undefined;
  return { check, addedCheck: added === check ? undefined : added };
}

export function commandsOf(request: Omit<LandingRequest, "branches">, checkout: UserCheckout): string[] {
  return Object.values(checksOf(request, checkout)).filter((command) => command !== undefined);
}

/** Merges, checks and applies. Unless the outcome is `landed`, the user's files are unchanged. */
export async function land(checkout: UserCheckout, options: LandingOptions): Promise<LandingOutcome> {
  const { git } = checkout;
  const { toBranch } = options;
  const forBranch = toBranch !== undefined;
  await recoverInterrupted(checkout, options.signal);
  await refuseMidOperation(checkout);
  if (forBranch) await refuseBranchName(git, toBranch);

  // 1. Merge.
  const plan = await planLanding(checkout, options.works, { ...options, forBranch });
  const [conflict] = plan.conflicts;
  if (conflict) return (forBranch && needing(await editsToMerge(checkout, plan))) || conflict;
  const changes = await differences(git, plan.start, plan.result);
  if (changes.length === 0) return endEmptyLanding(checkout, options.works, plan);
  // Obstacles and a key that cannot sign are reported now, rather than after a long check.
  if (!forBranch) await refuseObstacles(checkout, changes);
  const tip = forBranch ? await commitAsUser(checkout, plan, options.works) : plan.result;
  await options.permitFiles?.(changes.map(({ path }) => path));

  // 2. Check.
  let doubt: string | undefined;
  const commands = commandsOf(options, checkout);
  if (commands.length > 0) {
    const check = { ...options, commands, installed: forBranch ? await checkout.snapshot() : plan.start };
    const checked = await checkMerged(checkout, check, plan.works, plan);
    if (forBranch && checked.status === "check-failed" && checked.culprit)
      return needing(await editsToPass(checkout, check, plan)) ?? checked;
    if (checked.status !== "passed") return checked;
    doubt = checked.doubt;
  }

  // 3. Apply, to a new branch or to the working tree.
  options.signal.throwIfAborted();
  const landed: Landed = {
    status: "landed",
    ...(doubt ? { doubt } : { passed: checksAsText(checksOf(options, checkout)) }),
    differs: false,
    ...withLeftBehind(plan.works),
  };
  if (!forBranch) {
    options.onStep("applying");
    return withCheckoutLock(checkout, () => writeFiles(checkout, options, plan, landed), options.signal);
  }
  await checkout.refuseChanged(options.works);
  options.signal.throwIfAborted();
  await options.push?.(tip);
  options.onStep("applying");
  const { landingId: id, works } = options;
  await createBranch(checkout, { id, kind: "landing", before: plan.base, after: tip, works }, toBranch);
  return { ...landed, toBranch, ...(await checkout.compare(plan.base, tip)) };
}

async function writeFiles(
  checkout: UserCheckout,
  options: LandingOptions,
  plan: LandingPlan,
  landed: Landed,
): Promise<LandingOutcome> {
  const { git } = checkout;
  const now = await checkout.snapshot();
  const differs = now !== plan.start && (await treeOf(git, now)) !== (await treeOf(git, plan.start));
  const { result, conflicts } = differs ? await mergeInOrder(git, now, plan.works) : plan;
  if (conflicts[0]) return conflicts[0];
  if (differs) await options.permitFiles?.((await differences(git, now, result)).map(({ path }) => path));
  const comparison = await checkout.compare(now, result);
  if (comparison.files.length === 0) return endEmptyLanding(checkout, options.works, plan);
  const offer = await installsToOffer(checkout, now, result);
  const dropped = await droppedEdits(git, comparison);
  await checkout.refuseChanged(options.works);
  options.signal.throwIfAborted();
  const change = { before: now, after: result, works: options.works, differs };
  await apply(checkout, { id: options.landingId, kind: "landing", ...change });
  for (const note of plan.notes) checkout.warn(note);
  if (dropped.length > 0)
    checkout.warn(
      `This landing deleted or reverted your uncommitted changes to ${someOf(dropped, 20)}. To get them back, undo it.`,
    );
  return { ...landed, differs, ...offer, ...comparison };
}

/** The user's uncommitted changes, if the check that failed on a new branch passes with them. */
async function editsToPass(
  checkout: UserCheckout,
  check: Check,
  { start, works }: LandingPlan,
): Promise<string[]> {
  const edits = await differences(checkout.git, start, check.installed);
  if (edits.length === 0) return [];
  const { result, conflicts } = await mergeInOrder(checkout.git, check.installed, works);
  if (conflicts.length > 0) return [];
  const { failure } = await checkCommit(checkout, { ...check, onStep: () => undefined }, result);
  return failure ? [] : edits.map(({ path }) => path);
}

/** No agent is at fault if its work lacks only the user's own edits, so nothing must go back to it. */
function needing(uncommitted: string[]): LandingOutcome | undefined {
  if (uncommitted.length === 0) return undefined;
  return { status: "refused", reason: describeNeededEdits(uncommitted), uncommitted };
}

/** An empty landing cannot be undone, so it must not remove a worktree that holds the only copy of left-out files. */
async function endEmptyLanding(
  checkout: UserCheckout,
  whole: BranchWork[],
  { notes }: LandingPlan,
): Promise<LandingOutcome> {
  const trimmed = await withoutLeftOut(checkout.git, whole);
  const held = whole.filter(({ tip }, at) => tip !== trimmed[at]?.tip).map(({ branch }) => branch);
  if (held.length > 0)
    throw new Refusal(
      `All that is new on ${someOf(held)} was left out in review. Include a file, or discard the work.`,
    );
  await checkout.removeLanded(whole);
  for (const note of notes) checkout.warn(note);
  return { status: "empty", ...withLeftBehind(whole) };
}

function withLeftBehind(works: BranchWork[]): Pick<Landed, "leftBehind"> {
  const leftBehind = leftBehindOf(works);
  return Object.keys(leftBehind).length > 0 ? { leftBehind } : {};
}
