// The limits on what runs at the same time: agents, one agent's calls, writes to a file, and work during shutdown.
import { abortable, deferred, Semaphore, within } from "../../platform/async.js";

/** One of the `maxConcurrent` slots, as held by one agent. The agent gives it back while it waits for others. */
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
    // An agent that has already run goes before new ones, so that work finishes before more starts.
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

export interface CallTurn {
  /** Resolves when the call may run: with `alone`, once every earlier call has ended. */
  wait(alone: boolean): Promise<unknown>;
  leave(): void;
}

/** Orders one agent's tool calls. They run in parallel, except that a call which changes something runs alone. */
export class CallOrder {
  private allEnded: Promise<unknown> = Promise.resolve();
  private changesEnded: Promise<unknown> = Promise.resolve();

  /** Takes a place in the order at once, before it is known whether the call changes anything. */
  enter(): CallTurn {
    const { allEnded, changesEnded } = this;
    const isAlone = deferred<boolean>();
    const ended = deferred();
    const all = Promise.all([allEnded, ended.promise]).then(() => undefined);
    this.allEnded = all;
    this.changesEnded = isAlone.promise.then((alone) => (alone ? all : changesEnded));
    return {
      wait: (alone) => {
        isAlone.resolve(alone);
        return alone ? allEnded : changesEnded;
      },
      leave: () => {
        isAlone.resolve(false);
        ended.resolve();
      },
    };
  }
}

/** Serialises writes to a file across all agents, and refuses to write a file with unsaved changes in the editor. */
export class WriteLocks {
  private readonly locks = new Map<string, Semaphore>();

  constructor(
    /** Resolves symlinks. A path that does not exist is returned unchanged. */
    private readonly realPath: (path: string) => Promise<string>,
    private readonly unsavedFiles: () => string[],
  ) {}

  /** Resolves to the function that releases the lock. */
  async take(path: string, signal: AbortSignal, onWait: () => void): Promise<() => void> {
    const file = await this.realPath(path);
    const lock = this.locks.get(file) ?? new Semaphore(1);
    this.locks.set(file, lock);
    if (lock.isFull) onWait();
    const unlock = await lock.acquire(signal);
    const release = (): void => {
      unlock();
      if (lock.isUnused) this.locks.delete(file);
    };
    await this.checkSaved(path).catch((error: unknown) => {
      release();
      throw error;
    });
    return release;
  }

  /** Throws if the file has unsaved changes in the editor. */
  async checkSaved(path: string): Promise<void> {
    const [file, ...unsaved] = await Promise.all([path, ...this.unsavedFiles()].map(this.realPath));
    if (!unsaved.some((other) => other === file)) return;
    throw new Error(
      `${path} has unsaved changes in the editor, so it was left alone. Go on with other work, and tell the user to save it.`,
    );
  }
}

/** Counts the work that a shutdown should wait for: model requests, and calls that cannot be repeated. */
export class InFlightWork {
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

  /** Lets no new work begin, and waits up to `ms` for the current work to end. */
  async drain(ms: number): Promise<void> {
    this.isDraining = true;
    if (this.count > 0) await within(this.drained.promise, ms);
  }
}
