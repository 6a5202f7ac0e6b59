/** Landing and review without a session, for the command line and the editor. */
import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { readSetup } from "../features/config/index.js";
import { checkFromScripts } from "../features/init/index.js";
import {
  changesSinceCheckpoint,
  checkRunner,
  land,
  landAsPullRequest,
  nextUndo as findNextUndo,
  openCheckout,
  planPullRequest as planFor,
  previewMerge,
  Refusal,
  refuseBranchName,
  review,
  undo,
  type UserCheckout,
} from "../features/landing/index.js";
import type { ProjectOptions } from "../kernel/setup/setup.js";
import { messageOf } from "../platform/errors.js";
import { NoRepositoryError } from "../platform/git/git.js";
import { patchBetween } from "../platform/git/changes.js";
import { findRepository } from "../platform/git/repository.js";
import type {
  Comparison,
  Install,
  LandingOutcome,
  LandingRequest,
  LandingStep,
} from "../protocol/landing.js";
import { foldTree } from "../protocol/fold.js";
import type { PullRequestPlan } from "../protocol/pull-request.js";
import type { Review, UndoPoint } from "../protocol/review.js";
import { emptyTree, type Tree } from "../protocol/tree.js";
import { readEvents } from "./stored-sessions.js";
import { openGit } from "./project.js";

export { followLine } from "../platform/git/lines.js";
export { branchAtLine } from "../features/landing/index.js";

export interface LandingWatch {
  onStep?: (step: LandingStep) => void;
  /** Something that the user should know, such as that an interrupted landing was rolled back. */
  onWarning?: (text: string) => void;
  unsavedFiles?: () => string[];
  signal?: AbortSignal;
}

async function checkoutOf(
  project: ProjectOptions,
  { unsavedFiles, onWarning }: LandingWatch = {},
): Promise<UserCheckout> {
  return openCheckout(project, await readSetup(project), { unsavedFiles, warn: onWarning });
}

/** Lands at the user's request, so the check needs no permission. Rejects with a `UsageError` for an unknown branch. */
export async function landBranches(
  project: ProjectOptions,
  request: LandingRequest,
  watch: LandingWatch = {},
): Promise<LandingOutcome> {
  const checkout = await checkoutOf(project, watch);
  const { onStep = () => undefined, signal = new AbortController().signal } = watch;
  const run = checkRunner(checkout.options);
  try {
    onStep("merging");
    const works = await checkout.landable(request.branches);
    const options = { ...request, landingId: randomUUID(), works, run, onStep, signal };
    return await (request.pullRequest
      ? landAsPullRequest(checkout, options, (id) => storedTree(project, id))
      : land(checkout, options));
  } catch (error) {
    if (error instanceof Refusal) return { status: "refused", reason: error.message };
    throw error;
  }
}

/** Where a pull request for these branches would go. This asks the remote, and changes nothing. */
export async function planPullRequest(
  project: ProjectOptions,
  { branches, ...request }: Pick<LandingRequest, "branches" | "toBranch" | "pullRequest">,
  signal: AbortSignal = new AbortController().signal,
): Promise<PullRequestPlan> {
  const checkout = await checkoutOf(project);
  const works = await checkout.landable(branches);
  return (await planFor(checkout, { ...request, works, signal }, (id) => storedTree(project, id))).plan;
}

/** A pull request can do without the reports of a session that has been pruned or is damaged. */
function storedTree({ env }: ProjectOptions, sessionId: string): Promise<Tree | undefined> {
  return readEvents(sessionId, { env }).then(
    (events) => events.reduce(foldTree, emptyTree),
    () => undefined,
  );
}

/** Why a new branch cannot have this name, or undefined if it can. */
export async function branchNameProblem(project: ProjectOptions, name: string): Promise<string | undefined> {
  return refuseBranchName(await openGit(project), name).then(() => undefined, messageOf);
}

/** Runs an install that a landing offered, in the user's checkout. */
export async function runInstall(
  project: ProjectOptions,
  { command, folder }: Install,
  signal: AbortSignal,
): Promise<{ exitCode: number; output: string }> {
  const { settings } = await readSetup(project);
  const run = checkRunner({ env: project.env ?? process.env, settings: () => settings });
  return run(command, resolve(project.cwd, folder), signal, {});
}

/** Undoes the checkout's latest landing, whichever process made it. */
export async function undoLanding(project: ProjectOptions, watch: LandingWatch = {}): Promise<UndoPoint> {
  return undo(await checkoutOf(project, watch), watch.signal);
}

/** The landing that an undo would take back. */
export async function nextUndo(project: ProjectOptions): Promise<UndoPoint | undefined> {
  return findNextUndo(await checkoutOf(project));
}

/** The `checkCommand` setting, or else a command made from the project's scripts. */
export async function suggestCheck(project: ProjectOptions): Promise<string | undefined> {
  const { cwd } = project;
  const setup = await readSetup(project);
  const { checkCommand } = setup.settings;
  if (checkCommand) return checkCommand;
  const repository = await findRepository(await openGit(project, setup)).catch((error: unknown) => {
    if (!(error instanceof NoRepositoryError)) throw error;
  });
  return checkFromScripts(cwd, repository?.top ?? cwd);
}

/**
 * What a landing would apply now, and what it would leave. By default it takes every branch that has not landed. With
 * `toBranch`, it is a landing on a new branch.
 */
export async function reviewBranches(
  project: ProjectOptions,
  { branches, toBranch, include }: { branches?: string[]; toBranch?: boolean; include?: string[] } = {},
  watch: LandingWatch = {},
): Promise<Review> {
  return review(await checkoutOf(project, watch), branches, { forBranch: toBranch, include });
}

/** A comparison as a patch to read. Paths are from the top of the repository. */
export async function patchOf(project: ProjectOptions, { base, tip }: Comparison): Promise<string> {
  return (await patchBetween(await openGit(project), base, tip)).toString();
}

/** What landing these branches would change now. Rejects on a conflict. */
export async function compareBranches(project: ProjectOptions, branches: string[]): Promise<Comparison> {
  return previewMerge(await checkoutOf(project), branches);
}

/** What has changed in the checkout since a checkpoint. */
export async function compareCheckpoint(project: ProjectOptions, commit: string): Promise<Comparison> {
  return changesSinceCheckpoint(await checkoutOf(project), commit);
}
