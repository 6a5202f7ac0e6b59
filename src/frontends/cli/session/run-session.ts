import type { SessionOptions } from "../../../app/options.js";
import { deferred } from "../../../platform/async.js";
import { messageOf } from "../../../platform/errors.js";
import type { Command } from "../../../protocol/commands.js";
import type { SessionStatus } from "../../../protocol/events.js";
import { foldTree } from "../../../protocol/fold.js";
import type { CloseReason, Session } from "../../../protocol/session.js";
import { emptyTree, type Tree } from "../../../protocol/tree.js";
import { catchInterrupts, EXIT, type ExitCode } from "../common/exit.js";
import type { CommandContext } from "../common/flags.js";
import { Display } from "../screen/display.js";
import { Keyboard } from "../screen/keyboard.js";
import { answerRequests, type OpenDialog } from "./answer-requests.js";
import { jsonReport, textReport } from "./report.js";
import { askForTrust } from "./trust-prompt.js";

interface SessionRun {
  options: SessionOptions;
  open(options: SessionOptions): Promise<Session>;
  /** The command that starts the work. */
  command: Command;
  resumable: boolean;
}

type Ending = { status: SessionStatus; closeAs: CloseReason };

export const STOPPING = "Stopping, and saving the agents' work. Ctrl-C again quits at once.";

/** Runs a session in this terminal until it ends, the user leaves it, or a signal arrives. */
export async function runSession(call: CommandContext, run: SessionRun): Promise<ExitCode> {
  const { flags, out, err } = call;
  const { signal, stop, ctrlC } = catchInterrupts();
  // Once the reader has closed the pipe, nobody would learn of the work or its cost.
  if (flags.json) void out.gone.then(stop);
  let session: Session | undefined;
  // A session records events while it opens, before its own tree can be read.
  let openingTree = emptyTree;
  const tree = (): Tree => session?.tree ?? openingTree;
  const display = flags.json ? undefined : new Display(call, tree);
  const report = display ? textReport(call, display, run.resumable) : jsonReport(call, tree);
  const keyboard = display && Keyboard.open(call, ctrlC);
  const openDialog: OpenDialog | undefined =
    keyboard &&
    ((closed, talk) => display.pauseFor(() => talk({ screen: err, read: keyboard.reader(closed) })));

  try {
    const trust =
      run.options.trust ?? (await openDialog?.(signal, (dialog) => askForTrust(dialog, run.options)));
    if (signal.aborted) return EXIT.interrupted;
    session = await run.open({
      ...run.options,
      trust,
      interactive: keyboard !== undefined,
      allowUpload: flags.allowUpload,
      onEvent(event) {
        if (!session && "time" in event) openingTree = foldTree(openingTree, event);
        report.show(event);
      },
    });
    const { status, closeAs } = await waitForEnd(session, run.command, signal, openDialog);
    if (closeAs === "interrupt") display?.say({ text: STOPPING, style: "yellow" });
    await session.close(closeAs);
    report.finish(status);
    return EXIT[status];
  } catch (error) {
    await session?.close("interrupt").catch(() => undefined);
    if (session) report.abandon?.(messageOf(error));
    throw error;
  } finally {
    keyboard?.close();
    display?.close();
  }
}

/** Sends the command, and waits until the session ends, the user leaves it, or `signal` aborts. */
function waitForEnd(
  session: Session,
  command: Command,
  signal: AbortSignal,
  openDialog?: OpenDialog,
): Promise<Ending> {
  const ending = deferred<Ending>();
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
  return ending.promise.finally(() => over.abort());
}
