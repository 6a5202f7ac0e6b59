/** The one computation of what some branches change. A review shows its result, and a landing applies it. */
import { changesBetween } from "../../platform/git/changes.js";
import { amend, differences, mergeOnto, stage } from "../../platform/git/trees.js";
import { pathsOf, someOf, type Conflict, type FileChange, type LeftBehind } from "../../protocol/landing.js";
import { describeLeftOut } from "../worktrees/index.js";
import {
  keepUntracked,
  mergeInOrder,
  unresolvedIn,
  withoutFiles,
  withoutLeftOut,
  type MergedBranches,
} from "./merge.js";
import { Refusal, type BranchWork, type UserCheckout } from "./user-checkout.js";

export interface PlanOptions {
  /** Merges onto HEAD, so that the result has none of the user's uncommitted changes except `include`. */
  forBranch?: boolean;
  include?: readonly string[];
  /** Merges onto this commit, and not onto the checkout. */
  onto?: string;
  /** Drops the changes to more files than the user left out. */
  without?: (file: FileChange) => boolean;
  /** Lets through conflict markers that an agent left in place. */
  anyway?: boolean;
}

export interface LandingPlan extends MergedBranches {
  /** The landing applies the difference from `base` to `result`. */
  base: string;
  /** What the first branch is merged onto: `base`, with any uncommitted changes that are included. */
  start: string;
  /** The branches' work, without the changes that do not land. */
  works: BranchWork[];
  notes: string[];
}

/** This only adds objects to the repository. */
export async function planLanding(
  checkout: UserCheckout,
  whole: readonly BranchWork[],
  options: PlanOptions = {},
): Promise<LandingPlan> {
  const { git } = checkout;
  const { forBranch, without } = options;
  let trimmed = await withoutLeftOut(git, whole);
  if (without) trimmed = await Promise.all(trimmed.map((work) => withoutFiles(git, work, without)));
  const { works, notes } = forBranch ? { works: trimmed, notes: [] } : await keepUntracked(checkout, trimmed);
  const unresolved: Conflict[] = [];
  for (const work of options.anyway ? [] : works) {
    const found = await unresolvedIn(git, work);
    if (found) unresolved.push(found);
  }
  const { base, start } = await startOf(checkout, options);
  const merged = await mergeInOrder(git, start, works);
  return { ...merged, conflicts: [...unresolved, ...merged.conflicts], base, start, works, notes };
}

export async function startOf(
  checkout: UserCheckout,
  { forBranch, include = [], onto }: PlanOptions,
): Promise<Pick<LandingPlan, "base" | "start">> {
  const { git } = checkout;
  if (include.length > 0 && !forBranch)
    throw new Refusal(
      "Uncommitted changes can be included only in a new branch. The working tree has them already.",
    );
  const base = onto ?? (await (forBranch ? git.resolve("HEAD") : checkout.snapshot()));
  if (!base)
    throw new Refusal("There is no commit to branch from yet. Commit first, or land in the working tree.");
  if (include.length === 0) return { base, start: base };

  const { commit: now, leftOut } = await checkout.store.snapshotAround(checkout.top);
  const withheld = leftOut.filter(({ path }) => include.includes(path));
  if (withheld.length > 0) throw new Refusal(describeLeftOut(withheld, "a new branch").join(" "));
  const included = (await differences(git, base, now)).filter(({ path }) => include.includes(path));
  const unknown = include.filter((name) => !included.some(({ path }) => path === name));
  if (unknown.length > 0)
    throw new Refusal(
      `There is no uncommitted change to include in ${someOf(unknown)}. Give each file's path from the top of the repository.`,
    );
  return { base, start: await amend(git, base, (indexed) => stage(indexed, included, "new")) };
}

/** For a new branch: the user's uncommitted changes without which an agent's work does not merge. */
export async function editsToMerge(
  checkout: UserCheckout,
  { start, works, conflicts }: LandingPlan,
): Promise<string[]> {
  const { git } = checkout;
  const now = await checkout.snapshot();
  const needed: string[] = [];
  for (const work of works.filter(({ branch }) =>
    conflicts.some(({ culprit }) => culprit.branch === branch),
  )) {
    const [bare, edited] = await Promise.all([
      mergeOnto(git, start, work.base, work.tip),
      mergeOnto(git, now, work.base, work.tip),
    ]);
    const resolved = bare.conflicts.filter((path) => !edited.conflicts.includes(path));
    if (resolved.length === 0) continue;
    // Git names a conflict by one path, and the user or the agent may have renamed the file.
    const renames = (await changesBetween(git, work.base, work.tip)).filter(({ path }) =>
      resolved.includes(path),
    );
    const names = new Set([...resolved, ...renames.flatMap(pathsOf)]);
    const edits = (await changesBetween(git, start, now)).map(pathsOf);
    needed.push(...edits.filter((paths) => paths.some((path) => names.has(path))).flat());
  }
  return [...new Set(needed)];
}

export function describeNeededEdits(paths: readonly string[]): string {
  return `The work builds on your uncommitted changes to ${someOf(paths, 20)}, which a new branch does not get. Include them, or commit them first.`;
}

export function leftBehindOf(works: readonly BranchWork[]): Record<string, LeftBehind[]> {
  return Object.fromEntries(
    works.flatMap(({ branch, leftBehind }) => (leftBehind?.length ? [[branch, leftBehind]] : [])),
  );
}
