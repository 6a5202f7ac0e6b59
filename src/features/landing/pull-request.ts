/** A landing on a new branch that is also pushed, and offered for merging. Only the user starts one. */
import { messageOf } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import { SNAPSHOT_MESSAGE } from "../../platform/git/snapshot.js";
import type { LandingOutcome } from "../../protocol/landing.js";
import { describePullRequestPlan, type PullRequestPlan } from "../../protocol/pull-request.js";
import { BRANCH_FOLDER, slugOf } from "../worktrees/index.js";
import { hasAuthor, NO_AUTHOR } from "./branch-commits.js";
import { openPullRequest } from "./forges.js";
import { land, type LandingOptions } from "./land.js";
import { localBranches, nestsWith, refuseBranchName } from "./preconditions.js";
import { bodyOf, summarize, type FindSession } from "./pull-request-text.js";
import { findDestination, pushNewBranch, unpushedCommits, type Destination } from "./remotes.js";
import { Refusal, type UserCheckout } from "./user-checkout.js";

/** Reads the remote's branches, and changes nothing. It refuses what would otherwise fail after the check. */
export async function planPullRequest(
  checkout: UserCheckout,
  {
    works,
    toBranch,
    pullRequest = {},
    signal,
  }: Pick<LandingOptions, "works" | "toBranch" | "pullRequest" | "signal">,
  findSession: FindSession,
): Promise<{ plan: PullRequestPlan; destination: Destination; summary: string }> {
  const { git } = checkout;
  if (toBranch !== undefined) await refuseBranchName(git, toBranch);
  if (!(await hasAuthor(git))) throw new Refusal(`${NO_AUTHOR}, then try again.`);
  const destination = await findDestination(git, pullRequest, signal);
  const { name: remote, heads } = destination.pushTo;
  const unpushed = await unpushedCommits(git, destination);
  if (unpushed.includes(SNAPSHOT_MESSAGE))
    throw new Refusal(
      `HEAD's history has a snapshot of your uncommitted files, from an agent's branch that was checked out or merged, and a push would publish it. Switch to a branch without the commit "${SNAPSHOT_MESSAGE}", or land on a branch and push that yourself.`,
    );
  const text = await summarize(checkout, works, findSession);
  const title = pullRequest.title?.trim() || text.title;

  const onRemote = [...heads.keys()];
  const taken = toBranch === undefined ? undefined : nestsWith(toBranch, onRemote);
  if (taken) throw new Refusal(`${remote} has a branch ${taken}. Choose a new name.`);
  const plan = {
    toBranch: toBranch ?? freeName(title, [BRANCH_FOLDER, ...onRemote, ...(await localBranches(git))]),
    title,
    remote,
    base: destination.base,
    unpushed,
  };
  return { plan, destination, summary: pullRequest.body ?? text.summary };
}

function freeName(title: string, taken: string[]): string {
  for (let count = 1; ; count++) {
    const name = slugOf(title, "", count);
    if (!nestsWith(name, taken)) return name;
  }
}

/** The push comes before the local branch is made, so after a failed push the same call can simply be made again. */
export async function landAsPullRequest(
  checkout: UserCheckout,
  options: LandingOptions,
  findSession: FindSession,
): Promise<LandingOutcome> {
  const { git, top, warn } = checkout;
  const { signal, onStep, pullRequest } = options;
  const { plan, destination, summary } = await planPullRequest(checkout, options, findSession);
  const { toBranch, remote, title } = plan;
  if (plan.unpushed.length > 0) warn(describePullRequestPlan(plan));
  let printed: string | undefined;
  const outcome = await land(checkout, {
    ...options,
    toBranch,
    async push(commit) {
      onStep("pushing");
      printed = await pushNewBranch(git, remote, commit, toBranch, signal);
    },
  }).catch((error: unknown) => {
    if (printed === undefined) throw error;
    throw new Refusal(
      `${toBranch} was pushed to ${remote}, but could not be made here, so no pull request was opened. ${messageOf(error)}`,
    );
  });
  if (outcome.status !== "landed") return outcome;

  await track(git, toBranch, remote).catch((error: unknown) =>
    warn(`${toBranch} does not track ${remote}: ${messageOf(error)}`),
  );
  onStep("opening");
  const body = bodyOf(summary, outcome);
  const runner = { cwd: top, env: checkout.options.env, signal };
  const opened = await openPullRequest(
    runner,
    destination,
    { branch: toBranch, title, body, draft: pullRequest?.draft },
    printed ?? "",
  );
  return { ...outcome, pullRequest: { remote, ...opened, title, body } };
}

/** Sets what `git push --set-upstream` would, so that the user can add to the pull request with a plain `git push`. */
async function track(git: Git, branch: string, remote: string): Promise<void> {
  await git.run(["config", `branch.${branch}.remote`, remote]);
  await git.run(["config", `branch.${branch}.merge`, `refs/heads/${branch}`]);
}
