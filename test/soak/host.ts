/** The engine's process: a front end with no screen, which takes its orders from the soak. */
import { readdirSync, readlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Worker } from "node:worker_threads";
import type * as Engine from "../../src/app/index.js";
import type { CloseReason } from "../../src/protocol/session.js";
import { disk, FUSE, REFUSED, TO_REFUSE } from "./disk.js";

const engine: typeof Engine = await import(new URL("../dist/engine.js", import.meta.url).href);

const workers = new Set<Worker>();
process.on("worker", (worker) => workers.add(worker.once("exit", () => workers.delete(worker))));
let session: Engine.Session;

/** Timers, sockets and children that would keep the process alive, but for its own pipes. */
function keepers() {
  const all = process.getActiveResourcesInfo();
  for (const own of atStart) if (all.includes(own)) all.splice(all.indexOf(own), 1);
  return all;
}

function openFiles() {
  return readdirSync("/proc/self/fd").flatMap((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      return [];
    }
  });
}

const orders = {
  async open(id: string | null, options: Engine.SessionOptions) {
    session = await (id ? engine.resumeSession(id, options) : engine.startSession(options));
    tell({ tree: session.tree });
    session.subscribe((event) => "time" in event && tell({ event }));
  },
  list(options: Partial<Engine.SessionOptions>) {
    disk.fill(0);
    return engine.listSessions(options);
  },
  prune: engine.pruneSessions,
  send: (command: Engine.Command) => session.send(command),
  async close(reason: CloseReason, patienceMs: number) {
    await session.close(reason);
    for (const counter of [FUSE, TO_REFUSE]) Atomics.store(disk, counter, 0);
    const held = { threads: workers.size, files: openFiles() };
    for (const end = Date.now() + patienceMs; keepers().length > 0 && Date.now() < end;) await sleep(20);
    return { ...held, keepers: keepers() };
  },
  async killWorker(which: number) {
    const worker = [...workers][which % workers.size];
    await worker?.terminate();
    return worker !== undefined;
  },
  lightFuse: (writes: number) => void Atomics.store(disk, FUSE, writes),
  refuseWrites: (writes: number) => void Atomics.store(disk, TO_REFUSE, writes),
};

export type Orders = typeof orders;
export type News = { refused: number } & Partial<{
  tree: Engine.Tree;
  event: Engine.JournalEvent;
  id: number;
  value: unknown;
  error: string;
}>;

function tell(news: Omit<News, "refused">) {
  if (process.connected) process.send!({ ...news, refused: Atomics.load(disk, REFUSED) });
}

process.on("disconnect", () => process.exit());
process.on("message", async ({ id, name, args }: { id: number; name: keyof Orders; args: unknown[] }) => {
  try {
    tell({ id, value: await (orders[name] as (...args: unknown[]) => unknown)(...args) });
  } catch (error) {
    tell({ id, error: error instanceof Error ? error.message : String(error) });
  }
});
// A worker's output would open the second pipe later on.
process.stderr.write("");
const atStart = process.getActiveResourcesInfo().filter((kind) => kind === "PipeWrap");
