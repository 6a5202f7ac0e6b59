import { afterAwake } from "../../platform/async.js";

const LONGEST_DELAY_MS = 30_000;
/** Once this many requests may start, the service has recovered and the limit is lifted. */
const RECOVERED = 32;

/** The delay doubles with each failure. Jitter keeps agents that failed together from retrying together. */
export function backoffMs(failures: number, baseMs: number): number {
  return Math.min(LONGEST_DELAY_MS, baseMs * 2 ** (failures - 1)) * (0.75 + Math.random() / 2);
}

/**
 * Makes all agents back off together. After a hold one request goes first, and each response allows two more, so that
 * a service which is still busy is not flooded.
 */
export class Pacing {
  /** Why requests are being held. */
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

  /** Holds all requests. Without `ms`, the wait grows each time that a request is refused after a hold. */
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

  /** After this, a refused request starts no timer, since a timer would keep the process alive. */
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

/** A scheduler's use of a `Pacing` that others may use too. */
export interface PacingShare {
  pacing: Pacing;
  leave: () => void;
}

/** Gives all the schedulers that use one endpoint the same `Pacing`, so that their sessions back off together. */
export class RateLimits {
  private readonly endpoints = new Map<string, { pacing: Pacing; listeners: Set<() => void> }>();

  /** `onOpen` is called when requests may start again. */
  join(endpoint: string, baseMs: () => number, onOpen: () => void): PacingShare {
    const known = this.endpoints.get(endpoint);
    const listeners = known?.listeners ?? new Set();
    const pacing = known?.pacing ?? new Pacing(baseMs, () => takeTurns(listeners));
    this.endpoints.set(endpoint, { pacing, listeners: listeners.add(onOpen) });
    const leave = (): void => {
      if (!listeners.delete(onOpen) || listeners.size > 0) return;
      pacing.close();
      this.endpoints.delete(endpoint);
    };
    return { pacing, leave };
  }
}

/** Whoever goes first takes the few requests that may start, so the first place rotates. */
function takeTurns(listeners: Set<() => void>): void {
  const order = [...listeners];
  const [first] = order;
  if (first && listeners.delete(first)) listeners.add(first);
  for (const listener of order) listener();
}
