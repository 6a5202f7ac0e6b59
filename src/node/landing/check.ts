import { join } from "node:path";
import { blame, type Failure } from "../../core/landing/blame.js";
import { installsFor, overdue, type Install } from "../../core/landing/project-commands.js";
import type { Journal } from "../../core/session/journal.js";
import type { Settings } from "../../core/setup/settings.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { LandingOutcome, LandingStep } from "../../protocol/landing.js";
import { changesBetween } from "../git/changes.js";
import { startTimeOf } from "../process-identity.js";
import { holdCommand } from "../shell/run-command.js";
import { Tail } from "../shell/tail.js";
import { stack, type Stack } from "./merge.js";
import type { Site, Work } from "./site.js";

const KEPT_OUTPUT_BYTES = 12_000;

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
  command: string;
  /** The snapshot whose dependencies are installed in the checkout. */
  installed: string;
  run: RunCheck;
  /** Rejects if the install may not run. */
  permit?(install: Install): Promise<void>;
  onStep(step: LandingStep): void;
  signal: AbortSignal;
}

/** Runs the check on the merged result, and if it fails finds the branch at fault. Undefined if it passes. */
export async function checkStack(
  site: Site,
  check: Check,
  works: readonly Work[],
  { commits, result }: Stack,
): Promise<LandingOutcome | undefined> {
  const together = await tryCommit(site, check, result);
  if (!together) return undefined;

  check.onStep("blaming");
  const again = (commit = result): Promise<Failure | undefined> =>
    tryCommit(site, { ...check, onStep: () => undefined }, commit);
  const { culprit, ...failure } = await blame(works.length, together, {
    first: (count) => again(commits[count]),
    async alone(index) {
      const alone = await stack(site.repository.git, commits[0] ?? result, works.slice(index, index + 1));
      return alone.conflict ? undefined : again(alone.result);
    },
  });
  const work = culprit && works[culprit.index];
  if (!work) return { status: "check-failed", ...failure };
  const alongside = culprit.failsAlone ? [] : works.slice(0, culprit.index).map(({ branch }) => branch);
  return {
    status: "check-failed",
    ...failure,
    culprit: { branch: work.branch, agentId: work.agentId, alongside },
  };
}

/** Each run has a new scratch worktree, so that nothing which one run built can decide the next. */
async function tryCommit(site: Site, check: Check, commit: string): Promise<Failure | undefined> {
  const installs = installsFor(await changesBetween(site.repository.git, check.installed, commit));
  for (const install of installs) await check.permit?.(install);
  check.onStep(installs.length > 0 ? "installing" : "checking");
  const scratch = await site.store.scratch(commit, check.signal);
  const run = async (command: string, folder: string): Promise<Failure | undefined> => {
    const { exitCode, output } = await check.run(
      command,
      join(scratch.path, folder),
      check.signal,
      scratch.environment(),
    );
    check.signal.throwIfAborted();
    // The scratch worktree is about to go, so its paths would lead nowhere.
    const local = output.replaceAll(join(scratch.path, "/"), "").trim();
    return exitCode === 0 ? undefined : { command, output: local || `Exit code ${exitCode}` };
  };
  try {
    if (installs.length > 0) {
      await scratch.beforeInstall();
      for (const { command, folder } of installs) {
        const failure = await run(command, folder);
        if (failure) return failure;
      }
      check.onStep("checking");
    }
    return await run(check.command, await site.subfolder());
  } finally {
    await scratch.remove();
  }
}
