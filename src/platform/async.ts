/** Ways to wait that an `AbortSignal` can end. */

import { setMaxListeners } from "node:events";

/** A controller whose signal may have any number of listeners, without Node warning of a leak. */
export function sharedController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

export interface Deferred<T = void> {
  promise: Promise<T>;
  resolve: (value: T) => void;
  reject: (reason: unknown) => void;
}

export function deferred<T = void>(): Deferred<T> {
  const parts = {} as Deferred<T>;
  parts.promise = new Promise<T>((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return parts;
}

/** Settles as `promise` does, or rejects with the signal's reason. */
export function abortable<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise<T>((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    if (signal.aborted) abort();
    else signal.addEventListener("abort", abort, { once: true });
    void promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

const TICK_MS = 2000;

/**
 * A timer that ignores the time that the machine is suspended. It counts short ticks, so a suspension costs one tick at
 * most. A tick that starts or ends while `isPaused` is not counted. Returns a function that cancels the timer.
 */
export function afterAwake(ms: number, action: () => void, isPaused?: () => boolean): () => void {
  let timer: NodeJS.Timeout;
  const tick = (left: number): void => {
    const wasPaused = isPaused?.();
    const next = (): void => {
      if (wasPaused || isPaused?.()) tick(left);
      else if (left > TICK_MS) tick(left - TICK_MS);
      else action();
    };
    timer = setTimeout(next, Math.min(left, TICK_MS));
  };
  tick(ms);
  return () => clearTimeout(timer);
}

/** A signal that aborts after `ms`, not counting the time that the machine sleeps. `extend` restarts the timer. */
export function timeLimit(
  ms: number,
  why = "",
): { signal: AbortSignal; extend: () => void; cancel: () => void } {
  const late = new AbortController();
  let stop = (): void => undefined;
  const extend = (): void => {
    stop();
    stop = afterAwake(ms, () => late.abort(new Error(why)));
  };
  extend();
  return { signal: late.signal, extend, cancel: () => stop() };
}

/** Whether `promise` settled within `ms`, not counting the time that the machine sleeps. */
export async function within(promise: Promise<unknown>, ms: number, signal?: AbortSignal): Promise<boolean> {
  const late = deferred<boolean>();
  const cancel = afterAwake(ms, () => late.resolve(false));
  const race = Promise.race([
    promise.then(
      () => true,
      () => true,
    ),
    late.promise,
  ]);
  return (signal ? abortable(race, signal) : race).finally(cancel);
}

export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await within(new Promise(() => undefined), ms, signal);
}

/** Admits a limited number of holders at once, in order of arrival. With a limit of one it is a lock. */
export class Semaphore {
  private held = 0;
  private readonly queue: (() => void)[] = [];

  constructor(private readonly limit: number) {}

  get isFull(): boolean {
    return this.held >= this.limit;
  }

  get isUnused(): boolean {
    return this.held === 0;
  }

  /** Resolves to a function that frees the slot and is safe to call twice. `first` goes to the front of the queue. */
  async acquire(signal?: AbortSignal, first = false): Promise<() => void> {
    signal?.throwIfAborted();
    if (this.isFull) await this.wait(signal, first);
    else this.held++;
    let released = false;
    return () => {
      if (released) return;
      released = true;
      const next = this.queue.shift();
      if (next) next();
      else this.held--;
    };
  }

  async run<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const release = await this.acquire(signal);
    try {
      return await work();
    } finally {
      release();
    }
  }

  private wait(signal: AbortSignal | undefined, first: boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      const admit = (): void => {
        signal?.removeEventListener("abort", leave);
        resolve();
      };
      const leave = (): void => {
        this.queue.splice(this.queue.indexOf(admit), 1);
        reject(signal?.reason as Error);
      };
      signal?.addEventListener("abort", leave, { once: true });
      this.queue[first ? "unshift" : "push"](admit);
    });
  }
}
