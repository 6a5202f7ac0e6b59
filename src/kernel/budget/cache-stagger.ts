import { deferred, within, type Deferred } from "../../platform/async.js";

const LONGEST_WAIT_MS = 5000;
/** Slightly less than the lifetime of a cache entry. */
const WARM_MS = 270_000;

/**
 * A cache entry can be read only after the response that writes it has started. So among sibling agents that share a
 * prefix, one sends its request first and the others wait for its response.
 */
export class Stagger {
  private readonly prefixes = new Map<string, { leader: string; started: Deferred; warmAt?: number }>();

  /** Resolves when the agent may send its first request. `onWait` is called if that is not at once. */
  async follow(prefix: string, agentId: string, signal: AbortSignal, onWait: () => void): Promise<void> {
    const known = this.prefixes.get(prefix);
    if (known?.warmAt !== undefined && Date.now() - known.warmAt < WARM_MS) return;
    if (!known || known.warmAt !== undefined) {
      this.prefixes.set(prefix, { leader: agentId, started: deferred() });
    } else if (known.leader !== agentId) {
      onWait();
      await within(known.started.promise, LONGEST_WAIT_MS, signal);
    }
  }

  noteResponse(prefix: string): void {
    const known = this.prefixes.get(prefix);
    if (!known) return;
    known.warmAt = Date.now();
    known.started.resolve();
  }

  /** Releases the waiting siblings if their leader ends before it gets a response. */
  leave(prefix: string, agentId: string): void {
    const known = this.prefixes.get(prefix);
    if (known?.leader !== agentId || known.warmAt !== undefined) return;
    this.prefixes.delete(prefix);
    known.started.resolve();
  }
}
