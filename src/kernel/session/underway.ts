import { abortable, deferred, within } from "../../platform/async.js";

/** The work that it would be a loss to cut off: model requests, and calls that cannot be repeated. */
export class Underway {
  private count = 0;
  private isDraining = false;
  private readonly drained = deferred();

  /** Resolves to the function that marks the work's end. While the session drains, nothing begins. */
  async begin(signal: AbortSignal): Promise<() => void> {
    if (this.isDraining) await abortable(deferred().promise, signal);
    this.count++;
    let hasEnded = false;
    return () => {
      if (!hasEnded && --this.count === 0 && this.isDraining) this.drained.resolve();
      hasEnded = true;
    };
  }

  /** Brings every agent to a safe point, or gives up after `ms`. */
  async drain(ms: number): Promise<void> {
    this.isDraining = true;
    if (this.count > 0) await within(this.drained.promise, ms);
  }
}
