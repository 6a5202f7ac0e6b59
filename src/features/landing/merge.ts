import { asArgument, changesBetween, fileAt } from "../../platform/git/changes.js";
import type { Git } from "../../platform/git/git.js";
import {
  amend,
  differences,
  mergeOnto,
  stage,
  type Difference,
  type Merge,
} from "../../platform/git/trees.js";
import { head } from "../../platform/text.js";
import {
  describeOutcome,
  pathsOf,
  someOf,
  type Comparison,
  type Culprit,
  type LandingOutcome,
} from "../../protocol/landing.js";
import { ignoredAmong } from "../worktrees/index.js";
import { Refusal, UserCheckout, type BranchWork } from "./user-checkout.js";
import { statPath } from "./working-tree.js";

const SHOWN_FILES = 10;
const SHOWN_BYTES = 8000;
/** Git labels each side with a commit id, which distinguishes these markers from any in the project's own files. */
const MARKER = "^(<{7,}|>{7,}) [0-9a-f]{40}";

type Conflict = Extract<LandingOutcome, { status: "conflict" }>;

/** `commits[n]` holds the starting commit and the first `n` branches. The list ends before a branch that conflicts. */
export interface MergedBranches {
  commits: string[];
  result: string;
  conflict?: Conflict;
}

export const subjectFor = (branch: string): string => `Land ${branch}`;

/** Merges each branch's work in order, one commit each. The commits descend from `start` alone. */
export async function mergeInOrder(
  git: Git,
  start: string,
  works: readonly BranchWork[],
): Promise<MergedBranches> {
  const commits = [start];
  let result = start;
  for (const [index, work] of works.entries()) {
    const merge = await mergeOnto(git, result, work.base, work.tip);
    if (!merge.clean) {
      const conflict = await explainConflict(git, start, works.slice(0, index), work, merge);
      return { commits, result, conflict };
    }
    result = await git.commitTree(merge.tree, [result], subjectFor(work.branch));
    commits.push(result);
  }
  return { commits, result };
}

export function culpritOf({ branch, agentId }: BranchWork, alongside: readonly BranchWork[]): Culprit {
  return { branch, agentId, alongside: alongside.map((other) => other.branch) };
}

async function explainConflict(
  git: Git,
  start: string,
  earlier: BranchWork[],
  work: BranchWork,
  merge: Merge,
): Promise<Conflict> {
  const { conflicts: paths, reasons, tree } = merge;
  const withOthers = earlier.length > 0 && (await mergeOnto(git, start, work.base, work.tip)).clean;
  const touching: BranchWork[] = [];
  for (const other of withOthers ? earlier : []) {
    const changed = await differences(git, other.base, other.tip);
    if (changed.some(({ path }) => paths.includes(path))) touching.push(other);
  }
  const alongside = withOthers && touching.length === 0 ? earlier : touching;
  const output = head([...reasons, await conflictingLines(git, tree, paths)].join("\n").trim(), SHOWN_BYTES);
  return { status: "conflict", culprit: culpritOf(work, alongside), paths, output };
}

async function conflictingLines(git: Git, tree: string, paths: string[]): Promise<string> {
  const shown: string[] = [];
  for (const path of paths.slice(0, SHOWN_FILES)) {
    const text = (await fileAt(git, tree, path))?.toString() ?? "";
    const hunks = text.match(/^<{7,} [0-9a-f]{40}[^]*?^>{7,} .*/gm) ?? [];
    shown.push(...hunks.map((hunk) => `\n${path}\n${hunk.replace(/^([<|>]{7,}) [0-9a-f]+.*/gm, "$1")}`));
  }
  return shown.join("\n");
}

/** Finds conflict markers that an agent left in place after a conflict was sent back to it. */
export async function unresolvedIn(git: Git, work: BranchWork): Promise<Conflict | undefined> {
  const diff = ["diff-tree", "-r", "-z", "--name-only", `-G${MARKER}`];
  const touched = await git.fields([...diff, work.base, work.tip, "--"]);
  if (touched.length === 0) return undefined;
  const grep = ["--literal-pathspecs", "grep", "-z", "-l", "--no-color", "-E", MARKER];
  const found = await git.fields([...grep, work.tip, "--", ...touched.map(asArgument)], { tolerate: [1] });
  const paths = found.map((name) => name.slice(work.tip.length + 1));
  if (paths.length === 0) return undefined;
  const lines = await conflictingLines(git, work.tip, paths);
  const output = head(`The branch still has conflict markers.\n${lines}`, SHOWN_BYTES);
  return { status: "conflict", culprit: culpritOf(work, []), paths, output };
}

/** Removes the changes to files that the user left out. Leaving out a renamed file leaves out the rename. */
export function withoutLeftOut(git: Git, works: readonly BranchWork[]): Promise<BranchWork[]> {
  return Promise.all(works.map((work) => leaveOut(git, work, work.leftOut)));
}

