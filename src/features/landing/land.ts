import { UsageError } from "../../platform/errors.js";
import { changesBetween } from "../../platform/git/changes.js";
import type { Git } from "../../platform/git/git.js";
import { differences, mergeOnto, treeOf } from "../../platform/git/trees.js";
import {
  checksAsText,
  describeOutcome,
  someOf,
  type Comparison,
  type LandingOutcome,
  type LandingRequest,
  type LeftBehind,
} from "../../protocol/landing.js";
import { apply, exclusively, recover } from "./apply.js";
import { checkStack, type Check } from "./check.js";
import { besideCheckpoint } from "./checkpoints.js";
import { installsToOffer } from "./installs.js";
import { keepUntracked, stack, trim, unresolvedIn, warnOfDroppedEdits } from "./merge.js";
import { refuseBranchName, refuseMidOperation, refuseObstacles } from "./refusals.js";
import { Refusal, type Site, type Work } from "./user-checkout.js";

export interface Order
  extends Omit<LandingRequest, "branches">, Pick<Check, "run" | "permit" | "onStep" | "signal"> {
  landingId: string;
  works: Work[];
  /** Rejects if these files may not be changed. Paths are from the top of the checkout. */
  permitFiles?(paths: string[]): Promise<void>;
}

/** The commands to check with: the user's, then a model's. With neither, the result lands unverified. */
export function checksOf(
  request: Omit<LandingRequest, "branches">,
  site: Site,
): Pick<LandingRequest, "check" | "addedCheck"> {
  if (request.anyway) return { check: undefined, addedCheck: undefined };
  const check = (request.check ?? site.surroundings.settings().checkCommand)?.trim() || undefined;
  const added = request.addedCheck?.trim() || undefined;
  return { check, addedCheck: added === check ? undefined : added };
}

export async function compare(git: Git, base: string, tip: string): Promise<Comparison> {
  return { base, tip, files: await changesBetween(git, base, tip) };
}

/** What a landing merges onto. A branch must not get the user's uncommitted files. */
export async function startOf(site: Site, toBranch: string | undefined): Promise<string> {
  if (toBranch === undefined) return site.snapshot();
  const head = await site.repository.git.resolve("HEAD");
  if (!head)
    throw new Refusal("There is no commit to branch from yet. Commit first, or land in the working tree.");
  return head;
}

/** Merges, checks and applies. Whatever the outcome but `landed`, the user's files are as they were. */
export async function land(site: Site, order: Order): Promise<LandingOutcome> {
  const { git } = site.repository;
  const { toBranch } = order;
  const checks = checksOf(order, site);
  const commands = Object.values(checks).filter((command) => command !== undefined);
  await recover(site, order.signal);
  await refuseMidOperation(site.repository);
  if (toBranch !== undefined) await refuseBranchName(git, toBranch);

  const trimmed = await trim(git, order.works);
  const { works, notes } =
    toBranch === undefined ? await keepUntracked(site, trimmed) : { works: trimmed, notes: [] };
  const tell = (outcome: LandingOutcome, more: string[] = []): LandingOutcome => {
    for (const note of [...notes, ...more]) site.surroundings.warn(note);
    return outcome;
  };
  for (const work of order.anyway ? [] : works) {
    const unresolved = await unresolvedIn(git, work);
    if (unresolved) return unresolved;
  }
  const start = await startOf(site, toBranch);
  const merged = await stack(git, start, works);
  if (merged.conflict) return merged.conflict;
  const changes = await differences(git, start, merged.result);
  if (changes.length === 0) return tell(await nothingNew(site, order.works, trimmed));
  // Better to hear of these now than after a long check. They are looked at again before the write.
  if (toBranch === undefined) await refuseObstacles(site, changes);
  await order.permitFiles?.(changes.map(({ path }) => path));

  let doubt: string | undefined;
  if (commands.length > 0) {
    const installed = toBranch === undefined ? start : await site.snapshot();
    const checked = await checkStack(site, { ...order, commands, installed }, works, merged);
    if (checked.status !== "passed") return checked;
    doubt = checked.doubt;
  }

  order.signal.throwIfAborted();
  order.onStep("applying");
  const landed = {
    status: "landed",
    ...(doubt ? { doubt } : { passed: checksAsText(checks) }),
    differs: false,
    ...leftBehindOf(works),
  } as const;
  if (toBranch !== undefined) {
    await site.refuseChanged(order.works);
    await git.run(["update-ref", `refs/heads/${toBranch}`, merged.result, ""]);
    await site.retire(order.works);
    return { ...landed, toBranch, ...(await compare(git, start, merged.result)) };
  }

  const write = async (): Promise<LandingOutcome> => {
    const now = await site.snapshot();
    const differs = now !== start && (await treeOf(git, now)) !== (await treeOf(git, start));
    const { result, conflict } = differs ? await stack(git, now, works) : merged;
    if (conflict) return conflict;
    if (differs) await order.permitFiles?.((await differences(git, now, result)).map(({ path }) => path));
    const comparison = await compare(git, now, result);
    if (comparison.files.length === 0) return tell(await nothingNew(site, order.works, trimmed));
    const offer = await installsToOffer(site, now, result);
    const dropped = await warnOfDroppedEdits(git, comparison);
    await site.refuseChanged(order.works);
    order.signal.throwIfAborted();
    await apply(site, {
      id: order.landingId,
      kind: "landing",
      before: now,
      after: result,
      works: order.works,
      differs,
    });
    return tell({ ...landed, differs, ...offer, ...comparison }, dropped);
  };
  return exclusively(site, write, order.signal);
}

