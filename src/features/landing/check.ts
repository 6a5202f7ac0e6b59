import { join } from "node:path";
import type { Journal } from "../../kernel/journal/journal.js";
import { shellEnvironment } from "../../kernel/setup/providers.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { Environment } from "../../platform/environment.js";
import { changesBetween } from "../../platform/git/changes.js";
import { holdCommand, overdue, type Finished } from "../../platform/process/run-command.js";
import { Tail } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { FileChange, LandingOutcome, LandingStep } from "../../protocol/landing.js";
import { journalProcess } from "../processes/index.js";
import type { PlannedInstall } from "./install-commands.js";
import { installsBetween, privatePython, versionAt } from "./installs.js";
import { culpritOf, mergeInOrder, type MergedBranches } from "./merge.js";
import { Refusal, UserCheckout, type BranchWork } from "./user-checkout.js";

const KEPT_OUTPUT_BYTES = 12_000;
const NOT_FOUND = 127;

export interface Failure {
  command: string;
  output: string;
}

type FailedCommand = Failure & { exitCode: number };

export type RunCheck = (
  command: string,
  cwd: string,
  signal: AbortSignal,
  env: Record<string, string>,
) => Promise<Finished>;

/**
 * Runs checks as the user's own commands: outside the sandbox, and without Skein's keys. In a session each is
 * journalled, so that a resume can end one that outlived a crash.
 */
export function checkRunner(
  { env, settings }: { env: Environment; settings: () => Settings },
  journal?: Journal,
): RunCheck {
  return async (command, cwd, signal, added) => {
    const { checkTimeoutMs: timeoutMs } = settings();
    const launch = { cwd, env: shellEnvironment({ ...env, ...added }, settings()) };
    const { group, go } = await holdCommand({ ...launch, command, signal, timeoutMs, merged: true });
    const output = new Tail(KEPT_OUTPUT_BYTES);
    for (const stream of [group.stdout, group.stderr])
      stream.setEncoding("utf8").on("data", (text: string) => output.add(text));
    const journalled = journal && journalProcess(journal, COORDINATOR, group);
    try {
      await journalled?.recorded;
      await journal?.flush();
      const { exitCode, endedBy } = await go();
      const result = { exitCode, output: output.text };
      return endedBy === "timeout" ? overdue(result, timeoutMs) : result;
    } finally {
      await (journalled ?? group).end();
    }
  };
}

/** Runs a command in a folder of `root`. Paths in its output are made relative, since a scratch root is removed. */
export async function failureOf(
  { run, signal }: Pick<Check, "run" | "signal">,
  command: string,
  { root, folder, env = {} }: { root: string; folder: string; env?: Record<string, string> },
): Promise<FailedCommand | undefined> {
  const { exitCode, output } = await run(command, join(root, folder), signal, env);
  signal.throwIfAborted();
  const local = output.replaceAll(join(root, "/"), "").trim();
  return exitCode === 0 ? undefined : { command, exitCode, output: local || `Exit code ${exitCode}` };
}

export interface Check {
  /** The commands run in order, in one scratch worktree, and each must pass. */
  commands: string[];
  /** The snapshot whose dependencies are installed in the checkout. */
  installed: string;
  run: RunCheck;
  /** Rejects if an install or a build may not run. */
  permit?(command: string): Promise<void>;
  onStep(step: LandingStep): void;
  signal: AbortSignal;
}

/** Runs the check once, after the installs that the commit needs. */
export async function checkCommit(
  checkout: UserCheckout,
  check: Check,
  commit: string,
): Promise<{ failure?: FailedCommand; doubt?: string; installs: PlannedInstall[]; changes: FileChange[] }> {
  const installs = await installsBetween(checkout, check.installed, commit);
  const changes = await changesBetween(checkout.git, check.installed, commit);
  return { ...(await tryCommit(checkout, check, commit, installs, changes)), installs, changes };
}

/**
 * Runs the check on the merged result, and if it fails finds the branch at fault. After a pass, `doubt` explains why
 * the check may have tested the checkout's code instead of the agents' changes.
 */
