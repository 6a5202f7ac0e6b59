
export { LocalDriver } from "./local-driver.js";
export { WorkerPool } from "./pool.js";
export { inBatches } from "./batches.js";
export { FarLoops, serveLoops, type ToHost, type ToLoops } from "./wire.js";