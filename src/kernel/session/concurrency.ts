import { abortable, deferred, Semaphore, within } from "../../platform/async.js";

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

export interface CallTurn {
  /** Resolves when the call may run: with `alone`, once every earlier call has ended. */
  wait(alone: boolean): Promise<unknown>;
  leave(): void;
}

/** One agent's calls run side by side, except that one which changes something runs alone, in its place. */
export class CallOrder {
  private allEnded: Promise<unknown> = Promise.resolve();
  private changesEnded: Promise<unknown> = Promise.resolve();

  /** The order is that of these calls, though it takes a while to learn what each touches. */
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

/** Writes to one file take turns, whichever agents make them, and never replace an unsaved buffer. */
export class WriteLocks {
  private readonly locks = new Map<string, Semaphore>();

  constructor(
    /** Resolves symlinks, and gives a path that does not exist back as it is. */
    private readonly realPath: (path: string) => Promise<string>,
    private readonly unsavedFiles: () => string[],
  ) {}

  /** Resolves to the release. */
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
    const unsaved = await Promise.all(this.unsavedFiles().map(this.realPath));
    if (!unsaved.includes(file)) return release;
    release();
    throw new Error(
      `${path} has unsaved changes in the editor, so it was left alone. Go on with other work, and tell the user to save it.`,
    );
  }
}

/** The work that it would be a loss to cut off: model requests, and calls that cannot be repeated. */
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

  /** Brings every agent to a safe point, or gives up after `ms`. */
  async drain(ms: number): Promise<void> {
    this.isDraining = true;
    if (this.count > 0) await within(this.drained.promise, ms);
  }
}
