import { join } from "node:path";
import type { Journal } from "../../kernel/journal/journal.js";
import type { Settings } from "../../kernel/setup/settings.js";
import { changesBetween } from "../../platform/git/changes.js";
import { startTimeOf } from "../../platform/process/identity.js";
import { holdCommand, overdue } from "../../platform/process/run-command.js";
import { Tail } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { FileChange, LandingOutcome, LandingStep } from "../../protocol/landing.js";
import type { PlannedInstall } from "./install-commands.js";
import { installsBetween, privatePython, versionAt } from "./installs.js";
import { stack, type Stack } from "./merge.js";
import { Refusal, type Site, type Work } from "./user-checkout.js";

const KEPT_OUTPUT_BYTES = 12_000;
const NOT_FOUND = 127;

type FailedCommand = Failure & { exitCode: number };

export type RunCheck = (
  command: string,
  cwd: string,
  signal: AbortSignal,
  env: Record<string, string>,
) => Promise<{ exitCode: number; output: string }>;

/**
 * Runs checks as the user's own commands: outside the sandbox, and without Skein's keys. In a session each is
 * journalled, so that a resume can end one that outlived a crash.
 */
export function checkRunner(
  env: Record<string, string | undefined>,
  settings: () => Settings,
  journal?: Journal,
): RunCheck {
  return async (command, cwd, signal, added) => {
    const { provider, checkTimeoutMs: timeoutMs } = settings();
    const held = await holdCommand({
      command,
      cwd,
      signal,
      env: { ...env, ...added },
      provider,
      timeoutMs,
      merged: true,
    });
    const { pid, stdout, stderr } = held.group;
    const output = new Tail(KEPT_OUTPUT_BYTES);
    for (const stream of [stdout, stderr])
      stream.setEncoding("utf8").on("data", (text: string) => output.add(text));
    try {
      journal?.record({
        type: "process.started",
        agentId: COORDINATOR,
        pid,
        startTime: (await startTimeOf(pid)) ?? "",
      });
      await journal?.flush();
      const { exitCode, endedBy } = await held.go();
      const result = { exitCode, output: output.text };
      return endedBy === "timeout" ? overdue(result, timeoutMs) : result;
    } finally {
      await held.group.end();
      journal?.record({ type: "process.ended", pid });
    }
  };
}

export interface Check {
  /** Each must pass. They run in order, in one scratch worktree. */
  commands: string[];
  /** The snapshot whose dependencies are installed in the checkout. */
  installed: string;
  run: RunCheck;
  /** Rejects if an install or a build may not run. */
  permit?(command: string): Promise<void>;
  onStep(step: LandingStep): void;
  signal: AbortSignal;
}

/** `doubt` says why the check may have tested the checkout's code, and not the work. */
interface Passed {
  status: "passed";
  doubt?: string;
}

/** Runs the check on the merged result, and if it fails finds the branch at fault. */
export async function checkStack(
  site: Site,
  check: Check,
  works: readonly Work[],
  { commits, result }: Stack,
): Promise<LandingOutcome | Passed> {
  const installs = await installsBetween(site, check.installed, result);
  const changes = await changesBetween(site.repository.git, check.installed, result);
  const { failure: together, doubt } = await tryCommit(site, check, result, installs, changes);
  if (!together) return { status: "passed", doubt };
  const isInstall = installs.length > 0 && !check.commands.includes(together.command);
  // The shell did not find the package manager, and no branch can help that.
  if (isInstall && together.exitCode === NOT_FOUND)
    throw new Refusal(
      `The work changes dependencies, and \`${together.command}\` cannot run: ${together.output}`,
    );

  check.onStep("blaming");
  // A later command may need the work, as a new test does, and would fail without it for that reason alone.
  const commands = check.commands.slice(0, check.commands.indexOf(together.command) + 1);
  const again = async (commit = result): Promise<Failure | undefined> =>
    (
      await tryCommit(
        site,
        { ...check, commands, onStep: () => undefined },
        commit,
        await installsAt(site, check, commit, installs),
        changes,
      )
    ).failure;
  const { culprit, command, output } = await blame(works.length, together, {
    first: (count) => again(commits[count]),
    async alone(index) {
      const alone = await stack(site.repository.git, commits[0] ?? result, works.slice(index, index + 1));
      return alone.conflict ? undefined : again(alone.result);
    },
  });
  const work = culprit && works[culprit.index];
  if (!work) return { status: "check-failed", command, output };
  const alongside = culprit.failsAlone ? [] : works.slice(0, culprit.index).map(({ branch }) => branch);
  return {
    status: "check-failed",
    command,
    output,
    culprit: { branch: work.branch, agentId: work.agentId, alongside },
  };
}

