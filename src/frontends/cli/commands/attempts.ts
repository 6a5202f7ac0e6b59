import { resumeSession, sessionFolder, startSession } from "../../../app/index.js";
import { readSetup } from "../../../features/config/index.js";
import { UsageError } from "../../../platform/errors.js";
import {
  attemptsOf,
  caveatOf,
  factsOf,
  MOST_ATTEMPTS,
  nameOfAttempt,
  rankAttempts,
  type Attempt,
} from "../../../protocol/attempts.js";
import { hasSucceeded } from "../../../protocol/landing.js";
import type { Session } from "../../../protocol/session.js";
import type { Tree } from "../../../protocol/tree.js";
import { catchInterrupts, EXIT, type ExitCode } from "../common/exit.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { describeNextPick, drawAttempts } from "../screen/attempts-view.js";
import { Keyboard } from "../screen/keyboard.js";
import { describeEvent } from "../screen/progress.js";
import { confirm, type Dialog } from "../session/ask-user.js";
import { runSession } from "../session/run-session.js";
import { diff } from "./diff.js";
import { textOf } from "./run.js";

interface AttemptsFlags {
  with?: string[];
  times?: number;
  check?: string;
  land?: boolean;
}

const USUAL_COUNT = 3;

export async function attempts(call: CommandContext<AttemptsFlags>): Promise<ExitCode> {
  const { flags } = call;
  const options = projectOptions(flags);
  const task = await textOf(call, call.args[0] ?? "", options);
  if (!task)
    throw new UsageError(
      'The task is empty. Say what to do, as in: skein attempts "Fix the failing test" -n 3',
    );
  const names = flags.with ?? [(await readSetup(options)).settings.model];
  const times = flags.times ?? (flags.with ? 1 : USUAL_COUNT);
  if (names.length * times > MOST_ATTEMPTS)
    throw new UsageError(`That makes ${names.length * times} attempts, and the most is ${MOST_ATTEMPTS}.`);
  const entrants = names.flatMap((name) => Array<string>(times).fill(name));

  let session: Session | undefined;
  let { trust } = options;
  const code = await runSession(call, {
    // Each model that is named is checked for a key, and external agents need none.
    options: { ...options, mayLackKey: true },
    open: async (all) => ((trust = all.trust), (session = await startSession(all))),
    command: { type: "runAttempts", task, with: entrants, check: flags.check, land: flags.land },
    resumable: true,
  });
  const canAsk = !flags.json && !flags.land && call.input.isTTY && call.err.isTerminal;
  const hasEnded = code === EXIT.completed || code === EXIT.failed;
  if (!session || !canAsk || !hasEnded || !session.tree.agents.some(({ worktree }) => worktree)) return code;
  return (await landOne({ ...call, flags: { ...flags, trust } }, session.id, undefined, false)) ?? code;
}

export async function pick(call: CommandContext<{ anyway?: boolean }>): Promise<ExitCode> {
  const [id = "", number] = call.args;
  return (await landOne(call, id, number, true)) ?? EXIT.completed;
}

/** With no number, it asks on a terminal. Resolves to undefined if the user picks nothing. */
async function landOne(
  call: CommandContext<{ anyway?: boolean }>,
  id: string,
  number: string | undefined,
  showsComparison: boolean,
): Promise<ExitCode | undefined> {
  const { flags, out, err } = call;
  const given = projectOptions(flags);
  const cwd = (await sessionFolder(id, [given.cwd], given)) ?? given.cwd;
  const { signal, ctrlC } = catchInterrupts();
  const session = await resumeSession(id, { ...given, cwd, mayLackKey: true });
  try {
    const [jobId, job] = Object.entries(session.tree.attemptsJobs).at(-1) ?? [];
    if (jobId === undefined || !job) throw new UsageError(`The session ${session.id} has no attempts.`);
    let choice: Choice | undefined;
    if (number !== undefined)
      choice = { attempt: attemptNumbered(session.tree, jobId, number), anyway: flags.anyway };
    else if (flags.json) throw new UsageError("Give the number of the attempt to land.");
    else {
      if (showsComparison)
        out.print([...drawAttempts(session.tree, jobId, out), ...[caveatOf(job) ?? []].flat()]);
      const keyboard = Keyboard.open(call, ctrlC);
      const dialog = keyboard && { screen: err, read: keyboard.reader(signal) };
      const context = { ...call, flags: { ...flags, cwd } };
      if (dialog)
        choice = await askWhich(context, dialog, session.tree, jobId).finally(() => keyboard.close());
      else for (const line of describeNextPick(session.tree, jobId)) err.say(line);
    }
    if (signal.aborted) return EXIT.interrupted;
    if (!choice) return undefined;

    session.subscribe((event) => {
      if (!("time" in event)) return;
      if (flags.json) return out.json(event);
      // A landing that fails is reported once, as the command's error.
      const isFailure = event.type === "landing.ended" && !hasSucceeded(event.outcome);
      const line = isFailure ? undefined : describeEvent(event, session.tree);
      if (line) (event.type === "landing.ended" ? out : err).say(line.text, line.style);
    });
    signal.addEventListener(
      "abort",
      () => void session.send({ type: "cancelLanding" }).catch(() => undefined),
    );
    await session.send({ type: "pickAttempt", agentId: choice.attempt.agent.agentId, anyway: choice.anyway });
    if (!flags.json) for (const line of describeNextPick(session.tree, jobId)) err.say(line);
    return EXIT.completed;
  } finally {
    await session.close();
  }
}

interface Choice {
  attempt: Attempt;
  anyway?: boolean;
}

function attemptNumbered(tree: Tree, jobId: string, typed: string): Attempt {
  const all = attemptsOf(tree, jobId);
  const found = all.find(({ number }) => String(number) === typed);
  if (!found)
    throw new UsageError(`There is no attempt ${typed}. They are numbered from 1 to ${all.length}.`);
  return found;
}

async function askWhich(
  call: CommandContext,
  dialog: Dialog,
  tree: Tree,
  jobId: string,
): Promise<Choice | undefined> {
  const { screen } = dialog;
  const ranked = rankAttempts(attemptsOf(tree, jobId)).filter(({ result }) => result?.files.length);
  const example = ranked[0]?.number;
  if (example === undefined) return undefined;
  for (;;) {
    screen.say(
      `\nType ${example} to land attempt ${example} and discard the rest, d${example} to see its diff, or n to decide later.`,
      "bold",
    );
    const typed = (await dialog.read("Attempt> "))?.toLowerCase();
    if (typed === undefined || /^(no?|q)$/.test(typed)) return undefined;
    const [, wantsDiff, number] = /^(d(?:iff)?)?\s*(\d+)$/.exec(typed) ?? [];
    const attempt = ranked.find((one) => one.number === Number(number));
    const branch = attempt?.agent.worktree?.branch;
    if (!attempt)
      screen.say(`The attempts with work are ${ranked.map((one) => one.number).join(", ")}.`, "yellow");
    else if (wantsDiff && branch) await diff({ ...call, args: [branch] });
    else if (wantsDiff)
      screen.say(`${nameOfAttempt(attempt)} is ${factsOf(tree, attempt, 0).state}.`, "yellow");
    else if (attempt.result?.status === "passed" || !tree.attemptsJobs[jobId]?.check) return { attempt };
    else if (
      await confirm(dialog, `${nameOfAttempt(attempt)} has not passed the check. Land it anyway, unverified?`)
    )
      return { attempt, anyway: true };
  }
}
