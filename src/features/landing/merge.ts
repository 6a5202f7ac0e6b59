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
  pathsOf,
  someOf,
  type Comparison,
  type Conflict,
  type Culprit,
  type FileChange,
} from "../../protocol/landing.js";
import { ignoredAmong } from "../worktrees/index.js";
import { UserCheckout, type BranchWork } from "./user-checkout.js";
import { statPath } from "../../platform/git/working-tree.js";

const SHOWN_FILES = 10;
const SHOWN_BYTES = 8000;
/** Git labels each side with a commit id, which distinguishes these markers from any in the project's own files. */
const MARKER = "^(<{7,}|>{7,}) [0-9a-f]{40}";

/** `commits[n]` holds the starting commit and the first `n` branches. */
export interface MergedBranches {
  commits: string[];
  result: string;
  /** If there are any, the commits have conflict markers from the first branch at fault on. */
  conflicts: Conflict[];
}

/** Merges each branch's work in order, one commit each. The commits descend from `start` alone. */
export async function mergeInOrder(
  git: Git,
  start: string,
  works: readonly BranchWork[],
): Promise<MergedBranches> {
  const merged: MergedBranches = { commits: [start], result: start, conflicts: [] };
  for (const [index, work] of works.entries()) {
    const onto = merged.result;
    const merge = await mergeOnto(git, onto, work.base, work.tip);
    merged.result = await git.commitTree(merge.tree, [onto], `Land ${work.branch}`);
    if (!merge.clean) {
      const conflict = await explainConflict(git, start, works.slice(0, index), work, merge);
      merged.conflicts.push(conflict);
      merged.result = await nameSides(git, onto, merged.result, conflict);
    }
    merged.commits.push(merged.result);
  }
  return merged;
}

/** Replaces the commit ids in conflict markers with the names of the two sides, for the user to read. */
async function nameSides(git: Git, onto: string, merged: string, conflict: Conflict): Promise<string> {
  const { branch, alongside } = conflict.culprit;
  const named: Difference[] = [];
  for (const change of await differences(git, onto, merged)) {
    if (!change.new?.startsWith("100") || !conflict.paths.includes(change.path)) continue;
    // Latin-1 keeps every byte, whatever the file's encoding.
    const text = ((await fileAt(git, merged, change.path))?.toString("latin1") ?? "")
      .replace(/^(<{7,}) [0-9a-f]{40,64}/gm, `$1 ${someOf(alongside) || "your files"}`)
      .replace(/^(>{7,}) [0-9a-f]{40,64}/gm, `$1 ${branch}`);
    const blob = await git.text(["hash-object", "-w", "--stdin"], { input: Buffer.from(text, "latin1") });
    named.push({ ...change, new: `${change.new.slice(0, 6)} ${blob}` });
  }
  return amend(git, merged, (indexed) => stage(indexed, named, "new"));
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
  return paths.length === 0 ? work : withoutFiles(git, work, ({ path }) => paths.includes(path));
}

export async function withoutFiles(
  git: Git,
  work: BranchWork,
  isUnwanted: (file: FileChange) => boolean,
): Promise<BranchWork> {
  const files = await changesBetween(git, work.base, work.tip);
  const unwanted = new Set(files.filter((file) => isUnwanted(file)).flatMap(pathsOf));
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

/** The files with uncommitted changes that a landing deletes, or puts back as they are in HEAD. */
export async function droppedEdits(git: Git, { base, tip, files }: Comparison): Promise<string[]> {
  const head = (await git.resolve("HEAD")) ?? (await git.text(["mktree"]));
  const [uncommitted, changes] = await Promise.all([
    differences(git, head, base),
    differences(git, base, tip),
  ]);
  const committed = new Map(uncommitted.map(({ path, old }) => [path, old]));
  const renamed = new Set(files.filter(({ status }) => status === "renamed").flatMap(pathsOf));
  return changes
    .filter(
      (change) => committed.has(change.path) && (!change.new || change.new === committed.get(change.path)),
    )
    .map(({ path }) => path)
    .filter((path) => !renamed.has(path));
}
