import { Semaphore, sleep } from "./async.js";

interface Lane<T> {
  turn: Semaphore;
  next?: Promise<T>;
  running?: { startedAt: number; result: Promise<T> };
}

/**
 * Lets calls with one key share a run of `work`. A call only joins a run that begins after it, so its result is
 * never out of date. With `since`, from `performance.now()`, it also joins a run that began after that time.
 */
export function batched<T>(work: (key: string) => Promise<T>): (key: string, since?: number) => Promise<T> {
  const lanes = new Map<string, Lane<T>>();
  return (key, since = Infinity) => {
    const lane = lanes.get(key) ?? { turn: new Semaphore(1) };
    lanes.set(key, lane);
    if (lane.running && lane.running.startedAt > since) return lane.running.result;
    return (lane.next ??= lane.turn.run(async () => {
      await sleep(0);
      lane.next = undefined;
      lane.running = { startedAt: performance.now(), result: work(key) };
      return lane.running.result.finally(() => (lane.running = undefined));
    }));
  };
}
