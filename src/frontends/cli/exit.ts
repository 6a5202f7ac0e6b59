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
