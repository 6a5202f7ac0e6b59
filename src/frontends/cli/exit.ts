import { UsageError } from "../../platform/errors.js";
import type { SessionStatus } from "../../protocol/events.js";

export const EXIT = {
  completed: 0,
  failed: 1,
  usage: 2,
  paused: 3,
  interrupted: 130,
} as const satisfies Record<SessionStatus | "usage", number>;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

const WRONG_CALLS = new Set(["UsageError", "MissingKey", "SessionInUse"]);

export function exitCodeOf(error: unknown): ExitCode {
  const isWrongCall = error instanceof UsageError || (error instanceof Error && WRONG_CALLS.has(error.name));
  return isWrongCall ? EXIT.usage : EXIT.failed;
}

/** A launcher such as npx passes on the signal that the terminal has already sent. */
const ECHO_MS = 500;

export interface Interrupts {
  /** Aborts at the first Ctrl-C, SIGTERM or SIGHUP. */
  signal: AbortSignal;
  /** For a Ctrl-C that arrives as a key. A second one ends the process at once. */
  ctrlC: () => void;
  /** Asks to stop, however often it is called. */
  stop: () => void;
}

export function catchInterrupts(): Interrupts {
  const controller = new AbortController();
  let firstAt = Infinity;
  const stop = (): void => {
    firstAt = Math.min(firstAt, Date.now());
    controller.abort();
  };
  const ctrlC = (): void => (Date.now() - firstAt > ECHO_MS ? process.exit(EXIT.interrupted) : stop());
  process.on("SIGINT", ctrlC).on("SIGTERM", stop).on("SIGHUP", stop);
  return { signal: controller.signal, ctrlC, stop };
}
