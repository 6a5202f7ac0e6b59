import { MessageChannel, Worker } from "node:worker_threads";
import {
  RunnerLost,
  type HostLink,
  type Launch,
  type LoopRunner,
  type Outcome,
  type RunOptions,
} from "../../kernel/loop/host-link.js";
import { afterAwake } from "../../platform/async.js";
import { codeOf, messageOf } from "../../platform/errors.js";
import { serveFetch } from "../../platform/network/relay.js";
import { inBatches, LoopChannel, type ToHost } from "./loop-channel.js";

const IDLE_MS = 60_000;
/** A loop that has not halted this long after an abort is stuck, and only ending its thread will stop it. */
const HALT_MS = 10_000;
/** Agents mostly wait on the network, so a new thread starts only when every thread has this many. */
const AGENTS_PER_THREAD = 4;

/** Nearly all that a loop allocates is soon garbage, so V8's larger default would only hold more of it. */
const YOUNG_HEAP_MB = 12;

export interface PoolOptions {
  script: string;
  workerData: object;
  /** If it is given, each thread gets a `fetchPort` in its data, through which it sends requests with this. */
  fetch?: typeof fetch;
  size: number;
  heapMb: number;
}

interface Thread {
  worker: Worker;
  loops: LoopChannel;
  /** The thread runs a single agent, and exits when that run ends. */
  alone: boolean;
  /** The thread is being terminated. It takes no more agents, but `close` must still wait for it. */
  isEnding?: boolean;
  idleTimer?: NodeJS.Timeout;
}

/** A few warm threads, each running several agents' loops. */
export class WorkerPool implements LoopRunner {
  private readonly threads = new Set<Thread>();

  constructor(private readonly options: PoolOptions) {}

  /** Starts the first thread, so that it loads while the coordinator's first request is under way. */
  warm(): void {
    if (this.shared().length === 0) this.markIdle(this.start(false));
  }

  async run(launch: Launch, link: HostLink, { signal, alone, onPlaced }: RunOptions): Promise<Outcome> {
    const thread = alone ? this.start(true) : this.leastBusy();
    clearTimeout(thread.idleTimer);
    thread.worker.ref();
    let cancelWatch: (() => void) | undefined;
    const watch = (): void => void (cancelWatch = afterAwake(HALT_MS, () => void this.end(thread)));
    signal.addEventListener("abort", watch, { once: true });
    try {
      onPlaced(thread.worker.threadId);
      return await thread.loops.run(launch, link, signal);
    } finally {
      signal.removeEventListener("abort", watch);
      cancelWatch?.();
      if (alone) void this.end(thread);
      else if (thread.loops.count === 0) this.markIdle(thread);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.threads].map((thread) => this.end(thread)));
  }

  private shared(): Thread[] {
    return [...this.threads].filter(({ alone, isEnding }) => !alone && !isEnding);
  }

  private leastBusy(): Thread {
    const shared = this.shared().sort((a, b) => a.loops.count - b.loops.count);
    const [best] = shared;
    return best && (best.loops.count < AGENTS_PER_THREAD || shared.length >= this.options.size)
      ? best
      : this.start(false);
  }

  private start(alone: boolean): Thread {
    const { script, workerData, heapMb, fetch } = this.options;
    const relay = fetch && new MessageChannel();
    if (relay) serveFetch(relay.port1, fetch);
    // The host's own flags, such as an inspector's port or a loader, are not for workers.
    const worker = new Worker(script, {
      workerData: { ...workerData, fetchPort: relay?.port2 },
      transferList: relay && [relay.port2],
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: heapMb, maxYoungGenerationSizeMb: YOUNG_HEAP_MB },
    });
    const thread: Thread = {
      worker,
      alone,
      loops: new LoopChannel(inBatches((batch) => worker.postMessage(batch))),
    };
    let cause = "";
    worker.on("message", (batch: ToHost[]) => batch.forEach((message) => thread.loops.receive(message)));
    worker.on("error", (error) => {
      const isHeap = codeOf(error) === "ERR_WORKER_OUT_OF_MEMORY";
      cause = isHeap ? `it used more than ${heapMb} MB (the "workerHeapMb" setting)` : messageOf(error);
    });
    worker.on("exit", (code) => {
      this.threads.delete(thread);
      thread.loops.lose(new RunnerLost(`Its worker thread died: ${cause || `exit code ${code}`}.`));
    });
    this.threads.add(thread);
    return thread;
  }

  private markIdle(thread: Thread): void {
    clearTimeout(thread.idleTimer);
    thread.worker.unref();
    thread.idleTimer = setTimeout(() => void this.end(thread), IDLE_MS).unref();
  }

  private async end(thread: Thread): Promise<void> {
    clearTimeout(thread.idleTimer);
    thread.isEnding = true;
    await thread.worker.terminate();
  }
}
