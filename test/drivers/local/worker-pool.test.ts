import assert from "node:assert/strict";
import { once } from "node:events";
import { join } from "node:path";
import { WorkerPool } from "../../../src/drivers/local/worker-pool.js";
import type { HostLink, Launch } from "../../../src/kernel/loop/host-link.js";
import { folder } from "../../support/scratch.js";

describe("the worker pool", () => {
  it("loses only the thread that passes its heap limit, and names the setting", async () => {
    const script = join(folder({ "greedy.mjs": "for (let list; ; ) list = { list };" }), "greedy.mjs");
    const pool = new WorkerPool({ script, workerData: {}, size: 1, heapMb: 16 });
    const options = { signal: new AbortController().signal, alone: false, onPlaced: () => undefined };
    await assert.rejects(pool.run({} as Launch, {} as HostLink, options), /more than 16 MB .*"workerHeapMb"/);
    await pool.close();
  });

  it("closes only when a thread that was already ending has gone", async () => {
    const script = join(folder({ "idle.mjs": "setInterval(() => {}, 1000);" }), "idle.mjs");
    const pool = new WorkerPool({ script, workerData: {}, size: 1, heapMb: 16 });
    const started = once(process, "worker");
    const onPlaced = () => assert.fail("Not placed.");
    const options = { signal: new AbortController().signal, alone: true, onPlaced };
    const run = assert.rejects(pool.run({} as Launch, {} as HostLink, options), /Not placed/);
    await pool.close();
    const [worker] = await started;
    assert.equal(worker.threadId, -1);
    await run;
  });
});