export async function checkMerged(
  checkout: UserCheckout,
  check: Check,
  works: readonly BranchWork[],
  { commits, result }: MergedBranches,
): Promise<LandingOutcome | { status: "passed"; doubt?: string }> {
  const { failure: fullFailure, doubt, installs, changes } = await checkCommit(checkout, check, result);
  if (!fullFailure) return { status: "passed", doubt };
  const isInstall = installs.length > 0 && !check.commands.includes(fullFailure.command);
  // The shell did not find the package manager, which is no branch's fault.
  if (isInstall && fullFailure.exitCode === NOT_FOUND)
    throw new Refusal(
      `The work changes dependencies, and \`${fullFailure.command}\` cannot run: ${fullFailure.output}`,
    );

  check.onStep("blaming");
  // Skip the commands after the failed one. They may depend on the branches, as a new test does, and fail without them.
  const commands = check.commands.slice(0, check.commands.indexOf(fullFailure.command) + 1);
  const retry = { ...check, commands, onStep: () => undefined };
  const failureAt = async (commit = result): Promise<Failure | undefined> => {
    const needed = await installsAt(checkout, check, commit, installs);
    return (await tryCommit(checkout, retry, commit, needed, changes)).failure;
  };
  const { culprit, command, output } = await blame(works.length, fullFailure, {
    first: (count) => failureAt(commits[count]),
    async alone(index) {
      const alone = await mergeInOrder(checkout.git, commits[0] ?? result, works.slice(index, index + 1));
      return alone.conflicts.length > 0 ? undefined : failureAt(alone.result);
    },
  });
  const work = culprit && works[culprit.index];
  if (!work) return { status: "check-failed", command, output };
  const alongside = culprit.failsAlone ? [] : works.slice(0, culprit.index);
  return { status: "check-failed", command, output, culprit: culpritOf(work, alongside) };
}

/**
 * Lists the installs for a subset of the branches, including those that the full merge needed. Otherwise the subset
 * would pass with the user's own dependencies, and a branch would be blamed for a registry outage or an undeclared
 * package.
 */
async function installsAt(
  checkout: UserCheckout,
  check: Check,
  commit: string,
  whole: PlannedInstall[],
): Promise<PlannedInstall[]> {
  const installs = await installsBetween(checkout, check.installed, commit);
  const files = versionAt(checkout.git, commit);
  for (const install of whole) {
    const { folder, manifest, command } = install;
    const isCovered = installs.some((other) => other.folder === folder && other.manifest === manifest);
    if (!isCovered && (await files.list(folder)).includes(manifest))
      installs.push({ ...install, exact: command });
  }
  return installs;
}

/**
 * Checks one commit in a new scratch worktree, so that one run's build output cannot affect the next. `changes` are
 * those of the full merge, so that an already broken build is not blamed on the branch that triggers it.
 */
async function tryCommit(
  checkout: UserCheckout,
  check: Check,
  commit: string,
  installs: PlannedInstall[],
  changes: FileChange[],
): Promise<{ failure?: FailedCommand; doubt?: string }> {
  for (const { exact } of installs) await check.permit?.(exact);
  check.onStep(installs.length > 0 ? "installing" : "checking");
  const scratch = await checkout.store.scratch(commit, check.signal);
  let activated: Record<string, string> = {};
  const run = (command: string, folder: string): Promise<FailedCommand | undefined> =>
    failureOf(check, command, {
      root: scratch.path,
      folder,
      env: { ...scratch.environment(), ...activated },
    });
  try {
    const python =
      installs.some(({ isPython }) => isPython) &&
      privatePython(scratch.path, { ...checkout.options.env, ...scratch.environment() });
    let failure = python ? await run(python.command, ".") : undefined;
    if (python) activated = python.variables;
    for (const { exact, folder } of installs) failure ??= await run(exact, folder);
    if (installs.length > 0 && !failure) check.onStep("checking");
    failure ??= await scratch.setUp(run);
    failure ??= await scratch.rebuild(changes, run, (command) => mayBuild(check, command));
    for (const command of check.commands) failure ??= await run(command, await checkout.subfolder());
    return failure ? { failure } : { doubt: await scratch.doubt(changes, check.commands.join("\n")) };
  } finally {
    await scratch.remove();
  }
}

/**
 * If permission for a build is denied, the build is skipped. The result is then unverified, unless the check builds by
 * itself.
 */
async function mayBuild(check: Check, command: string): Promise<boolean> {
  try {
    // The gate has already approved each step of the check, but not text that is only quoted inside a step.
    const steps = check.commands.flatMap((one) => (/["'\\#<]/.test(one) ? [] : one.split(/\s*&&\s*/)));
    if (!steps.includes(command)) await check.permit?.(command);
    return true;
  } catch {
    check.signal.throwIfAborted();
    return false;
  }
}

/** Runs the check on a subset of the branches. Each method returns undefined if the check passes. */
interface Trials {
  /** On the first `count` branches together; with 0, on none. */
  first(count: number): Promise<Failure | undefined>;
  alone(index: number): Promise<Failure | undefined>;
}

interface Blame extends Failure {
  /** Absent if the check fails without any branch. */
  culprit?: { index: number; failsAlone: boolean };
}

/** Given that `count` branches fail together, bisects to find one whose addition turns a pass into a failure. */
export async function blame(count: number, fullFailure: Failure, trials: Trials): Promise<Blame> {
  if (await trials.first(0)) return fullFailure;
  let passes = 0;
  let fails = count;
  let failure = fullFailure;
  while (fails - passes > 1) {
    const middle = (passes + fails) >> 1;
    const found = await trials.first(middle);
    if (found) [fails, failure] = [middle, found];
    else passes = middle;
  }
  const index = fails - 1;
  const alone = index === 0 ? failure : await trials.alone(index);
  return { ...(alone ?? failure), culprit: { index, failsAlone: alone !== undefined } };
}
