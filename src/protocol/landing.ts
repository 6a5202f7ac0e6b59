import { plural } from "./format.js";
import { describePullRequest, type PullRequestOptions, type PullRequestResult } from "./pull-request.js";

/** Paths are relative to the top of the checkout, with forward slashes. */
export interface FileChange {
  path: string;
  /** The path before a rename. */
  from?: string;
  status: "added" | "modified" | "deleted" | "renamed";
  /** Line counts; absent for a binary file. */
  added?: number;
  removed?: number;
}

/** Two commits, and how they differ: all that a diff view needs. */
export interface Comparison {
  base: string;
  tip: string;
  files: FileChange[];
}

/** Something that an agent made and that a landing does not include. It stays in the worktree. */
export interface LeftBehind {
  /**
   * `ignored`: git ignores it. `uncommitted`: a large file, a nested repository or an edited submodule.
   * `hidden`: a Read rule hides it, and its change is not committed.
   * `elsewhere`: it is not on the agent's branch, as with a stash, another branch or an unfinished rebase.
   */
  kind: "ignored" | "uncommitted" | "hidden" | "elsewhere";
  /** A path, or for `elsewhere` a description. */
  name: string;
}

/** A file that the unlanded work of several agents changes. */
export interface Overlap {
  path: string;
  agentIds: string[];
}

export interface LandingRequest {
  /** Merged in this order. */
  branches: string[];
  /** Defaults to the `checkCommand` setting. An empty string means no check. */
  check?: string;
  /** A model's own check. It runs after the user's, never in its place. */
  addedCheck?: string;
  /** Skips the check, and marks the result unverified. */
  anyway?: boolean;
  /** Leaves the result on this new branch, and the working tree as it is. */
  toBranch?: string;
  /** For a new branch: files of the user's whose uncommitted changes go on it too, in a first commit. */
  include?: string[];
  /** Pushes the new branch, and opens a pull request. Without `toBranch`, Skein names the branch. */
  pullRequest?: PullRequestOptions;
}

/** Whether the result goes on a new branch, which starts at HEAD, and not into the working tree. */
export function isForBranch({ toBranch, pullRequest }: Omit<LandingRequest, "branches">): boolean {
  return toBranch !== undefined || pullRequest !== undefined;
}

/** `blaming` runs the check again on fewer branches, to find the one at fault. */
export type LandingStep =
  "merging" | "installing" | "checking" | "blaming" | "pushing" | "applying" | "opening";

export const landingStepWords: Record<LandingStep, string> = {
  merging: "Merging the branches",
  installing: "Installing dependencies",
  checking: "Running the check",
  blaming: "Finding the branch at fault",
  pushing: "Pushing the branch",
  applying: "Writing the files",
  opening: "Opening the pull request",
};

/** A command that brings the user's dependencies up to date. */
export interface Install {
  /** Relative to the project's folder, which is `.`. */
  folder: string;
  command: string;
}

export interface Culprit {
  branch: string;
  /** Absent if no agent of this session made the branch. */
  agentId?: string;
  /** The earlier branches that this one conflicts or fails with. Empty if it fails on the user's files alone. */
  alongside: string[];
}

export type LandingOutcome =
  | ({
      status: "landed";
      /** The check that the result passed. Without one, the result is unverified. */
      passed?: string;
      /** Why a check that passed does not count: it may have tested the checkout's code, and not the work. */
      doubt?: string;
      /** The user edited files during the check, so the tree is not the one that passed. */
      differs: boolean;
      /** The new branch that holds the result. Without one, the result is in the working tree. */
      toBranch?: string;
      pullRequest?: PullRequestResult;
      /** The commands that the user must run to install the dependencies that the work changed. */
      installs?: Install[];
      /** Keyed by branch name. */
      leftBehind?: Record<string, LeftBehind[]>;
    } & Comparison)
  /** The checkout holds all of this work already. */
  | { status: "empty"; leftBehind?: Record<string, LeftBehind[]> }
  /** `output` has the conflicting lines. */
  | { status: "conflict"; culprit: Culprit; paths: string[]; output: string }
  /** With no `culprit`, the check fails without any of the branches too. */
  | { status: "check-failed"; culprit?: Culprit; command: string; output: string }
  /** With `uncommitted`, the work builds on the user's uncommitted changes to those files. See `include`. */
  | { status: "refused"; reason: string; uncommitted?: string[] };

/** The landing did all that was asked: the work has landed, or there was none to land. */
export function hasSucceeded(
  outcome: LandingOutcome | undefined,
): outcome is Extract<LandingOutcome, { status: "landed" | "empty" }> {
  return outcome?.status === "landed" || outcome?.status === "empty";
}

