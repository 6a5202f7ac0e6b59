import { join } from "node:path";
import { UsageError } from "../../platform/errors.js";
import {
  hasBytesOf,
  takeSnapshot,
  type CheckoutSnapshot,
  type LeftOut,
} from "../../platform/git/snapshot.js";
import { differences, treeOf } from "../../platform/git/trees.js";
import { inTheWay, statPath } from "../../platform/git/working-tree.js";
import { fileAt } from "../../platform/git/changes.js";
import { someOf, type LeftBehind } from "../../protocol/landing.js";
import { findWork, type AgentWork } from "./agent-work.js";
import { untouchedOutput } from "./build-output.js";
import { stampDependencies } from "./dependencies.js";
import { exists } from "./file-operations.js";
import { changedOutsideGit, ignoredWork, isGenerated } from "./ignored-files.js";
import { headRef, leftRefs } from "./names.js";
import { providedIn, type WorktreeRecord } from "./records.js";
import { finishPuttingBack, setAsideOf } from "./removed-worktree-files.js";
import { WorktreeStore } from "./store.js";
import type { WorktreeRefs } from "./worktree-git.js";

/** Finds out what a worktree holds, and puts its work on its branch. */

/** The result of inspecting a worktree: the agent's work, and anything else it made that a landing would omit. */
export interface Findings extends AgentWork {
  leftBehind: LeftBehind[];
  /** Whether the branch must move, or HEAD return to it, for the branch to hold `tip`. */
  needsCommit: boolean;
}

export async function snapshotWorktree(
  store: WorktreeStore,
  record: WorktreeRecord,
  message?: string,
): Promise<CheckoutSnapshot & { refs: WorktreeRefs }> {
  const refs = await store.sync(record.slug);
  const snapshot = await takeSnapshot(store.checkoutOf(record.slug), {
    maxUntrackedBytes: store.settings().maxUntrackedBytes,
    isHidden: await store.hiddenIn(record.path),
    exclude: [...providedIn(record), ...(await untouchedOutput(record.path, record.output))],
    message,
  });
  return { ...snapshot, refs };
}

/** Finds what a worktree holds. This changes none of its files, so it is safe while the agent is running. */
export async function inspect(store: WorktreeStore, record: WorktreeRecord): Promise<Findings> {
  const { slug, base } = record;
  const { git } = store.repository;
  const listed = Object.entries((await store.refs.list()).refs);
  const earlierStrays = listed.flatMap(([ref, id]) => (ref.startsWith(leftRefs(slug)) ? id : []));
  const known = { slug, base, earlierStrays };
  const elsewhere = ({ strays }: AgentWork): LeftBehind[] =>
    strays.map(({ name }) => ({ kind: "elsewhere", name }));
  if (!(await store.hasFolder(record))) {
    const refs = (await store.gitOf(slug).hasGitDirectories())
      ? await store.sync(slug)
      : { tip: await committedTip(store, record), others: {}, stashes: [], reflog: [] };
    const work = await findWork(git, { ...refs, ...known, unmerged: [] });
    return { ...work, needsCommit: false, leftBehind: elsewhere(work) };
  }

  const checkout = store.checkoutOf(slug);
  const { commit, leftOut, unmerged, refs } = await snapshotWorktree(store, record, record.description);
  const [work, changed] = await Promise.all([
    findWork(git, { ...refs, ...known, snapshot: commit, unmerged }),
    changedOutsideGit(checkout, record, (path) => !isGenerated(path)),
  ]);
  const ignored = await ignoredWork(checkout, record, changed.ignored);
  return {
    ...work,
    needsCommit: work.isCurrent && (refs.on !== headRef(slug) || refs.tip !== work.tip),
    leftBehind: [
      ...ignored.map((name) => ({ kind: "ignored" as const, name })),
      ...leftOut.map(({ path, reason }): LeftBehind => ({
        kind: reason === "hidden" ? "hidden" : "uncommitted",
        name: path.replace(/\/$/, ""),
      })),
      ...changed.repositories.map((name) => ({ kind: "uncommitted" as const, name })),
      ...elsewhere(work),
    ],
  };
}

/** The worktree's last commit, whichever ref has it. Undefined if the user has deleted the branch. */
export async function committedTip(
  store: WorktreeStore,
  { slug, tip }: WorktreeRecord,
): Promise<string | undefined> {
  return (await store.gitOf(slug).tip()) ?? (tip && store.repository.git.resolve(tip));
}

