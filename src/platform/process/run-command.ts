import { stripVTControlCharacters } from "node:util";
import { afterAwake } from "../async.js";
import { startGroup, type Launch, type ProcessGroup } from "./process-group.js";
import { openShell, type Dialect } from "./shells.js";
import { Tail } from "../text.js";

const KEPT_BYTES = 1024 * 1024;

export interface CommandOptions extends Pick<Launch, "cwd" | "env" | "provider"> {
  command: string;
  dialect?: Dialect;
  stdin?: string;
  /** Redirects stderr to `stdout`, which keeps the two in order. */
  merged?: boolean;
  /** What the command leaves running is meant to outlive it. */
  keepLeftovers?: boolean;
  timeoutMs?: number;
  /** While this is true, time does not count toward the timeout. */
  isPaused?: () => boolean;
  signal?: AbortSignal;
}

/** A shell that has started and is waiting for its command. */
export interface HeldCommand {
  group: ProcessGroup;
  /** Runs the command, and resolves when it exits. The caller must end any processes left in its group. */
  go: () => Promise<CommandEnd>;
}

export async function holdCommand(options: CommandOptions): Promise<HeldCommand> {
  const { command, dialect = "bash", stdin, merged = false, timeoutMs, isPaused, signal } = options;
  if (command.includes("\0"))
    throw new Error("A command cannot hold a NUL character. Write it as an escape.");
  signal?.throwIfAborted();
  // On Windows nothing finds a shell's children once it has exited, so the shell has to end them itself.
  const endsLeftovers = process.platform === "win32" && !options.keepLeftovers;
  const shell = await openShell(dialect, options.env, { input: stdin !== undefined, merged, endsLeftovers });
  const group = await startGroup({ ...options, file: shell.file, args: shell.args });

  async function go(): Promise<CommandEnd> {
    let endedBy: CommandEnd["endedBy"];
    const end = (cause: CommandEnd["endedBy"]): void => {
      if (group.hasExited()) return;
      endedBy ??= cause;
      void group.end();
    };
    const abort = (): void => end("signal");
    const cancel =
      timeoutMs === undefined ? undefined : afterAwake(timeoutMs, () => end("timeout"), isPaused);
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();
    else group.stdin.end(shell.encode(command) + (stdin ?? ""));
    const exitCode = await group.exited;
    cancel?.();
    signal?.removeEventListener("abort", abort);
    if (endedBy) await group.end();
    return { exitCode, endedBy };
  }
  return { group, go };
}

export interface CommandResult {
  /** Never 0 after a timeout. */
  exitCode: number;
  timedOut: boolean;
  /** The last megabyte of each, without terminal codes. `output` is both, as they arrived. */
  stdout: string;
  stderr: string;
  output: string;
}

/**
 * Runs a command of the user's own, such as a hook. Rejects if it cannot start, and with the signal's reason once
 * an abort has ended it. What it leaves running is ended, unless `keepLeftovers` is set.
 */
export async function runCommand(options: CommandOptions): Promise<CommandResult> {
  const held = await holdCommand(options);
  const tails = { stdout: new Tail(KEPT_BYTES), stderr: new Tail(KEPT_BYTES) };
  const output = new Tail(KEPT_BYTES);
  for (const name of ["stdout", "stderr"] as const) {
    held.group[name].setEncoding("utf8").on("data", (text: string) => {
      tails[name].add(text);
      output.add(text);
    });
  }
  const { exitCode, endedBy } = await held.go();
  if (!options.keepLeftovers) await held.group.end();
  options.signal?.throwIfAborted();
  const timedOut = endedBy === "timeout";
  return {
    exitCode: timedOut ? exitCode || 124 : exitCode,
    timedOut,
    stdout: stripVTControlCharacters(tails.stdout.text),
    stderr: stripVTControlCharacters(tails.stderr.text),
    output: stripVTControlCharacters(output.text),
  };
}

export interface CommandEnd {
  exitCode: number;
  /** Why Skein ended the command, if it did. */
  endedBy?: "timeout" | "signal";
}

export interface Finished {
  exitCode: number;
  output: string;
}

/** Marks a project's command that timed out as failed, even if it exited with 0 on the signal, as watchers may. */
export function overdue({ exitCode, output }: Finished, timeoutMs: number): Finished {
  const why = `Skein ended it after ${timeoutMs / 1000} s, which is the checkTimeoutMs setting.`;
  return { exitCode: exitCode || 1, output: `${output.trimEnd()}\n${why}` };
}