export type Conflict = Extract<LandingOutcome, { status: "conflict" }>;

export interface Landing extends LandingRequest {
  landingId: string;
  by: "user" | "coordinator";
  step: LandingStep;
  /** Absent while the landing is in progress. */
  outcome?: LandingOutcome;
  /** The failure has gone back to the agent at fault. */
  sentBack?: boolean;
  undone?: boolean;
}

/** What a landing was asked to do, for trying it again. */
export function requestOf(landing: Landing): LandingRequest {
  const { branches, check, addedCheck, anyway, toBranch, include, pullRequest } = landing;
  return { branches, check, addedCheck, anyway, toBranch, include, pullRequest };
}

/** Unlanded work on a branch that is no longer its agent's worktree: the agent has left it, or has a newer one. */
export interface EarlierWork extends Comparison {
  agentId: string;
  leftOut: string[];
}

/** The user's checkout as it was before one of their messages. */
export interface Checkpoint {
  commit: string;
  /** The start of that message. */
  label: string;
  at: number;
}

export interface LineComment {
  path: string;
  /** Counted from 1. */
  line: number;
  /** The version of the file that `path` and `line` refer to. By default it is the agent's latest. */
  commit?: string;
  /** The comment is on the old side of the diff. */
  isOld?: boolean;
  /** The lines that the comment is on. */
  quote?: string;
  text: string;
}

export type LandingEvent =
  /** An agent's unlanded work. */
  | ({ type: "worktree.changed"; agentId: string; leftBehind?: LeftBehind[] } & Comparison)
  /** With no files, the branch no longer holds earlier work. */
  | ({ type: "worktree.earlier"; branch: string } & EarlierWork)
  | { type: "worktree.leftOut"; agentId: string; paths: string[] }
  | { type: "worktree.discarded"; agentId: string; branch: string }
  | { type: "worktree.restored"; agentId: string }
  | ({ type: "landing.started"; landingId: string; by: Landing["by"] } & LandingRequest)
  | { type: "landing.progressed"; landingId: string; step: LandingStep }
  /** `agentIds` are the agents whose branches the landing included. */
  | { type: "landing.ended"; landingId: string; agentIds: string[]; outcome: LandingOutcome }
  | { type: "landing.sentBack"; landingId: string }
  | { type: "landing.undone"; landingId: string; agentIds: string[] }
  | { type: "checkpoint.taken"; commit: string; label: string };

export type LandingCommand =
  /** Resolves when the landing has an outcome, whatever that is. */
  | ({ type: "land" } & LandingRequest)
  /** Lands on a new branch, pushes it and opens a pull request. Only the user's own act may send this. */
  | ({ type: "pullRequest" } & Omit<LandingRequest, "pullRequest"> & PullRequestOptions)
  /** Ends the landing under way, unless it is already writing files. */
  | { type: "cancelLanding" }
  /** Gives a conflict or a failed check to the agent at fault, and resumes it. */
  | { type: "sendBack"; landingId: string }
  /** Undoes the latest landing. With `landingId`, it refuses if the latest is another one. */
  | { type: "undoLanding"; landingId?: string }
  /** The comments reach the agent as one message. Here and below, `branch` defaults to that of its worktree. */
  | { type: "comment"; agentId: string; branch?: string; comments: LineComment[] }
  | { type: "leaveOut"; agentId: string; branch?: string; path: string; leftOut: boolean }
  | { type: "discard"; agentId: string; branch?: string }
  /** Reads worktrees again, since the user may have edited them. By default, all that this session has kept. */
  | { type: "refreshChanges"; agentIds?: string[] }
  | { type: "restoreDiscarded"; agentId: string }
  /** Takes a checkpoint first, so that the restore can be undone too. */
  | { type: "restoreCheckpoint"; commit: string };

/** Records are keyed by agent id. */
export interface LandingState {
  /** Each agent's unlanded work. */
  changes: Readonly<Record<string, Comparison>>;
  /** The files that the user left out in review. */
  leftOut: Readonly<Record<string, string[]>>;
  leftBehind: Readonly<Record<string, LeftBehind[]>>;
  /** Keyed by branch. */
  earlier: Readonly<Record<string, EarlierWork>>;
  /** The branch of each discarded worktree. */
  discarded: Readonly<Record<string, string>>;
  /** Agents whose work has landed, and that have changed nothing since. */
  landed: readonly string[];
  /** The job of each agent that is one of several attempts at a task. Only one attempt of a job is meant to land. */
  alternatives?: Readonly<Record<string, string>>;
  /** The last twenty, oldest first. */
  landings: readonly Landing[];
  /** The check that the user last landed with. Land Anyway does not change it. */
  check?: string;
  /** Oldest first. */
  checkpoints: readonly Checkpoint[];
}

