import type { SessionStatus } from "../../../protocol/events.js";

export const EXIT = {
  completed: 0,
  failed: 1,
  usage: 2,
  paused: 3,
  interrupted: 130,
} as const satisfies Record<SessionStatus | "usage", number>;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** A second SIGINT within this time is ignored, because launchers such as npx forward the terminal's Ctrl-C. */
const ECHO_MS = 500;

export interface Interrupts {
  /** Aborts at the first Ctrl-C, SIGTERM or SIGHUP. */
  signal: AbortSignal;
  /** Handles a Ctrl-C that arrives as a key. A second one ends the process at once. */
  ctrlC: () => void;
  /** Aborts the signal. Unlike `ctrlC`, a second call does not end the process. */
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
