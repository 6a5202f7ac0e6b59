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
export async function commitsOf(git: Git, { base, tip }: BranchWork): Promise<AgentCommit[]> {
  const flags = ["--reverse", "--first-parent", "--no-merges", "--no-commit-header", "--encoding=UTF-8"];
  const range = ["--ignore-missing", tip, "--not", base, "HEAD", "--"];
  const listing = await git.text(["rev-list", ...flags, "--format=%H %P%n%B%x00", ...range]);
  return [...listing.matchAll(/(\w+) (\w*)\n([^\0]*)\0/g)]
    .map(([, id = "", parent, message = ""]) => ({ id, parent: parent || base, message: message.trim() }))
    .filter(({ message }) => message !== SNAPSHOT_MESSAGE);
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
 * added and deleted again. A commit that does not apply by itself is joined with the next.
 */
async function replay(
  { git, store }: UserCheckout,
  work: BranchWork,
  before: string,
  after: string,
): Promise<Draft[]> {
  const landing = new Set((await differences(git, before, after)).map(({ path }) => path));
  if (landing.size === 0) return [];
  const drafts: Draft[] = [];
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
      current = await amend(git, current, (indexed) => stage(indexed, changes, "new"));
      drafts.push({ tree: current, message: messageOfWaiting() });
    }
    waiting = [];
  }
  if ((await treeOf(git, current)) === (await treeOf(git, after))) return drafts;
  // What remains was changed in a merge commit, such as the resolution of a conflict.
  const message = messageOfWaiting() || drafts.pop()?.message || (await store.find(work.branch)).description;
  return [...drafts, { tree: after, message }];
}
