/** Turns a merged result into the history of a new branch: the agents' own commits, with the user as author. */
import { messageOf } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import { SNAPSHOT_MESSAGE } from "../../platform/git/snapshot.js";
import { amend, differences, mergeOnto, stage, treeOf } from "../../platform/git/trees.js";
import { someOf } from "../../protocol/landing.js";
import type { LandingPlan } from "./plan.js";
import { Refusal, type BranchWork, type UserCheckout } from "./user-checkout.js";

interface AgentCommit {
  id: string;
  parent: string;
  message: string;
}

/** `tree` is a tree, or a commit that has it. */
interface Draft {
  tree: string;
  message: string;
}

export const NO_AUTHOR =
  "Git does not know your name and email address. Set user.name and user.email with `git config`";

export async function hasAuthor(git: Git): Promise<boolean> {
  const results = await Promise.all(
    ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"].map((name) =>
      git.run(["var", name], { asUser: true, tolerate: [128] }),
    ),
  );
  return results.every(({ exitCode }) => exitCode === 0);
}

/** The commits that make up an agent's work, oldest first. What it left uncommitted is named after its task. */
export async function commitsOf(git: Git, work: BranchWork): Promise<AgentCommit[]> {
  return (await historyOf(git, work)).filter((commit) => !isSnapshot(commit));
}

const isSnapshot = ({ message }: AgentCommit): boolean => message === SNAPSHOT_MESSAGE;

async function historyOf(git: Git, { base, tip }: BranchWork): Promise<AgentCommit[]> {
  const flags = ["--reverse", "--first-parent", "--no-merges", "--no-commit-header", "--encoding=UTF-8"];
  const range = ["--ignore-missing", tip, "--not", base, "HEAD", "--"];
  const listing = await git.text(["rev-list", ...flags, "--format=%H %P%n%B%x00", ...range]);
  return [...listing.matchAll(/(\w+) (\w*)\n([^\0]*)\0/g)].map(([, id = "", parent, message = ""]) => ({
    id,
    parent: parent || base,
    message: message.trim(),
  }));
}

/** Returns the last commit, which has exactly the files of the plan's result. `whole` is the work before trimming. */
export async function commitAsUser(
  checkout: UserCheckout,
  { base, start, commits }: LandingPlan,
  whole: readonly BranchWork[],
): Promise<string> {
  const { git } = checkout;
  const drafts: Draft[] = [];
  const included = (await differences(git, base, start)).map(({ path }) => path);
  if (included.length > 0) drafts.push({ tree: start, message: `Update ${someOf(included, 3)}` });
  for (const [at, work] of whole.entries()) {
    const [before = start, after = start] = commits.slice(at, at + 2);
    drafts.push(...(await replay(checkout, work, before, after)));
  }

  const asUser = await hasAuthor(git);
  if (!asUser) checkout.warn(`${NO_AUTHOR}. Until then, the author of a new branch's commits is Skein.`);
  // Unlike `git commit`, `git commit-tree` does not read this setting.
  const signs = await git.text(["config", "--type=bool", "commit.gpgSign"], { asUser, tolerate: [1] });
  let tip = base;
  for (const { tree, message } of drafts) {
    const args = ["commit-tree", ...(signs === "true" ? ["--gpg-sign"] : []), `${tree}^{tree}`, "-p", tip];
    tip = await git.text(args, { asUser, input: `${message}\n` }).catch((error: unknown) => {
      throw new Refusal(`The commits could not be made in your name. ${messageOf(error)}`);
    });
  }
  return tip;
}

/**
 * Applies an agent's commits one by one, to get from `before` to `after`. Each is limited to the files that differ
 * between the two, so that no commit holds a file which the review did not show, such as one that was left out or
 * added and deleted again. A commit is joined with the next if it does not apply by itself, or if it would publish
 * uncommitted lines of the user's.
 */
async function replay(
  checkout: UserCheckout,
  work: BranchWork,
  before: string,
  after: string,
): Promise<Draft[]> {
  const { git, store } = checkout;
  const landing = new Set((await differences(git, before, after)).map(({ path }) => path));
  if (landing.size === 0) return [];
  const drafts: Draft[] = [];
  const hasUncommitted = uncommittedLinesTest(checkout, work, before, after);
  let current = before;
  let waiting: AgentCommit[] = [];
  const messageOfWaiting = (): string => waiting.map(({ message }) => message).join("\n\n");
  for (const commit of await commitsOf(git, work)) {
    waiting.push(commit);
    const { clean, tree, conflicts } = await mergeOnto(
      git,
      current,
      waiting[0]?.parent ?? commit.parent,
      commit.id,
    );
    if (!clean && (conflicts.length === 0 || conflicts.some((path) => landing.has(path)))) continue;
    const changes = (await differences(git, current, tree)).filter(({ path }) => landing.has(path));
    if (changes.length > 0) {
      const next = await amend(git, current, (indexed) => stage(indexed, changes, "new"));
      if (await hasUncommitted(next)) continue;
      current = next;
      drafts.push({ tree: current, message: messageOfWaiting() });
    }
    waiting = [];
  }
  if ((await treeOf(git, current)) === (await treeOf(git, after))) return drafts;
  // What remains was changed in a merge commit, such as the resolution of a conflict.
  const message = messageOfWaiting() || drafts.pop()?.message || (await store.find(work.branch)).description;
  return [...drafts, { tree: after, message }];
}

/**
 * Gives a test of whether a commit has an uncommitted line of the user's that `after`, which they reviewed, lacks. An
 * agent starts from those lines, so it commits them if it amends its first commit or moves a file in two steps.
 */
function uncommittedLinesTest(
  checkout: UserCheckout,
  work: BranchWork,
  before: string,
  after: string,
): (commit: string) => Promise<boolean> {
  const { git } = checkout;
  const read = async (): Promise<Set<string>> => {
    // Sending work back replaces its base, so the files that the agent started from may be in an older snapshot.
    const older = (await historyOf(git, work)).filter(isSnapshot).map(({ id }) => id);
    const snapshots = [...new Set([work.base, ...older, await checkout.snapshot()])];
    return new Set((await Promise.all(snapshots.map((one) => linesAdded(git, before, one)))).flat());
  };
  let reading: Promise<Set<string>> | undefined;
  return async (commit) => {
    const unreviewed = await linesAdded(git, after, commit);
    if (unreviewed.length === 0) return false;
    const uncommitted = await (reading ??= read());
    const suspects = new Set(unreviewed.filter((line) => uncommitted.has(line)));
    return suspects.size > 0 && (await linesAdded(git, before, commit)).some((line) => suspects.has(line));
  };
}

/** Binary files count too. Lines of only spaces and punctuation do not, since unrelated edits share them. */
async function linesAdded(git: Git, from: string, to: string): Promise<string[]> {
  const flags = ["-r", "--patch", "--unified=0", "--text", "--no-renames", "--output-indicator-new=>"];
  const { stdout } = await git.run(["diff-tree", ...flags, from, to, "--"]);
  return stdout
    .toString("latin1")
    .split("\n")
    .filter((line) => line.startsWith(">") && /[\w\x80-\xff]/.test(line))
    .map((line) => line.slice(1).trim());
}
