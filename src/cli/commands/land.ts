import { landBranches, suggestCheck, undoLanding } from "../../engine/index.js";
import { plural } from "../../protocol/format.js";
import { describeOutcome, landingStepWords, type FileChange } from "../../protocol/landing.js";
import { EXIT, type ExitCode } from "../exit.js";
import { projectOptions } from "../flags.js";
import { catchInterrupts } from "../interrupts.js";
import type { Call } from "../program.js";

interface LandFlags {
  check?: string;
  anyway?: boolean;
  toBranch?: string;
}

function describeFile({ status, from, path }: FileChange): string {
  return `  ${status.padEnd(8)} ${from === undefined ? "" : `${from} -> `}${path}`;
}

export async function land({ flags, args: branches, out, err }: Call<LandFlags>): Promise<ExitCode> {
  const project = projectOptions(flags);
  const { check, anyway, toBranch } = flags;
  const { signal } = catchInterrupts();
  const outcome = await landBranches(
    project,
    { branches, check, anyway, toBranch },
    {
      signal,
      onStep: (step) => err.say(`${landingStepWords[step]}…`, "dim"),
      onWarning: (text) => err.say(text, "yellow"),
    },
  ).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    return { status: "refused" as const, reason: "Interrupted. Nothing was landed." };
  });
  const isLanded = outcome.status === "landed" || outcome.status === "empty";
  const code = isLanded ? EXIT.completed : signal.aborted ? EXIT.interrupted : EXIT.failed;
  if (flags.json) {
    out.json(outcome);
    return code;
  }

  if ("output" in outcome) out.say(`${outcome.output.trimEnd()}\n`);
  if (outcome.status === "landed") for (const file of outcome.files) out.say(describeFile(file));
  out.say(describeOutcome(outcome), isLanded ? "green" : "red");
  if (outcome.status === "check-failed") err.say("To land it unverified, add --anyway.");
  if (outcome.status === "landed" && !toBranch) err.say("To take it back: skein undo");
  if (outcome.status === "landed" && !outcome.passed && !anyway && check === undefined) {
    const suggestion = await suggestCheck(project);
    if (suggestion) err.say(`To test a result before it lands, add: --check "${suggestion}"`);
  }
  return code;
}

export async function undo({ flags, out, err }: Call): Promise<void> {
  const watch = { signal: catchInterrupts().signal, onWarning: (text: string) => err.say(text, "yellow") };
  const { branches, files } = await undoLanding(projectOptions(flags), watch);
  if (flags.json) return out.json({ branches, files });
  for (const file of files) out.say(describeFile(file));
  out.say(`Took back ${plural(files.length, "file")}. The work is still on ${branches.join(", ")}.`);
}
