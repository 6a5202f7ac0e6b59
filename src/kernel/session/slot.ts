import type { Semaphore } from "../../platform/async.js";

/** An agent's claim on one of the places that `maxConcurrent` allows. It has none while it waits for others. */
export class Slot {
  private claim: Promise<() => void> | undefined;
  private hasRun = false;

  /** Without `slots`, as for the coordinator, there is no limit. */
  constructor(
    private readonly slots: Semaphore | undefined,
    private readonly signal: AbortSignal,
    private readonly onQueued: () => void,
  ) {}

  async take(): Promise<void> {
    if (!this.slots) return;
    if (!this.claim && this.slots.isFull) this.onQueued();
    // One that has begun goes before those that have not, so that work finishes before more starts.
    this.claim ??= this.slots.acquire(this.signal, this.hasRun);
    this.hasRun = true;
    await this.claim;
  }

  give(): void {
    this.claim?.then(
      (release) => release(),
      () => undefined,
    );
    this.claim = undefined;
  }
}
