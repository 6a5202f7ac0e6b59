import { asArgument, changesBetween, fileAt } from "../../platform/git/changes.js";
import type { Git } from "../../platform/git/git.js";
import { amend, differences, mergeOnto, stage, type Merge } from "../../platform/git/trees.js";
import { head } from "../../platform/text.js";
import { pathsOf, someOf, type Comparison, type LandingOutcome } from "../../protocol/landing.js";
import { ignoredAmong } from "../worktrees/index.js";
import type { Site, Work } from "./user-checkout.js";
import { look } from "./working-tree.js";

const SHOWN_FILES = 10;
const SHOWN_BYTES = 8000;
/** Git labels each side with its commit, which tells Skein's markers from those that a project's own files hold. */
const MARKER = "^(<{7,}|>{7,}) [0-9a-f]{40}";

export type Conflict = Extract<LandingOutcome, { status: "conflict" }>;

/** `commits[n]` holds the start and the first `n` branches. It ends before a branch that conflicts. */
export interface Stack {
  commits: string[];
  result: string;
  conflict?: Conflict;
}

export const subjectFor = (branch: string): string => `Land ${branch}`;

/** Merges each branch's work in order, one commit each. The commits descend from `start` alone. */
export async function stack(git: Git, start: string, works: readonly Work[]): Promise<Stack> {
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

async function explainConflict(
  git: Git,
  start: string,
  earlier: Work[],
  work: Work,
  merge: Merge,
): Promise<Conflict> {
  const { conflicts: paths, reasons, tree } = merge;
  const withOthers = earlier.length > 0 && (await mergeOnto(git, start, work.base, work.tip)).clean;
  const touching: Work[] = [];
  for (const other of withOthers ? earlier : []) {
    const changed = await differences(git, other.base, other.tip);
    if (changed.some(({ path }) => paths.includes(path))) touching.push(other);
  }
  const alongside = (withOthers && touching.length === 0 ? earlier : touching).map(({ branch }) => branch);
  const output = head([...reasons, await conflictingLines(git, tree, paths)].join("\n").trim(), SHOWN_BYTES);
  return {
    status: "conflict",
    culprit: { branch: work.branch, agentId: work.agentId, alongside },
    paths,
    output,
  };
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

/** A conflict that went back to its agent, and came back with the markers still in. */
export async function unresolvedIn(git: Git, work: Work): Promise<Conflict | undefined> {
  const touched = await git.fields([
    "diff-tree",
    "-r",
    "-z",
    "--name-only",
    `-G${MARKER}`,
    work.base,
    work.tip,
    "--",
  ]);
  if (touched.length === 0) return undefined;
  const grep = [
    "--literal-pathspecs",
    "grep",
    "-z",
    "-l",
    "--no-color",
    "-E",
    MARKER,
    work.tip,
    "--",
    ...touched.map(asArgument),
  ];
  const paths = (await git.fields(grep, { tolerate: [1] })).map((found) => found.slice(work.tip.length + 1));
  if (paths.length === 0) return undefined;
  const lines = await conflictingLines(git, work.tip, paths);
  const output = head(`The branch still has conflict markers.\n${lines}`, SHOWN_BYTES);
  return {
    status: "conflict",
    culprit: { branch: work.branch, agentId: work.agentId, alongside: [] },
    paths,
    output,
  };
}

/** The works without the files that the user left out. Leaving out a renamed file leaves out the rename. */
export function trim(git: Git, works: readonly Work[]): Promise<Work[]> {
  return Promise.all(works.map((work) => leaveOut(git, work, work.leftOut)));
}

async function leaveOut(git: Git, work: Work, paths: readonly string[] = []): Promise<Work> {
  if (paths.length === 0) return work;
  const files = await changesBetween(git, work.base, work.tip);
  const unwanted = new Set(files.filter(({ path }) => paths.includes(path)).flatMap(pathsOf));
  if (unwanted.size === 0) return work;
  const reverted = (await differences(git, work.base, work.tip)).filter(({ path }) => unwanted.has(path));
  return { ...work, tip: await amend(git, work.tip, (indexed) => stage(indexed, reverted, "old")) };
}

/** Protects the user's uncommitted files from changes that merge cleanly and would still remove them. */

/**
 * In a commit, `git rm --cached` looks like a deletion. The agent did not delete a file that it still has and
 * now ignores, so the works come back without those deletions, and `notes` tell the user which they were.
 */
export async function keepUntracked(
  { store, repository: { git } }: Site,
  whole: readonly Work[],
): Promise<{ works: Work[]; notes: string[] }> {
  const works: Work[] = [];
  const notes: string[] = [];
  for (const work of whole) {
    const record = await store.find(work.branch);
    const changes = (await store.hasFolder(record)) ? await differences(git, work.base, work.tip) : [];
    const onDisk: string[] = [];
    for (const { path } of changes.filter((change) => !change.new)) {
      const found = await look(record.path, path);
      if (found?.path === path && !found.stats.isDirectory()) onDisk.push(path);
    }
    const paths = new Set(await ignoredAmong(store.checkoutOf(record.slug).git, onDisk));
    if (paths.size === 0) {
      works.push(work);
      continue;
    }
    const kept = changes.filter(({ path }) => paths.has(path));
    works.push({ ...work, tip: await amend(git, work.tip, (indexed) => stage(indexed, kept, "old")) });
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
