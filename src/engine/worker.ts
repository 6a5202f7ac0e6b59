// A worker thread's entry: it runs subagents' loops, model streams and file tools.
import { parentPort, workerData } from "node:worker_threads";
import { runLoop } from "../core/agent/loop.js";
import { serveLoops } from "../node/workers/wire.js";
import { loopWorld, type WorldData } from "./world.js";

const world = loopWorld(workerData as WorldData);

parentPort?.on(
  "message",
  serveLoops(
    (message) => parentPort?.postMessage(message),
    (launch, host, signal) => runLoop(launch, host, world, signal),
  ),
);
