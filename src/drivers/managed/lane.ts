import { Semaphore, sleep } from "../../platform/async.js";

/** How far the pace may fall below the setting, after refusals. */
const SLOWEST = 1 / 16;

/** Spaces the calls that one of the service's rate limits counts. A second's worth may go at once. */
export class Lane {
  private readonly turn = new Semaphore(1);
  private tokens = Infinity;
  private countedAt = performance.now();
  private heldUntil = 0;
  /** Others in the organisation draw on the same limit, so a refusal slows the lane, and answers speed it up again. */
  private pace = 1;

  constructor(private readonly perMinute: () => number) {}

  async pass(signal: AbortSignal, first: boolean): Promise<void> {
    const release = await this.turn.acquire(signal, first);
    try {
      for (let ms; (ms = this.waitMs()) > 0;) await sleep(ms, signal);
      this.tokens--;
    } finally {
      release();
    }
  }

  /** Calls that were sent together are refused together: that is one refusal. */
  hold(ms: number): void {
    const now = performance.now();
    if (now >= this.heldUntil) this.pace = Math.max(SLOWEST, this.pace / 2);
    this.heldUntil = Math.max(this.heldUntil, now + ms);
  }

  noteAnswer(): void {
    this.pace = Math.min(1, this.pace * 1.02);
  }

  private waitMs(): number {
    const now = performance.now();
    const perMs = (this.perMinute() * this.pace) / 60_000;
    this.tokens = Math.min(Math.max(1, perMs * 1000), this.tokens + (now - this.countedAt) * perMs);
    this.countedAt = now;
    return Math.ceil(Math.max(this.heldUntil - now, (1 - this.tokens) / perMs));
  }
}