/** No undo follows this, so a worktree with files that were left out must stay: nothing else has them. */
async function nothingNew(site: Site, whole: Work[], trimmed: Work[]): Promise<LandingOutcome> {
  const held = whole.filter(({ tip }, at) => tip !== trimmed[at]?.tip).map(({ branch }) => branch);
  if (held.length > 0)
    throw new Refusal(
      `All that is new on ${someOf(held)} was left out in review. Include a file, or discard the work.`,
    );
  await site.retire(whole);
  return { status: "empty", ...leftBehindOf(whole) };
}

function leftBehindOf(works: Work[]): { leftBehind?: Record<string, LeftBehind[]> } {
  const entries = works.flatMap(({ branch, leftBehind }) =>
    leftBehind?.length ? [[branch, leftBehind] as const] : [],
  );
  return entries.length > 0 ? { leftBehind: Object.fromEntries(entries) } : {};
}

/** The checkout as it is, and as it would be with these branches landed. */
export async function combined(site: Site, branches: readonly string[]): Promise<Comparison> {
  const { git } = site.repository;
  const [start, works] = await Promise.all([site.snapshot(), site.works(branches)]);
  const kept = await keepUntracked(site, await trim(git, works));
  const { result, conflict } = await stack(git, start, kept.works);
  if (conflict) throw new Refusal(`${describeOutcome(conflict)}\n\n${conflict.output}`);
  return compare(git, start, result);
}

export async function sinceCheckpoint(site: Site, checkpoint: string): Promise<Comparison> {
  const { git } = site.repository;
  const commit = await git.resolve(checkpoint);
  if (!commit) throw new UsageError(`This repository has no checkpoint ${checkpoint}.`);
  const { now, then } = await besideCheckpoint(site, commit);
  return compare(git, then, now.commit);
}

/**
 * Gives a branch's worktree what its work was merged onto, so that its agent can see the failure and mend it.
 * That becomes its base, so its work is still only its own. Returns the files left with conflict markers.
 */
export async function catchUp(
  site: Site,
  branch: string,
  earlier: readonly string[],
  toBranch: string | undefined,
): Promise<string[]> {
  const { git } = site.repository;
  const [work] = await site.landable([branch]);
  if (!work || (await site.store.find(branch)).gone) throw new Refusal(`${branch} has landed since.`);
  const records = await Promise.all(earlier.map((name) => site.store.find(name)));
  const remaining = records.filter(({ gone }) => !gone).map((record) => record.branch);
  const others = await trim(git, await site.works(remaining));
  const { result: base } = await stack(git, await startOf(site, toBranch), others);
  const { tree, conflicts } = await mergeOnto(git, base, work.base, work.tip);
  const tip = await git.commitTree(tree, [...new Set([work.tip, base])], "Merge what this work lands with");
  await site.store.rebase(branch, { base, tip });
  return conflicts;
}