/**
 * A trial on fewer branches installs wherever the whole result did. Otherwise it would pass on the user's own
 * dependencies, and a branch would be blamed for a registry that is down or a package that was never declared.
 */
async function installsAt(
  site: Site,
  check: Check,
  commit: string,
  whole: PlannedInstall[],
): Promise<PlannedInstall[]> {
  const installs = await installsBetween(site, check.installed, commit);
  const files = versionAt(site.repository.git, commit);
  for (const install of whole) {
    const { folder, manifest, command } = install;
    const isCovered = installs.some((other) => other.folder === folder && other.manifest === manifest);
    if (!isCovered && (await files.list(folder)).includes(manifest))
      installs.push({ ...install, exact: command });
  }
  return installs;
}

/**
 * Each run has a new scratch worktree, so that nothing which one run built can decide the next. `changes` are
 * those of the whole result, so that a build which was broken before is not blamed on the branch that needs it.
 */
async function tryCommit(
  site: Site,
  check: Check,
  commit: string,
  installs: PlannedInstall[],
  changes: FileChange[],
): Promise<{ failure?: FailedCommand; doubt?: string }> {
  for (const { exact } of installs) await check.permit?.(exact);
  check.onStep(installs.length > 0 ? "installing" : "checking");
  const scratch = await site.store.scratch(commit, check.signal);
  let activated: Record<string, string> = {};
  const run = async (command: string, folder: string): Promise<FailedCommand | undefined> => {
    const env = { ...scratch.environment(), ...activated };
    const { exitCode, output } = await check.run(command, join(scratch.path, folder), check.signal, env);
    check.signal.throwIfAborted();
    // The scratch worktree is about to go, so its paths would lead nowhere.
    const local = output.replaceAll(join(scratch.path, "/"), "").trim();
    return exitCode === 0 ? undefined : { command, exitCode, output: local || `Exit code ${exitCode}` };
  };
  try {
    const python =
      installs.some(({ isPython }) => isPython) &&
      privatePython(scratch.path, { ...site.surroundings.env, ...scratch.environment() });
    let failure = python ? await run(python.command, ".") : undefined;
    if (python) activated = python.variables;
    for (const { exact, folder } of installs) failure ??= await run(exact, folder);
    if (installs.length > 0 && !failure) check.onStep("checking");
    failure ??= await scratch.setUp(run);
    failure ??= await scratch.rebuild(changes, run, (command) => mayBuild(check, command));
    for (const command of check.commands) failure ??= await run(command, await site.subfolder());
    return failure ? { failure } : { doubt: await scratch.doubt(changes, check.commands.join("\n")) };
  } finally {
    await scratch.remove();
  }
}

/** A build that is refused is left out, and the result is then unverified unless the check builds by itself. */
async function mayBuild(check: Check, command: string): Promise<boolean> {
  try {
    // The gate has already judged each step of a check, but not text that a check only quotes.
    const steps = check.commands.flatMap((one) => (/["'\\#<]/.test(one) ? [] : one.split(/\s*&&\s*/)));
    if (!steps.includes(command)) await check.permit?.(command);
    return true;
  } catch {
    check.signal.throwIfAborted();
    return false;
  }
}

export interface Failure {
  command: string;
  output: string;
}

/** Runs the check on a choice of the branches. Undefined means that it passed. */
export interface Trials {
  /** On the first `count` branches together; with 0, on none. */
  first(count: number): Promise<Failure | undefined>;
  alone(index: number): Promise<Failure | undefined>;
}

export interface Blame extends Failure {
  /** Absent if the check fails without any branch. */
  culprit?: { index: number; failsAlone: boolean };
}

/** Given that `count` branches fail together, finds one whose joining turns a pass into a failure. */
export async function blame(count: number, together: Failure, trials: Trials): Promise<Blame> {
  if (await trials.first(0)) return together;
  let passes = 0;
  let fails = count;
  let failure = together;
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
