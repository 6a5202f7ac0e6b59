/** One process of the engine, from its start to its exit or its death. */
import { fork } from "node:child_process";
import { once } from "node:events";
import type { JournalEvent } from "../../src/protocol/events.js";
import { foldTree } from "../../src/protocol/fold.js";
import { emptyTree } from "../../src/protocol/tree.js";
import type { News, Orders } from "./host.js";

/** It only turns a hang into a message. */
export const PATIENCE_MS = 60_000;

export class Died extends Error {}

export class Life {
  tree = emptyTree;
  refusedWrites = 0;
  stderr = "";
  isOver = false;
  readonly exit: Promise<{ code: number | null; signal: string | null }>;
  private readonly child;
  private readonly waiting = new Map<number, (news: News | Died) => void>();
  private nextId = 0;

  constructor(onEvent: (event: JournalEvent) => void) {
    this.child = fork(new URL("host.js", import.meta.url), {
      // A process lives too briefly for V8's optimising compilers to pay their way.
      execArgv: ["--no-opt", "--liftoff-only", "--single-threaded-gc", "--min-semi-space-size=16"],
      // Workers are started without the process's flags, but with these.
      env: { PATH: process.env.PATH, NODE_OPTIONS: `--import=${new URL("preload.js", import.meta.url)}` },
      stdio: ["ignore", "ignore", "pipe", "ipc"],
    });
    this.child.stderr!.on("data", (text) => (this.stderr += text));
    this.child.on("message", (news: News) => {
      this.refusedWrites = news.refused;
      this.tree = news.event ? foldTree(this.tree, news.event) : (news.tree ?? this.tree);
      if (news.event) onEvent(news.event);
      if (news.id !== undefined) this.waiting.get(news.id)?.(news);
    });
    const read = Promise.all([once(this.child.stderr!, "close"), once(this.child, "disconnect")]);
    this.exit = once(this.child, "exit").then(async ([code, signal]) => {
      await read;
      this.isOver = true;
      for (const settle of this.waiting.values()) settle(new Died());
      return { code, signal };
    });
  }

  /** Orders that have had no answer yet. */
  get pending() {
    return this.waiting.size;
  }

  order<Name extends keyof Orders>(name: Name, ...args: Parameters<Orders[Name]>) {
    return new Promise<Awaited<ReturnType<Orders[Name]>>>((resolve, reject) => {
      if (this.isOver) return reject(new Died());
      const id = this.nextId++;
      this.waiting.set(id, (news) => {
        this.waiting.delete(id);
        if (news instanceof Died) reject(news);
        else if (news.error === undefined) resolve(news.value as never);
        else reject(new Error(news.error));
      });
      this.child.send({ id, name, args }, () => undefined);
    });
  }

  kill() {
    this.child.kill("SIGKILL");
  }

  /** With its channel closed, only what the engine has left running keeps the process alive. */
  letGo() {
    if (this.child.connected) this.child.disconnect();
  }
}
