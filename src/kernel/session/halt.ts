/** Why a run's signal was aborted. */
export class Halt extends Error {
  /**
   * - `stop` ends the agent. With `quiet`, an ancestor is ending too, and need not be woken to hear of it.
   * - `fail` ends it too, because of a fault outside its loop.
   * - `interrupt` ends only its current step.
   * - `suspend` leaves it as it is, for another process or thread to go on with.
   */
  constructor(
    readonly kind: "stop" | "fail" | "interrupt" | "suspend",
    message: string,
    readonly quiet = false,
  ) {
    super(message);
  }
}

export function haltOf(signal: AbortSignal): Halt | undefined {
  return signal.reason instanceof Halt ? signal.reason : undefined;
}
