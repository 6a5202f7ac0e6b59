/** Landing and review without a session, for the command line and the editor. */
import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { readSetup } from "../features/config/index.js";
import { checkFromScripts } from "../features/init/index.js";
import {
  changesSinceCheckpoint,
  checkRunner,
  land,
  openCheckout,
  previewMerge,
  Refusal,
  undo,
  type UserCheckout,
} from "../features/landing/index.js";
import type { ProjectOptions } from "../kernel/setup/setup.js";
import { Git, NoRepositoryError } from "../platform/git/git.js";
import { findRepository } from "../platform/git/repository.js";
import type {
  Comparison,
  FileChange,
  Install,
  LandingOutcome,
  LandingRequest,
  LandingStep,
} from "../protocol/landing.js";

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
    return await land(checkout, { ...request, landingId: randomUUID(), works, run, onStep, signal });
  } catch (error) {
    if (error instanceof Refusal) return { status: "refused", reason: error.message };
    throw error;
  }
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
export async function undoLanding(
  project: ProjectOptions,
  watch: LandingWatch = {},
): Promise<{ branches: string[]; files: FileChange[] }> {
  const { branches, files } = await undo(await checkoutOf(project, watch), watch.signal);
  return { branches, files };
}

/** The `checkCommand` setting, or else a command made from the project's scripts. */
export async function suggestCheck(project: ProjectOptions): Promise<string | undefined> {
  const { cwd, env = process.env } = project;
  const { checkCommand } = (await readSetup(project)).settings;
  if (checkCommand) return checkCommand;
  const repository = await findRepository(new Git(cwd, env)).catch((error: unknown) => {
    if (!(error instanceof NoRepositoryError)) throw error;
  });
  return checkFromScripts(cwd, repository?.top ?? cwd);
}

/** What landing these branches would change now. Rejects on a conflict. */
export async function compareBranches(project: ProjectOptions, branches: string[]): Promise<Comparison> {
  return previewMerge(await checkoutOf(project), branches);
}

/** What has changed in the checkout since a checkpoint. */
export async function compareCheckpoint(project: ProjectOptions, commit: string): Promise<Comparison> {
  return changesSinceCheckpoint(await checkoutOf(project), commit);
}
