import { differences, treeOf } from "../../platform/git/trees.js";
import {
  checksAsText,
  someOf,
  type LandingOutcome,
  type LandingRequest,
  type LeftBehind,
} from "../../protocol/landing.js";
import { apply, recoverInterrupted, withCheckoutLock } from "./apply.js";
import { checkMerged, type Check } from "./check.js";
import { installsToOffer } from "./installs.js";
import { keepUntracked, mergeInOrder, unresolvedIn, warnOfDroppedEdits, withoutLeftOut } from "./merge.js";
import { refuseBranchName, refuseMidOperation, refuseObstacles } from "./preconditions.js";
import { Refusal, UserCheckout, type BranchWork } from "./user-checkout.js";

/** The permission checks of a landing that the coordinator makes. Each rejects if permission is denied. */
export interface LandingPermissions {
  /** Asked before an install or a build runs. */
  permit?(command: string): Promise<void>;
  /** Asked before these files change. Paths are from the top of the checkout. */
  permitFiles?(paths: string[]): Promise<void>;
}

interface LandingOptions
  extends Omit<LandingRequest, "branches">, LandingPermissions, Pick<Check, "run" | "onStep" | "signal"> {
  landingId: string;
  works: BranchWork[];
}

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

/** Merges, checks and applies. Unless the outcome is `landed`, the user's files are unchanged. */
export async function land(checkout: UserCheckout, options: LandingOptions): Promise<LandingOutcome> {
  const { git } = checkout;
  const { toBranch } = options;
  const checks = checksOf(options, checkout);
  const commands = Object.values(checks).filter((command) => command !== undefined);
  await recoverInterrupted(checkout, options.signal);
  await refuseMidOperation(checkout);
  if (toBranch !== undefined) await refuseBranchName(git, toBranch);

  // 1. Merge.
  const trimmed = await withoutLeftOut(git, options.works);
  const { works, notes } =
    toBranch === undefined ? await keepUntracked(checkout, trimmed) : { works: trimmed, notes: [] };
  const withWarnings = (outcome: LandingOutcome, more: string[] = []): LandingOutcome => {
    for (const note of [...notes, ...more]) checkout.warn(note);
    return outcome;
  };
  for (const work of options.anyway ? [] : works) {
    const unresolved = await unresolvedIn(git, work);
    if (unresolved) return unresolved;
  }
  const start = await checkout.startingCommit(toBranch);
  const merged = await mergeInOrder(git, start, works);
  if (merged.conflict) return merged.conflict;
  const changes = await differences(git, start, merged.result);
  if (changes.length === 0) return withWarnings(await endEmptyLanding(checkout, options.works, trimmed));
  // Report obstacles now rather than after a long check. `apply` looks for them again.
  if (toBranch === undefined) await refuseObstacles(checkout, changes);
  await options.permitFiles?.(changes.map(({ path }) => path));

  // 2. Check.
  let doubt: string | undefined;
  if (commands.length > 0) {
    const installed = toBranch === undefined ? start : await checkout.snapshot();
    const checked = await checkMerged(checkout, { ...options, commands, installed }, works, merged);
    if (checked.status !== "passed") return checked;
    doubt = checked.doubt;
  }

  // 3. Apply, to a new branch or to the working tree.
  options.signal.throwIfAborted();
  options.onStep("applying");
  const landed = {
    status: "landed",
    ...(doubt ? { doubt } : { passed: checksAsText(checks) }),
    differs: false,
    ...leftBehindOf(works),
  } as const;
  if (toBranch !== undefined) {
    await checkout.refuseChanged(options.works);
    await git.run(["update-ref", `refs/heads/${toBranch}`, merged.result, ""]);
    await checkout.removeLanded(options.works);
    return { ...landed, toBranch, ...(await checkout.compare(start, merged.result)) };
  }

  const write = async (): Promise<LandingOutcome> => {
    const now = await checkout.snapshot();
    const differs = now !== start && (await treeOf(git, now)) !== (await treeOf(git, start));
    const { result, conflict } = differs ? await mergeInOrder(git, now, works) : merged;
    if (conflict) return conflict;
    if (differs) await options.permitFiles?.((await differences(git, now, result)).map(({ path }) => path));
    const comparison = await checkout.compare(now, result);
    if (comparison.files.length === 0)
      return withWarnings(await endEmptyLanding(checkout, options.works, trimmed));
    const offer = await installsToOffer(checkout, now, result);
    const dropped = await warnOfDroppedEdits(git, comparison);
    await checkout.refuseChanged(options.works);
    options.signal.throwIfAborted();
    const change = { before: now, after: result, works: options.works, differs };
    await apply(checkout, { id: options.landingId, kind: "landing", ...change });
    return withWarnings({ ...landed, differs, ...offer, ...comparison }, dropped);
  };
  return withCheckoutLock(checkout, write, options.signal);
}

/** An empty landing cannot be undone, so it must not remove a worktree that holds the only copy of left-out files. */
async function endEmptyLanding(
  checkout: UserCheckout,
  whole: BranchWork[],
  trimmed: BranchWork[],
): Promise<LandingOutcome> {
  const held = whole.filter(({ tip }, at) => tip !== trimmed[at]?.tip).map(({ branch }) => branch);
  if (held.length > 0)
    throw new Refusal(
      `All that is new on ${someOf(held)} was left out in review. Include a file, or discard the work.`,
    );
  await checkout.removeLanded(whole);
  return { status: "empty", ...leftBehindOf(whole) };
}

function leftBehindOf(works: BranchWork[]): { leftBehind?: Record<string, LeftBehind[]> } {
  const entries = works.flatMap(({ branch, leftBehind }) =>
    leftBehind?.length ? [[branch, leftBehind] as const] : [],
  );
  return entries.length > 0 ? { leftBehind: Object.fromEntries(entries) } : {};
}
