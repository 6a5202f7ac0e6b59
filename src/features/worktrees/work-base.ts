/** Finds the commit that an agent's changes are the difference from, whatever it did to its history. */
import { fileAt } from "../../platform/git/changes.js";
import type { Git } from "../../platform/git/git.js";
import { amend, differences, mergeOnto, stage, treeOf, type Difference } from "../../platform/git/trees.js";

export interface Commit {
  id: string;
  tree: string;
  parents: string[];
  isSkeins: boolean;
}

export interface Changes {
  base: string;
  tip: string;
  /** The commits of `tip` that the worktree's base lacks, oldest first. */
  history: Commit[];
}

const USERS_REFS = ["--exclude=skein/*", "--branches", "--exclude=*/skein/*", "--remotes", "--tags"];

/**
 * The changes that `tip` holds. While it is built on `base` alone, they are the difference from that. Once the
 * agent has reset, rebased or switched branches, that difference would also take back the user's uncommitted
 * edits and bring in commits that are not the agent's. The changes then start from the commit that the agent
 * built on, plus whichever of the user's edits it still had. `made` holds the commits that the agent made.
 */
export async function changesIn(
  git: Git,
  base: string,
  tip: string,
  made: ReadonlySet<string>,
): Promise<Changes> {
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
    // An amended message, or a second snapshot of the same files, is the base under another name.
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
 * `start` with those files of `base` whose edits `tip` still has: `git reset --soft` keeps them, and `--hard`
 * drops them. A doubtful file is left as `start` has it. At worst the landing then reports a conflict, where
 * the other choice could take an edit of the user's back.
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
