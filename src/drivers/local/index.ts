import { availableParallelism } from "node:os";
import { threadId } from "node:worker_threads";
import type { LoopRunner } from "../../kernel/loop/host-link.js";
import { runLoop, type LoopDependencies } from "../../kernel/loop/loop.js";
import { firstOf, type Feature } from "../../kernel/session/feature.js";
import { asset } from "../../platform/assets.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { AgentNode } from "../../protocol/tree.js";
import { LocalDriver, type LocalDriverDeps } from "./local-driver.js";
import { WorkerPool } from "./worker-pool.js";

export { inBatches, LoopChannel, serveLoops, type ToHost, type ToLoops } from "./loop-channel.js";

/** Runs the coordinator's loop on the host thread, and other agents' loops in worker threads. */
export function localFeature(
  deps: LocalDriverDeps,
  loopDeps: LoopDependencies,
  workerData: object,
  fetch?: typeof globalThis.fetch,
): Feature {
  const { features, settings } = deps;
  const workers = new WorkerPool({
    script: asset("worker.js"),
    workerData,
    fetch,
    size: settings().workers ?? Math.min(4, Math.ceil(availableParallelism() / 2)),
    heapMb: settings().workerHeapMb,
  });
  const host: LoopRunner = {
    run(launch, link, { signal, onPlaced }) {
      workers.warm();
      onPlaced(threadId);
      return runLoop(launch, link, loopDeps, signal);
    },
  };
  const runnerFor = (agent: AgentNode): LoopRunner =>
    firstOf(features.routing, (routing) => routing.runnerFor?.(agent)) ??
    (agent.agentId === COORDINATOR ? host : workers);
  // A job's agents come at once, and no coordinator's loop may have run to start a thread for them.
  deps.journal.subscribe((event) => event.type === "agent.started" && event.path === "job" && workers.warm());
  const driver = new LocalDriver(deps, runnerFor);
  return { routing: { driverFor: () => driver }, close: () => workers.close() };
}
