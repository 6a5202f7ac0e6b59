/** Decides which commit of a worktree is its agent's work, and finds the work that this commit lacks. */
import { asArgument } from "../../platform/git/changes.js";
import type { Git } from "../../platform/git/git.js";
import { mergeOnto, treeOf } from "../../platform/git/trees.js";
import { oneLine } from "../../platform/text.js";
import { headRef } from "./names.js";
import { changesIn, type Changes } from "./work-base.js";
import type { WorktreeRefs } from "./worktree-git.js";

export interface WorktreeState extends WorktreeRefs {
  slug: string;
  base: string;
  /** A commit of the files as they are. Undefined if the folder has gone. */
  snapshot?: string;
  /** The paths that the index has in conflict. */
  unmerged: string[];
  /** Commits that were not on the branch when the worktree was last removed or moved. */
  earlierStrays: string[];
}

export interface AgentWork {
  /** What lands is the difference from `base` to `tip`. */
  base: string;
  tip: string;
  /** `tip` is the snapshot of the files, and the branch may be moved to it. */
  isCurrent: boolean;
  /** Work that `tip` lacks, each with a name by which the user can find it. */
  strays: { commit: string; name: string }[];
}

/** Reflog messages of the commands that make a commit. */
const MAKES_COMMIT =
  /^(commit|cherry-pick|revert|am)\b|^(rebase|pull)\b[^:]*\((pick|continue|reword|edit|squash|fixup)\)|: Merge made by/;
const REBASE_STEP = /^(?:rebase|pull)\b[^:]*\((start|finish|abort)\)/;

/** This only adds objects to the repository, so the agent may be running. */
export async function findWork(git: Git, state: WorktreeState): Promise<AgentWork> {
  const made = new Set(
    state.reflog.filter(({ message }) => MAKES_COMMIT.test(message)).map(({ commit }) => commit),
  );
  const changesOf = (commit: string): Promise<Changes> => changesIn(git, state.base, commit, made);
  const { work, unfinished } = await chooseWork(git, state, changesOf);

  const names = new Map<string, string>();
  const landing = new Set([state.base, work.tip, ...work.history.map(({ id }) => id)]);
  const consider = (commit: string | undefined, name: string): void => {
    if (commit && !landing.has(commit) && !names.has(commit)) names.set(commit, name);
  };
  for (const [ref, commit] of Object.entries(state.others))
    consider(commit, ref.replace("refs/heads/", "the branch ").replace("refs/tags/", "the tag "));
  consider(state.snapshot, unfinished ?? "what the worktree has checked out");
  const loose = [...made, ...state.earlierStrays].filter(
    (id) => !landing.has(id) && !state.stashes.includes(id),
  );
  if (loose.length > 0) {
    const replaced = rewritten(state);
    const newest = await git.text(["merge-base", "--independent", work.tip, ...names.keys(), ...loose]);
    for (const commit of newest.split("\n"))
      if (!replaced.has(commit)) consider(commit, "a commit on no branch");
  }
  for (const commit of state.stashes) consider(commit, "a stash");

  const strays: AgentWork["strays"] = [];
  const trees = new Set<string>();
  for (const [commit, name] of names) {
    const [tree = "", parents = "", subject = ""] = (
      await git.text(["rev-list", "-1", "--no-commit-header", "--format=%T%x00%P%x00%s", commit, "--"])
    ).split("\0");
    // The third parent of a stash holds its untracked files, which its own tree lacks.
    const hasUntracked = parents.split(" ").length === 3;
    const isKnown = trees.has(tree) || work.history.some((other) => other.tree === tree);
    if (!hasUntracked && (isKnown || (await containsChanges(git, work.tip, await changesOf(commit)))))
      continue;
    trees.add(tree);
    const isFiles = commit === state.snapshot && commit !== state.head;
    strays.push({
      commit,
      name: isFiles ? name : `${name} (${commit.slice(0, 8)} "${oneLine(subject, 60)}")`,
    });
  }
  return { base: work.base, tip: work.tip, isCurrent: work.tip === state.snapshot && !unfinished, strays };
}

/**
 * Normally the work is the files as they are. The branch is taken instead if the files are half way through a rebase or
 * a merge, or if the agent has checked out something that lacks the branch's work, as it does to compare.
 */
async function chooseWork(
  git: Git,
  state: WorktreeState,
  changesOf: (commit: string) => Promise<Changes>,
): Promise<{ work: Changes; unfinished?: string }> {
  const { snapshot, head, on, tip = state.base, isRebasing } = state;
  if (!snapshot) return { work: await changesOf(tip) };
  if (isRebasing && on === undefined)
    return { work: await changesOf(tip), unfinished: "an unfinished rebase" };

  const isConflicted = await hasMarkers(git, snapshot, state.unmerged);
  const unfinished = isConflicted ? "an unfinished merge" : undefined;
  const current = await changesOf(isConflicted ? (head ?? tip) : snapshot);
  if (on === headRef(state.slug)) return { work: current, unfinished };
  const branch = await changesOf(tip);
  const isAhead =
    current.history.some(({ id }) => id === tip) || (await containsChanges(git, current.tip, branch));
  return { work: isAhead && !(await isEmpty(git, current)) ? current : branch, unfinished };
}

async function hasMarkers(git: Git, commit: string, paths: string[]): Promise<boolean> {
  if (paths.length === 0) return false;
  const grep = [
    "--literal-pathspecs",
    "grep",
    "--quiet",
    "-E",
    "^<{7} ",
    commit,
    "--",
    ...paths.map(asArgument),
  ];
  return (await git.run(grep, { tolerate: [1] })).exitCode === 0;
}

/** The commits that an amend or a finished rebase replaced with newer versions. */
function rewritten({ reflog }: WorktreeRefs): Set<string | undefined> {
  const replaced = new Set<string | undefined>();
  let beforeRebase: string | undefined;
  for (const [at, { message }] of reflog.entries()) {
    const step = REBASE_STEP.exec(message)?.[1];
    if (step === "start") beforeRebase = reflog[at - 1]?.commit;
    if (step === "finish") replaced.add(beforeRebase);
    if (/^commit \(amend\)|^rebase\b[^:]*\((squash|fixup|reword)\)/.test(message))
      replaced.add(reflog[at - 1]?.commit);
  }
  return replaced;
}

async function isEmpty(git: Git, { base, tip }: Changes): Promise<boolean> {
  return base === tip || (await treeOf(git, base)) === (await treeOf(git, tip));
}

/** Whether `commit` already has all of these changes. */
async function containsChanges(git: Git, commit: string, changes: Changes): Promise<boolean> {
  if (changes.base === changes.tip) return true;
  const { clean, tree } = await mergeOnto(git, commit, changes.base, changes.tip);
  return clean && tree === (await treeOf(git, commit));
}
