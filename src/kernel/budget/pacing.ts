import { afterAwake } from "../../platform/async.js";

const LONGEST_DELAY_MS = 30_000;
/** With this many starts in hand, the trouble is over. */
const RECOVERED = 32;

/** Doubles with each failure, with jitter, so that agents which failed together do not return together. */
export function backoffMs(failures: number, baseMs: number): number {
  return Math.min(LONGEST_DELAY_MS, baseMs * 2 ** (failures - 1)) * (0.75 + Math.random() / 2);
}

/**
 * Backs all agents off together. When a hold is over one request goes first, and each response lets two more
 * go, so that a service which is still busy sees a trickle and no storm.
 */
export class Pacing {
  /** Why nothing may start. */
  reason = "";
  private starts = Infinity;
  private heldUntil = 0;
  private failures = 0;
  private isClosed = false;
  private cancelTimer: (() => void) | undefined;

  constructor(
    private readonly baseMs: () => number,
    private readonly onOpen: () => void,
  ) {}

  get isOpen(): boolean {
    return this.starts >= 1;
  }

  noteStart(): void {
    this.starts--;
  }

  noteResponse(): void {
    if (this.heldUntil > 0) return;
    this.failures = 0;
    this.allow(2);
  }

  /** Without `ms`, the wait grows with each refusal that follows a hold. */
  hold(reason: string, ms?: number): void {
    // Requests that were sent together are refused together: that is one failure.
    if (this.heldUntil === 0) this.failures++;
    else if (ms === undefined) return;
    const wait = ms ?? backoffMs(this.failures, this.baseMs());
    const until = performance.now() + wait;
    if (until <= this.heldUntil) return;
    this.reason = reason;
    this.starts = 0;
    this.heldUntil = until;
    this.after(wait, () => {
      this.heldUntil = 0;
      this.allow(1);
    });
  }

  /** A refusal that comes later starts no timer, which would keep the process alive. */
  close(): void {
    this.isClosed = true;
    this.cancelTimer?.();
  }

  private allow(starts: number): void {
    if (this.starts === Infinity) return;
    this.starts = this.starts + starts >= RECOVERED ? Infinity : this.starts + starts;
    // A request that went first and never answers must not hold up the rest.
    if (this.starts === Infinity) this.cancelTimer?.();
    else this.after(this.baseMs() * 4, () => this.allow(1));
    this.onOpen();
  }

  private after(ms: number, action: () => void): void {
    this.cancelTimer?.();
    if (!this.isClosed) this.cancelTimer = afterAwake(ms, action);
  }
}
