// Loaded with --import. Writes the main thread's event-loop delay to a file when the process exits.
import { writeFileSync } from "node:fs";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { isMainThread } from "node:worker_threads";

if (isMainThread) {
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  process.on("exit", () => {
    const figures = {
      p50: delays.percentile(50) / 1e6,
      p99: delays.percentile(99) / 1e6,
      max: delays.max / 1e6,
    };
    writeFileSync(process.env.DELAY_FILE, JSON.stringify(figures));
  });
}
