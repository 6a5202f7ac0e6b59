// A worker thread's entry: it runs subagents' loops, model streams and file tools.
import { parentPort, workerData, type MessagePort } from "node:worker_threads";
import { inBatches, serveLoops, type ToLoops } from "../drivers/local/index.js";
import { runLoop } from "../kernel/loop/loop.js";
import { relayedFetch } from "../platform/network/relay.js";
import { createLoopDependencies, type LoopSetup } from "./loop-setup.js";

// Node loads the classes of its fetch on first use. That is better done now than while the first agent waits.
new Headers();

const { fetchPort, ...setup } = workerData as LoopSetup & { fetchPort?: MessagePort };
if (fetchPort) setup.transport.relay = relayedFetch(fetchPort);
const loopDeps = createLoopDependencies(setup);
const receive = serveLoops(
  inBatches((batch) => parentPort?.postMessage(batch)),
  (launch, host, signal) => runLoop(launch, host, loopDeps, signal),
);

parentPort?.on("message", (batch: ToLoops[]) => batch.forEach(receive));
