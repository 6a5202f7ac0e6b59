/** Landing and review without a session, for the command line and the editor. */
import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { homesOf, openSetup } from "../features/config/index.js";
import { checkFromScripts } from "../features/init/index.js";
import {
  checkRunner,
  combined,
  land,
  Refusal,
  sinceCheckpoint,
  Site,
  undo,
} from "../features/landing/index.js";
import { hiddenBy, openWorktreeStore } from "../features/worktrees/index.js";
import type { Settings } from "../kernel/setup/settings.js";
import type { ProjectOptions, Setup } from "../kernel/setup/setup.js";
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

async function setupOf(project: ProjectOptions): Promise<Setup> {
  const setup = await openSetup(project, { watch: false });
  await setup.close();
  return setup.current;
}

async function openSite(project: ProjectOptions, watch: LandingWatch = {}): Promise<Site> {
  const { cwd, env = process.env } = project;
  const { settings: current, rules } = await setupOf(project);
  const settings = (): Settings => current;
  const store = await openWorktreeStore({
    cwd,
    env,
    skeinHome: homesOf(env).skeinHome,
    settings,
    hiddenPaths: () => hiddenBy(rules, cwd, env),
  });
  const { unsavedFiles = () => [], onWarning: warn = () => undefined } = watch;
  return new Site(store, { cwd, env, settings, unsavedFiles, warn });
}

/** The user asks for it, so the check passes no gate. Rejects with a `UsageError` for an unknown branch. */
export async function landBranches(
  project: ProjectOptions,
  request: LandingRequest,
  watch: LandingWatch = {},
): Promise<LandingOutcome> {
  const site = await openSite(project, watch);
  const { onStep = () => undefined, signal = new AbortController().signal } = watch;
  const run = checkRunner(project.env ?? process.env, site.surroundings.settings);
  try {
    onStep("merging");
    const works = await site.landable(request.branches);
    return await land(site, { ...request, landingId: randomUUID(), works, run, onStep, signal });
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
  const settings = (await setupOf(project)).settings;
  return checkRunner(project.env ?? process.env, () => settings)(
    command,
    resolve(project.cwd, folder),
    signal,
    {},
  );
}

/** Takes back the checkout's latest landing, whichever process made it. */
export async function undoLanding(
  project: ProjectOptions,
  watch: LandingWatch = {},
): Promise<{ branches: string[]; files: FileChange[] }> {
  const { works, files } = await undo(await openSite(project, watch), watch.signal);
  return { branches: works.map(({ branch }) => branch), files };
}

/** The `checkCommand` setting, or else a command made from the project's scripts. */
export async function suggestCheck(project: ProjectOptions): Promise<string | undefined> {
  const { cwd, env = process.env } = project;
  const { checkCommand } = (await setupOf(project)).settings;
  if (checkCommand) return checkCommand;
  const repository = await findRepository(new Git(cwd, env)).catch((error: unknown) => {
    if (!(error instanceof NoRepositoryError)) throw error;
  });
  return checkFromScripts(cwd, repository?.top ?? cwd);
}

/** What landing these branches would change now. Rejects on a conflict. */
export async function compareBranches(project: ProjectOptions, branches: string[]): Promise<Comparison> {
  return combined(await openSite(project), branches);
}

/** What has changed in the checkout since a checkpoint. */
export async function compareCheckpoint(project: ProjectOptions, commit: string): Promise<Comparison> {
  return sinceCheckpoint(await openSite(project), commit);
}