/** The paths that a change touches: two for a rename. */
export function pathsOf({ path, from }: FileChange): string[] {
  return from === undefined ? [path] : [from, path];
}

export function overlapsOf({ changes, leftOut, alternatives }: LandingState): Overlap[] {
  const owners = new Map<string, Set<string>>();
  for (const [agentId, { files }] of Object.entries(changes)) {
    const taken = files.filter(({ path }) => !leftOut[agentId]?.includes(path));
    for (const path of taken.flatMap(pathsOf)) owners.set(path, (owners.get(path) ?? new Set()).add(agentId));
  }
  const countOf = (ids: Set<string>): number => new Set([...ids].map((id) => alternatives?.[id] ?? id)).size;
  return [...owners].flatMap(([path, ids]) =>
    ids.size > 1 && countOf(ids) > 1 ? [{ path, agentIds: [...ids] }] : [],
  );
}

/** Lists the first few names, and counts the rest. */
export function someOf(names: readonly string[], most = 5): string {
  const rest = names.length - most;
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

/** The checks of a landing as one command, for its outcome. Undefined if there are none. */
export function checksAsText({ check, addedCheck }: Omit<LandingRequest, "branches">): string | undefined {
  return [check, addedCheck].filter(Boolean).join(" && ") || undefined;
}

export function describeInstalls(installs: readonly Install[]): string {
  const commands = installs.map(
    ({ folder, command }) => `\`${command}\`${folder === "." ? "" : ` in ${folder}`}`,
  );
  return `The work changes dependencies. To install them, run ${commands.join(" and ")}.`;
}

const LEFT_BEHIND_WORDS: Record<LeftBehind["kind"], (names: string) => string> = {
  ignored: (names) =>
    `Ignored by git, so left out of any landing: ${names}. To include a file, run \`git add -f\` on it in the worktree.`,
  uncommitted: (names) =>
    `Large files, nested repositories and edits inside submodules will not land: ${names}.`,
  hidden: (names) => `A Read rule hides these files, so their uncommitted changes will not land: ${names}.`,
  elsewhere: (names) => `Not on the branch, so left out of any landing: ${names}.`,
};

export function describeLeftBehind(items: readonly LeftBehind[]): string {
  const sentences = Object.entries(LEFT_BEHIND_WORDS).flatMap(([kind, words]) => {
    const names = items.filter((item) => item.kind === kind).map(({ name }) => name);
    return names.length > 0 ? words(someOf(names, 20)) : [];
  });
  return sentences.join(" ");
}

/** One line for each branch of which a landing left something behind. */
export function leftBehindBy(outcome: LandingOutcome): string[] {
  const byBranch = "leftBehind" in outcome ? outcome.leftBehind : undefined;
  return Object.entries(byBranch ?? {}).map(([branch, items]) => `${branch}: ${describeLeftBehind(items)}`);
}

export function describeConflict({ culprit: { branch, alongside }, paths }: Conflict): string {
  return `${branch} conflicts with ${someOf(alongside) || "the checkout as it is now"} in ${someOf(paths)}.`;
}

/** An outcome in a sentence or two, without its `output`: the same words for the user and the model. */
export function describeOutcome(outcome: LandingOutcome): string {
  switch (outcome.status) {
    case "landed": {
      const where = outcome.toBranch ? `on the branch ${outcome.toBranch}` : "in the working tree";
      const landed = `Landed ${plural(outcome.files.length, "file")} ${where}${describeCheck(outcome)}`;
      return outcome.pullRequest ? `${landed} ${describePullRequest(outcome.pullRequest)}` : landed;
    }
    case "empty":
      return "There is nothing new to land.";
    case "conflict":
      return `${describeConflict(outcome)} Nothing was landed.`;
    case "check-failed": {
      const { culprit, command } = outcome;
      if (!culprit) {
        return `\`${command}\` fails, and it fails without this work too, so no branch is at fault. Nothing was landed.`;
      }
      const when = culprit.alongside.length
        ? `when ${culprit.branch} joins ${someOf(culprit.alongside)}`
        : `with ${culprit.branch}`;
      return `\`${command}\` fails ${when}. Nothing was landed.`;
    }
    case "refused":
      return outcome.reason;
  }
}

function describeCheck({ doubt, passed, differs }: Extract<LandingOutcome, { status: "landed" }>): string {
  if (doubt) return `, unverified: the check may not have tested this work. ${doubt}`;
  if (passed === undefined) return ", unverified: no check has passed.";
  const edited = " Files were edited during the check, so the tree differs from the one checked.";
  return `. \`${passed}\` passed.${differs ? edited : ""}`;
}