/** The ignored paths that are new or changed, build output and caches included. */
export async function changedIgnored(store: WorktreeStore, record: WorktreeRecord): Promise<string[]> {
  if (!(await store.hasFolder(record))) return [];
  return (await changedOutsideGit(store.checkoutOf(record.slug), record)).ignored;
}

/** Rejects if git cannot answer, so that a worktree is never removed on a guess. */
export async function isProvenUnchanged(
  store: WorktreeStore,
  record: WorktreeRecord,
  findings?: Findings,
): Promise<boolean> {
  if (await exists(setAsideOf(store, record).folder)) return false;
  const { tip, leftBehind } = findings ?? (await inspect(store, record));
  if (tip !== record.base || leftBehind.length > 0) return false;
  if (!(await store.hasFolder(record))) return true;
  if (record.privateFor === "agent") return false;
  if (record.dependencyStamp && record.dependencyStamp !== (await stampDependencies(record))) return false;
  return (await changedIgnored(store, record)).length === 0;
}

/** Puts the agent's work on its branch. Anything else, such as an unfinished rebase, stays as it is. */
export async function commitWork(store: WorktreeStore, record: WorktreeRecord): Promise<Findings> {
  await finishPuttingBack(store, record);
  const findings = await inspect(store, record);
  if (findings.needsCommit) await store.gitOf(record.slug).moveTo(findings.tip);
  return findings;
}

/** Moves the branch and its files to `next`, a commit that was built on what they hold now. */
export async function advanceBranch(
  store: WorktreeStore,
  record: WorktreeRecord,
  next: string,
): Promise<void> {
  const { git } = store.repository;
  const findings = await commitWork(store, record);
  // Trees are compared, since two snapshots of the same files are different commits.
  const [tree, builtOn] = await Promise.all([
    treeOf(git, findings.tip),
    git.text(["rev-list", "--no-commit-header", "--format=%T", next, `^${findings.tip}^@`]),
  ]);
  if (!builtOn.split("\n").includes(tree))
    throw new Error(`${record.branch} has changed in the meantime. Try again.`);
  await refuseOverwriting(store, record, findings, next);
  await keepStrayCommits(store, record, findings);
  if (await store.hasFolder(record)) await store.gitOf(record.slug).moveTo(next, { files: true });
  else await store.refs.set({ [headRef(record.slug)]: next });
}

/** A checkout replaces ignored files without a word. No commit holds them, nor edits that a Read rule hides. */
async function refuseOverwriting(
  store: WorktreeStore,
  { path: top, branch }: WorktreeRecord,
  { tip, leftBehind }: Findings,
  next: string,
): Promise<void> {
  const { git } = store.repository;
  const changes = await differences(git, tip, next);
  const lost = new Set<string>();
  for (const path of await inTheWay(top, changes)) {
    const [, blob] = changes.find((change) => change.path === path)?.new?.split(" ") ?? [];
    if (!blob || !(await hasBytesOf(join(top, path), blob))) lost.add(path);
  }
  for (const { name } of leftBehind.filter(({ kind }) => kind === "uncommitted" || kind === "hidden")) {
    const isFile = (await statPath(top, name))?.stats.isFile();
    if (isFile && (await fileAt(git, tip, name))) lost.add(name);
  }
  if (lost.size > 0)
    throw new UsageError(
      `This would overwrite ${someOf([...lost])} in the worktree of ${branch}, and no commit holds that version. Move it out of ${top}, then try again.`,
    );
}

/** Gives a ref to each commit that is not on the branch. These refs outlive the worktree and its session. */
export function keepStrayCommits(
  store: WorktreeStore,
  { slug }: WorktreeRecord,
  { strays }: Findings,
): Promise<void> {
  return store.refs.set(Object.fromEntries(strays.map(({ commit }) => [leftRefs(slug) + commit, commit])));
}

const REASONS: Record<LeftOut["reason"], string> = {
  large: "it is untracked and larger than the maxUntrackedBytes setting",
  total: "the untracked files together are larger than the maxUntrackedBytes setting",
  repository: "it is a git repository of its own",
  unreadable: "it cannot be read",
  hidden: "a Read rule hides it, so only what you have committed of it is there",
};

/** One sentence for each reason. */
export function describeLeftOut(files: LeftOut[], what = "the snapshot"): string[] {
  return Object.entries(REASONS).flatMap(([reason, why]) => {
    const paths = files.filter((file) => file.reason === reason).map(({ path }) => path);
    return paths.length > 0 ? [`${someOf(paths)} is left out of ${what}: ${why}.`] : [];
  });
}
