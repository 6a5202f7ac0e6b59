import type { SessionOptions } from "../../../app/options.js";
import { deferred } from "../../../platform/async.js";
import { messageOf } from "../../../platform/errors.js";
import type { Command } from "../../../protocol/commands.js";
import type { SessionStatus } from "../../../protocol/events.js";
import type { CloseReason, Session } from "../../../protocol/session.js";
import { catchInterrupts, EXIT, type ExitCode, type Interrupts } from "../common/exit.js";
import type { Call } from "../common/flags.js";
import { Keyboard } from "../screen/keyboard.js";
import { answerRequests, type OpenDialog } from "./answer-requests.js";
import { jsonReport, textReport, type Report } from "./report.js";
import { askForTrust } from "./trust-prompt.js";

interface SessionRun {
  options: SessionOptions;
  open(options: SessionOptions): Promise<Session>;
  /** The command that starts the work. */
  command: Command;
  resumable: boolean;
}

/** Runs a session in this terminal until it ends, the user leaves it, or a signal arrives. */
export async function runSession(call: Call, run: SessionRun): Promise<ExitCode> {
  const { flags, input, out, err } = call;
  const interrupts = catchInterrupts();
  // Once the reader has closed the pipe, nobody would learn of the work or its cost.
  if (flags.json) void out.gone.then(interrupts.stop);
  const interactive = !flags.json && input.isTTY === true && err.isTerminal;
  const keyboard = interactive ? new Keyboard(call, interrupts.ctrlC) : undefined;
  const report = flags.json ? jsonReport(call) : textReport(call, run.resumable);
  const openDialog: OpenDialog | undefined =
    keyboard &&
    ((signal, talk) => report.pauseFor(() => talk({ screen: err, read: keyboard.reader(signal) })));

  try {
    const trust =
      run.options.trust ??
      (await openDialog?.(interrupts.signal, (dialog) => askForTrust(dialog, run.options)));
    if (interrupts.signal.aborted) return EXIT.interrupted;
    const { allowUpload } = flags;
    const session = await run.open({ ...run.options, trust, interactive, allowUpload, onEvent: report.show });
    report.follow(session);
    return EXIT[await waitForEnd(session, run.command, report, interrupts, openDialog)];
  } finally {
    keyboard?.close();
    report.close?.();
  }
}

/** Sends the command, waits until the session ends or the user leaves, and closes it whatever happens. */
async function waitForEnd(
  session: Session,
  command: Command,
  report: Report,
  { signal }: Interrupts,
  openDialog: OpenDialog | undefined,
): Promise<SessionStatus> {
  const ending = deferred<{ status: SessionStatus; closeAs: CloseReason }>();
  const over = new AbortController();
  session.subscribe((event) => {
    if (event.type === "session.ended") ending.resolve({ status: event.status, closeAs: "suspend" });
  });
  const interrupt = (): void => ending.resolve({ status: "interrupted", closeAs: "interrupt" });
  signal.addEventListener("abort", interrupt);

  const work = async (): Promise<void> => {
    await session.send(command);
    const leave = openDialog && (await answerRequests(session, openDialog, over.signal));
    if (leave) ending.resolve({ status: leave, closeAs: "suspend" });
  };
  if (signal.aborted) interrupt();
  else work().catch(ending.reject);

  try {
    const { status, closeAs } = await ending.promise.finally(() => over.abort());
    if (closeAs === "interrupt") report.stopping?.();
    await session.close(closeAs);
    report.finish(status);
    return status;
  } catch (error) {
    await session.close("interrupt").catch(() => undefined);
    report.abandon?.(messageOf(error));
    throw error;
  }
}
