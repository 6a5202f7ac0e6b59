/** The engine's processes. As in an editor, one serves session after session until it is killed. */
import { fork } from "node:child_process";
import { once } from "node:events";
import type { JournalEvent } from "../../src/protocol/events.js";
import { foldTree } from "../../src/protocol/fold.js";
import { emptyTree, type Tree } from "../../src/protocol/tree.js";
import type { News, Orders } from "./host.js";
import { apiKey } from "./secrets.js";

/** It only turns a hang into a message. */
export const PATIENCE_MS = 60_000;

export class Died extends Error {}

class Host {
  life?: Life;
  readonly child = fork(new URL("host.js", import.meta.url), {
    // Threads live too briefly for optimised WebAssembly to pay its way.
    execArgv: ["--liftoff-only"],
    env: {
      PATH: process.env.PATH,
      ANTHROPIC_API_KEY: apiKey(0),
      // Workers are started without the process's flags, but with these.
      NODE_OPTIONS: `--import=${new URL("preload.js", import.meta.url)}`,
    },
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  readonly gone;

  constructor() {
    const { child } = this;
    child.stderr!.on("data", (text) => this.life && (this.life.stderr += text));
    child.on("message", (news: News) => this.life?.hear(news));
    const ends = [once(child, "exit"), once(child.stderr!, "close"), once(child, "disconnect")] as const;
    this.gone = Promise.all(ends).then(([[code, signal]]) => this.life?.end(signal ?? `exit code ${code}`));
  }
}

/** The engine that `--dist` names may be older than the soak, which folds events with today's code. */
function withNewerFields(tree: Tree): Tree {
  return { ...emptyTree, ...tree, landing: { ...emptyTree.landing, ...tree.landing } };
}

const idle: Host[] = [];

export async function retireHosts() {
  await Promise.all(idle.splice(0).map(({ child, gone }) => (child.kill("SIGKILL"), gone)));
}

/** A session's time in one process, until it is closed or the process dies. */
export class Life {
  tree = emptyTree;
  refusedWrites = 0;
  stderr = "";
  isOver = false;
  /** The signal or exit code that its process died with. */
  death?: string;
  private readonly host = idle.pop() ?? new Host();
  private readonly waiting = new Map<number, (news: News | Died) => void>();
  private nextId = 0;

  constructor(private readonly onEvent: (event: JournalEvent) => void) {
    this.host.life = this;
  }

  get pid() {
    return this.host.child.pid!;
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
      this.host.child.send({ id, name, args }, () => undefined);
    });
  }

  kill() {
    if (!this.isOver) this.host.child.kill("SIGKILL");
  }

  /** Passes the process on to the next session, unless it has been killed. */
  async leave() {
    if (this.host.child.killed) await this.host.gone;
    if (this.isOver) return;
    this.end();
    this.host.life = undefined;
    idle.push(this.host);
  }

  hear(news: News) {
    this.refusedWrites = news.refused;
    if (news.tree) this.tree = withNewerFields(news.tree);
    if (news.event) {
      this.tree = foldTree(this.tree, news.event);
      this.onEvent(news.event);
    }
    if (news.id !== undefined) this.waiting.get(news.id)?.(news);
  }

  end(death?: string) {
    [this.isOver, this.death] = [true, death];
    for (const settle of this.waiting.values()) settle(new Died());
  }
}
