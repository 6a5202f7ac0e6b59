/** Decides which commit of a worktree is its agent's work, and finds the work that this commit lacks. */
import { asArgument, fileAt } from "../../platform/git/changes.js";
import type { Git } from "../../platform/git/git.js";
import { amend, differences, mergeOnto, stage, treeOf, type Difference } from "../../platform/git/trees.js";
import { oneLine } from "../../platform/text.js";
import { headRef } from "./names.js";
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

interface Commit {
  id: string;
  tree: string;
  parents: string[];
  isSkeins: boolean;
}

interface Changes {
  base: string;
  tip: string;
  /** The commits of `tip` that the worktree's base lacks, oldest first. */
  history: Commit[];
}

const USERS_REFS = ["--exclude=skein/*", "--branches", "--exclude=*/skein/*", "--remotes", "--tags"];

/**
 * Finds the agent's changes in `tip`. If `tip` is built on `base` alone, they are the diff from `base`. After a reset,
 * rebase or branch switch, that diff would also revert the user's uncommitted edits and include other people's commits.
 * The changes then start from the commit that the agent built on, plus those of the user's edits that it kept. `made`
 * holds the commits that the agent made.
 */
async function changesIn(git: Git, base: string, tip: string, made: ReadonlySet<string>): Promise<Changes> {
  if (tip === base) return { base, tip, history: [] };
  const history = await commitsSince(git, base, tip);
  const isOnBase = history.some(({ parents }) => parents.includes(base));
  const isMade = ({ id, isSkeins }: Commit): boolean => isSkeins || made.has(id);
  if (isOnBase && history.every(isMade)) return { base, tip, history };

  // On top of the base, merging another of the user's branches is deliberate, so it counts as work.
  const others = ["--ignore-missing", "HEAD", ...(isOnBase ? [] : USERS_REFS)];
  const own = new Set((await git.text(["rev-list", tip, "--not", base, ...others, "--"])).split("\n"));
  for (const commit of history)
    if (isMade(commit) || commit.parents.some((parent) => own.has(parent))) own.add(commit.id);
  const ownCommits = history.filter(({ id }) => own.has(id));
  const builtOn = own.has(tip)
    ? ownCommits.flatMap(({ parents }) => parents).filter((id) => !own.has(id))
    : [tip];

  const newer = history.findLast(({ id }) => builtOn.includes(id))?.id;
  if (!newer) {
    // A commit with the base's tree, such as an amended message or a second snapshot, counts as the base.
    const tree = await treeOf(git, base);
    if (isOnBase || ownCommits.some((commit) => commit.tree === tree)) return { base, tip, history };
  }
  const start = newer ?? builtOn[0] ?? (await emptyCommit(git));
  return { base: await withKeptEdits(git, start, base, tip), tip, history };
}

async function commitsSince(git: Git, base: string, tip: string): Promise<Commit[]> {
  const flags = ["--topo-order", "--reverse", "--no-commit-header", "--format=%H%x00%T%x00%P%x00%ce"];
  const lines = await git.text(["rev-list", ...flags, tip, `^${base}`, "--"]);
  return (lines ? lines.split("\n") : []).map((line) => {
    const [id = "", tree = "", parents = "", committer] = line.split("\0");
    return {
      id,
      tree,
      parents: parents.split(" ").filter(Boolean),
      isSkeins: committer === "skein@localhost",
    };
  });
}

async function emptyCommit(git: Git): Promise<string> {
  return git.commitTree(await git.text(["mktree"]), [], "No files");
}

/**
 * Returns `start` plus the user's edits in `base` that `tip` still has: `git reset --soft` keeps them, and `--hard`
 * drops them. When in doubt, a file stays as it is in `start`. At worst the landing then reports a conflict, whereas
 * the other choice could revert one of the user's edits.
 */
async function withKeptEdits(git: Git, start: string, base: string, tip: string): Promise<string> {
  const shared = (await git.text(["merge-base", start, base], { tolerate: [1] })) || (await emptyCommit(git));
  const edited = await mergeOnto(git, start, shared, base);
  const edits = (await differences(git, start, edited.tree)).filter(
    ({ path }) => !edited.conflicts.includes(path),
  );
  if (edits.length === 0) return start;

  const added = await mergeOnto(git, tip, start, edited.tree);
  const [lacking, since] = await Promise.all([
    differences(git, tip, added.tree),
    differences(git, edited.tree, tip),
  ]);
  const lacked = new Set(lacking.map(({ path }) => path));
  const changed = new Map(since.map((change) => [change.path, change]));
  const kept: Difference[] = [];
  for (const edit of edits) {
    const { path } = edit;
    const change = changed.get(path);
    if (!change) kept.push(edit);
    else if (!change.old || !change.new) continue;
    else if (
      added.conflicts.includes(path)
        ? await hasMostLines(git, path, [start, edited.tree, tip])
        : !lacked.has(path)
    )
      kept.push(edit);
  }
  return kept.length > 0 ? amend(git, start, (indexed) => stage(indexed, kept, "new")) : start;
}

/** Whether the agent's file has most of the lines that the user added, which shows that it was edited from theirs. */
async function hasMostLines(git: Git, path: string, versions: [string, string, string]): Promise<boolean> {
  const [original, users = [], agents] = await Promise.all(
    versions.map(async (version) => new Set((await fileAt(git, version, path))?.toString().split("\n"))),
  );
  const added = [...users].filter((line) => /\w/.test(line) && !original?.has(line));
  return added.filter((line) => agents?.has(line)).length * 2 > added.length;
}
