import { landBranches, nextUndo, suggestCheck, undoLanding } from "../../../app/index.js";
import { runInstall } from "../../../app/landing.js";
import { UsageError } from "../../../platform/errors.js";
import { quoteWord } from "../../../platform/text.js";
import {
  describeInstalls,
  describeOutcome,
  hasSucceeded,
  landingStepWords,
  leftBehindBy,
  type FileChange,
  type Install,
  type LandingOutcome,
} from "../../../protocol/landing.js";
import type { PullRequestOptions } from "../../../protocol/pull-request.js";
import { describeUndo } from "../../../protocol/review.js";
import { catchInterrupts, EXIT, type ExitCode, type Interrupts } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { Keyboard } from "../screen/keyboard.js";

interface LandFlags {
  check?: string;
  anyway?: boolean;
  toBranch?: string;
  include?: string[];
  install?: boolean;
}

export function describeFile({ status, from, path }: FileChange): string {
  return `  ${status.padEnd(8)} ${from === undefined ? "" : `${from} -> `}${path}`;
}

/** Installs if the user has asked for it or agrees now, and says whether that worked. Undefined if nothing was run. */
async function offerInstalls(
  call: CommandContext<LandFlags>,
  installs: Install[],
  { signal, ctrlC }: Interrupts,
): Promise<boolean | undefined> {
  const { flags, err } = call;
  if (!flags.install) {
    if (flags.json) return undefined;
    err.say(describeInstalls(installs), "yellow");
    const keyboard = Keyboard.open(call, ctrlC);
    const read = keyboard?.reader(signal);
    const answer = await read?.("Install now? [y/N] ").finally(() => keyboard?.close());
    if (!/^y(es)?$/i.test(answer ?? "")) return undefined;
  }
  for (const install of installs) {
    err.say(`Running ${install.command}…`, "dim");
    const { exitCode, output } = await runInstall(projectOptions(flags), install, signal);
    if (exitCode === 0) continue;
    err.say(`${output.trimEnd()}\nThe work has landed, but \`${install.command}\` failed.`, "red");
    return false;
  }
  err.say("The dependencies are installed.", "green");
  return true;
}

export function pr(call: CommandContext<LandFlags & PullRequestOptions>): Promise<ExitCode> {
  const { title, body, base, remote, draft } = call.flags;
  return land(call, { title, body, base, remote, draft });
}

export async function land(
  call: CommandContext<LandFlags>,
  pullRequest?: PullRequestOptions,
): Promise<ExitCode> {
  const { flags, args: branches, out, err } = call;
  const project = projectOptions(flags);
  const { check, anyway, toBranch, include } = flags;
  const interrupts = catchInterrupts();
  const { signal } = interrupts;
  const outcome: LandingOutcome = await landBranches(
    project,
    { branches, check, anyway, toBranch, include, pullRequest },
    {
      signal,
      onStep: (step) => err.say(`${landingStepWords[step]}…`, "dim"),
      onWarning: (text) => err.say(text, "yellow"),
    },
  ).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    return { status: "refused" as const, reason: "Interrupted. Nothing was landed." };
  });
  const isLanded = hasSucceeded(outcome);
  const code = isLanded ? EXIT.completed : signal.aborted ? EXIT.interrupted : EXIT.failed;
  const install = async (): Promise<boolean | undefined> =>
    outcome.status === "landed"
      ? outcome.installs && offerInstalls(call, outcome.installs, interrupts)
      : undefined;
  if (flags.json) {
    const installed = await install();
    out.json({ ...outcome, installed });
    return installed === false ? EXIT.failed : code;
  }

  if ("output" in outcome) out.say(`${outcome.output.trimEnd()}\n`);
  if (outcome.status === "landed") for (const file of outcome.files) out.say(describeFile(file));
  out.say(describeOutcome(outcome), isLanded ? "green" : "red");
  for (const line of leftBehindBy(outcome)) out.say(line, "yellow");
  if (outcome.status === "check-failed") err.say("To land it unverified, add --anyway.");
  if (outcome.status === "refused" && outcome.uncommitted) {
    const words = outcome.uncommitted.map(
      (path) => `--include ${/^[\w./-]+$/.test(path) ? path : quoteWord(path)}`,
    );
    err.say(`To include them, add: ${words.join(" ")}`);
  }
  if (outcome.status === "landed" && outcome.pullRequest?.isOpen === false)
    err.say(`\nIts title and text:\n\n${outcome.pullRequest.title}\n\n${outcome.pullRequest.body}`, "dim");
  if (outcome.status === "landed" && !pullRequest) err.say("To take it back: skein undo");
  if (outcome.status === "landed" && !outcome.passed && !outcome.doubt && !anyway && check === undefined) {
    const suggestion = await suggestCheck(project);
    if (suggestion)
      err.say(
        `To test a result before it lands, add: --check "${suggestion}"\nTo try and save a check: skein init`,
      );
  }
  return (await install()) === false ? EXIT.failed : code;
}

export async function undo({ flags, out, err }: CommandContext<{ dryRun?: boolean }>): Promise<void> {
  const project = projectOptions(flags);
  const watch = { signal: catchInterrupts().signal, onWarning: (text: string) => err.say(text, "yellow") };
  const point = await (flags.dryRun ? nextUndo(project) : undoLanding(project, watch));
  if (!point) throw new UsageError("There is no landing to undo in this checkout.");
  if (flags.json) return out.json(point);
  for (const file of point.files) out.say(describeFile(file));
  if (flags.dryRun) out.say(`This would take back ${describeUndo(point)}.`);
  else out.say(`Took back ${describeUndo(point)}. The work is still on ${point.branches.join(", ")}.`);
}
