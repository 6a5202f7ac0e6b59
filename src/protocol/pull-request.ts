import { plural } from "./format.js";

export interface PullRequestOptions {
  /** By default, the subject of the only commit, or else the task. */
  title?: string;
  /** Replaces the summary of the agents' reports. The check's result follows it. */
  body?: string;
  /** The branch to merge into. By default, the remote's counterpart of the current branch, or its default branch. */
  base?: string;
  /** By default, the remote that `git push` would use. */
  remote?: string;
  draft?: boolean;
}

/** Where a pull request would go, for the user to confirm. */
export interface PullRequestPlan {
  toBranch: string;
  title: string;
  remote: string;
  base: string;
  /** The subjects of the user's own commits that the remote lacks, and that the push would carry. Newest first. */
  unpushed: string[];
}

/** The branch has been pushed. */
export interface PullRequestResult {
  remote: string;
  isOpen: boolean;
  /** The pull request or, if none is open, the page that opens one. Absent if the remote has no known page. */
  url?: string;
  /** Why none was opened. */
  problem?: string;
  title: string;
  body: string;
}

export function describePullRequestPlan({ toBranch, remote, base, unpushed }: PullRequestPlan): string {
  const push = `Pushes ${toBranch} to ${remote}, for a pull request into ${base}.`;
  return unpushed.length > 0
    ? `${push} It also carries ${plural(unpushed.length, "unpushed commit")} of yours.`
    : push;
}

export function describePullRequest({ remote, isOpen, url, problem }: PullRequestResult): string {
  if (isOpen) return `Pushed to ${remote}, and opened a pull request${url ? `: ${url}` : "."}`;
  return `Pushed to ${remote}, but opened no pull request: ${problem}${url ? ` Open one at ${url}` : ""}`;
}