async function leaveOut(git: Git, work: BranchWork, paths: readonly string[] = []): Promise<BranchWork> {
  if (paths.length === 0) return work;
  const files = await changesBetween(git, work.base, work.tip);
  const unwanted = new Set(files.filter(({ path }) => paths.includes(path)).flatMap(pathsOf));

  const reverted = (await differences(git, work.base, work.tip)).filter(({ path }) => unwanted.has(path));
  return { ...work, tip: await withoutChanges(git, work.tip, reverted) };
}

/** A commit like `commit`, with each of these changes reverted. */
export async function withoutChanges(git: Git, commit: string, changes: Difference[]): Promise<string> {
  return changes.length === 0 ? commit : amend(git, commit, (indexed) => stage(indexed, changes, "old"));
}

/**
 * In a commit, `git rm --cached` looks like a deletion. This drops the deletions of files that the agent still has on
 * disk and now ignores, and returns `notes` that name those files for the user.
 */
export async function keepUntracked(
  { store, git }: UserCheckout,
  whole: readonly BranchWork[],
): Promise<{ works: BranchWork[]; notes: string[] }> {
  const works: BranchWork[] = [];
  const notes: string[] = [];
  for (const work of whole) {
    const record = await store.find(work.branch);
    const changes = (await store.hasFolder(record)) ? await differences(git, work.base, work.tip) : [];
    const onDisk: string[] = [];
    for (const { path } of changes.filter((change) => !change.new)) {
      const found = await statPath(record.path, path);
      if (found?.path === path && !found.stats.isDirectory()) onDisk.push(path);
    }
    const paths = new Set(await ignoredAmong(store.checkoutOf(record.slug).git, onDisk));
    const kept = changes.filter(({ path }) => paths.has(path));
    works.push({ ...work, tip: await withoutChanges(git, work.tip, kept) });
    if (paths.size === 0) continue;
    notes.push(
      `${work.branch} stops tracking ${someOf([...paths])}. Your copy stays on disk. If your checkout tracks it, run \`git rm --cached\` on it.`,
    );
  }
  return { works, notes };
}

/** A warning if a landing deletes a file that has uncommitted changes, or puts it back as it is in HEAD. */
export async function warnOfDroppedEdits(git: Git, { base, tip, files }: Comparison): Promise<string[]> {
  const head = (await git.resolve("HEAD")) ?? (await git.text(["mktree"]));
  const [uncommitted, changes] = await Promise.all([
    differences(git, head, base),
    differences(git, base, tip),
  ]);
  const committed = new Map(uncommitted.map(({ path, old }) => [path, old]));
  const renamed = new Set(files.filter(({ status }) => status === "renamed").flatMap(pathsOf));
  const dropped = changes
    .filter(
      (change) => committed.has(change.path) && (!change.new || change.new === committed.get(change.path)),
    )
    .map(({ path }) => path)
    .filter((path) => !renamed.has(path));
  if (dropped.length === 0) return [];
  return [
    `This landing deleted or reverted your uncommitted changes to ${someOf(dropped, 20)}. To get them back, undo it.`,
  ];
}

/** The checkout as it is, and as it would be with these branches landed. */
export async function previewMerge(checkout: UserCheckout, branches: readonly string[]): Promise<Comparison> {
  const { git } = checkout;
  const [start, works] = await Promise.all([checkout.snapshot(), checkout.works(branches)]);
  const kept = await keepUntracked(checkout, await withoutLeftOut(git, works));
  const { result, conflict } = await mergeInOrder(git, start, kept.works);
  if (conflict) throw new Refusal(`${describeOutcome(conflict)}\n\n${conflict.output}`);
  return checkout.compare(start, result);
}

/**
 * Merges the user's files and the earlier branches into a branch's worktree, so that its agent can reproduce the
 * failure and fix it. The merged-in changes become the branch's base, so they do not count as the agent's work. Returns
 * the files left with conflict markers.
 */
export async function mergeIntoWorktree(
  checkout: UserCheckout,
  branch: string,
  earlier: readonly string[],
  toBranch: string | undefined,
): Promise<string[]> {
  const { git } = checkout;
  const [work] = await checkout.landable([branch]);
  if (!work || (await checkout.store.find(branch)).gone) throw new Refusal(`${branch} has landed since.`);
  const records = await Promise.all(earlier.map((name) => checkout.store.find(name)));
  const remaining = records.filter(({ gone }) => !gone).map((record) => record.branch);
  const others = await withoutLeftOut(git, await checkout.works(remaining));
  const { result: base } = await mergeInOrder(git, await checkout.startingCommit(toBranch), others);
  const { tree, conflicts } = await mergeOnto(git, base, work.base, work.tip);
  const tip = await git.commitTree(tree, [...new Set([work.tip, base])], "Merge what this work lands with");
  await checkout.store.rebase(branch, { base, tip });
  return conflicts;
}
