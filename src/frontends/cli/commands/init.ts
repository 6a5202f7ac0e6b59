import { relative } from "node:path";
import { prepareInit, type ProjectTrial } from "../../../features/init/index.js";
import { catchInterrupts, EXIT, type ExitCode } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { Keyboard } from "../screen/keyboard.js";
import { confirm } from "../session/ask-user.js";

interface InitFlags {
  check?: string;
  setup?: string;
  yes?: boolean;
  dryRun?: boolean;
}

export async function init(call: CommandContext<InitFlags>): Promise<ExitCode> {
  const { flags, err } = call;
  const { signal, ctrlC } = catchInterrupts();
  const trial = await prepareInit(projectOptions(flags), {
    checkCommand: flags.check?.trim(),
    worktreeSetup: flags.setup?.trim(),
  });
  const keyboard = flags.json || flags.yes ? undefined : Keyboard.open(call, ctrlC);
  const agrees = async (question: string, lines: string[]): Promise<boolean> => {
    if (!keyboard || lines.length === 0) return true;
    const list = lines.map((line) => `\n  ${line}`).join("");
    const answer = await confirm({ screen: err, read: keyboard.reader(signal) }, question + list);
    signal.throwIfAborted();
    return answer === true;
  };
  try {
    return await tryAndSave(call, trial, agrees, signal);
  } catch (error) {
    if (!signal.aborted) throw error;
    if (flags.json) call.out.json({ status: "interrupted", saved: [] });
    else err.say("Interrupted. Nothing was saved.");
    return EXIT.interrupted;
  } finally {
    keyboard?.close();
  }
}

async function tryAndSave(
  { flags, out, err }: CommandContext<InitFlags>,
  trial: ProjectTrial,
  agrees: (question: string, lines: string[]) => Promise<boolean>,
  signal: AbortSignal,
): Promise<ExitCode> {
  const commands = trial.found.parts.map(({ command }) => command);
  if (!(await agrees("Run these in your checkout, and then in a scratch worktree?", commands))) {
    err.say("Nothing was run. To try another check: skein init --check COMMAND");
    return EXIT.failed;
  }
  const report = await trial.run({ signal, onStep: (text) => err.say(`${text}…`, "dim") });
  const isReady = report.status === "ready";
  if (!flags.json) {
    if (report.failure) out.say(`${report.failure.output}\n`);
    out.say(report.summary, isReady ? "green" : "red");
    for (const note of report.notes) out.say(note, "yellow");
  }

  const changes = isReady ? trial.changes(report) : [];
  const saved =
    isReady && !flags.dryRun && (await agrees("Save these?", changes)) ? await trial.save(report) : [];
  if (flags.json) out.json({ ...report, saved });
  else if (!isReady) {
    const flag = report.status === "fails-in-worktree" ? "--setup" : "--check";
    err.say(`Nothing was saved. To name a command: skein init ${flag} COMMAND`);
  } else if (changes.length === 0) out.say("Your settings need no change.");
  else {
    const files = saved.map((file) => relative(flags.cwd ?? ".", file)).join(" and ");
    out.say(saved.length > 0 ? `Saved in ${files}:` : "Not saved:");
    for (const change of changes) out.say(`  ${change}`);
  }
  return isReady ? EXIT.completed : EXIT.failed;
}
