import { UsageError } from "../../platform/errors.js";
import { Refusal } from "./refusal.js";
import { describeOutcome, type Comparison } from "../../protocol/landing.js";
import { besideCheckpoint } from "./checkpoint-store.js";
import { compare, startOf } from "./land.js";
import { mergeOnto } from "../../platform/git/merge.js";
import { stack, trim } from "./merge.js";
import type { Site } from "./site.js";
import { keepUntracked } from "./users-files.js";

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
