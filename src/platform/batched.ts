import { Semaphore, sleep } from "./async.js";

/**
 * Lets calls with one key share a run of `work`. A call only joins a run that has not begun, so its result
 * is never older than the call.
 */
export function batched<T>(work: (key: string) => Promise<T>): (key: string) => Promise<T> {
  const lanes = new Map<string, { turn: Semaphore; next?: Promise<T> }>();
  return (key) => {
    const lane = lanes.get(key) ?? { turn: new Semaphore(1) };
    lanes.set(key, lane);
    return (lane.next ??= lane.turn.run(async () => {
      await sleep(0);
      lane.next = undefined;
      return work(key);
    }));
  };
}
