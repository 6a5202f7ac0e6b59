import type { HostLink, Launch, LoopEvent, Outcome } from "../../kernel/loop/host-link.js";
import { messageOf } from "../../platform/errors.js";
import { deferred, sharedController, type Deferred } from "../../platform/async.js";

type Method = Exclude<keyof HostLink, "tell">;

/** The loop's protocol as JSON messages, for any channel that keeps their order. `run` names one run of a loop. */
export type ToLoops =
  | { type: "run"; run: number; launch: Launch }
  | { type: "halt"; run: number }
  | { type: "reply"; id: number; value?: unknown; error?: string };

export type ToHost =
  | { type: "ask"; run: number; id: number; method: Method; params: unknown }
  | { type: "tell"; run: number; news: LoopEvent }
  | { type: "outcome"; run: number; outcome: Outcome };

export type RunLoop = (launch: Launch, host: HostLink, signal: AbortSignal) => Promise<Outcome>;

/** The worker's end of the channel: runs the loops that the host sends. Returns the function to give each message to. */
export function serveLoops(post: (message: ToHost) => void, runLoop: RunLoop): (message: ToLoops) => void {
  const runs = new Map<number, AbortController>();
  const asked = new Map<number, Deferred<never>>();
  let nextId = 0;

  const linkFor = (run: number): HostLink => {
    const ask =
      (method: Method) =>
      (params?: unknown): Promise<never> => {
        const reply = deferred<never>();
        asked.set(++nextId, reply);
        post({ type: "ask", run, id: nextId, method, params });
        return reply.promise;
      };
    return {
      opening: ask("opening"),
      inbox: ask("inbox"),
      admit: ask("admit"),
      relay: ask("relay"),
      settle: ask("settle"),
      call: ask("call"),
      finish: ask("finish"),
      beforeCompact: ask("beforeCompact"),
      reminders: ask("reminders"),
      stall: ask("stall"),
      tell: (news) => post({ type: "tell", run, news }),
    };
  };

  return (message) => {
    if (message.type === "halt") return runs.get(message.run)?.abort();
    if (message.type === "reply") {
      const reply = asked.get(message.id);
      asked.delete(message.id);
      return message.error === undefined
        ? reply?.resolve(message.value as never)
        : reply?.reject(new Error(message.error));
    }
    const { run, launch } = message;
    const controller = sharedController();
    runs.set(run, controller);
    void runLoop(launch, linkFor(run), controller.signal)
      .catch((error: unknown): Outcome => ({ status: "failed", reason: messageOf(error), text: "" }))
      .then((outcome) => {
        runs.delete(run);
        post({ type: "outcome", run, outcome });
      });
  };
}

/** The host's end of a channel to loops that run elsewhere. */
export class LoopChannel {
  private readonly runs = new Map<number, { link: HostLink; outcome: Deferred<Outcome> }>();
  private nextRun = 0;

  constructor(private readonly post: (message: ToLoops) => void) {}

  get count(): number {
    return this.runs.size;
  }

  run(launch: Launch, link: HostLink, signal: AbortSignal): Promise<Outcome> {
    const run = ++this.nextRun;
    const outcome = deferred<Outcome>();
    const halt = (): void => this.post({ type: "halt", run });
    this.runs.set(run, { link, outcome });
    this.post({ type: "run", run, launch });
    if (signal.aborted) halt();
    else signal.addEventListener("abort", halt, { once: true });
    return outcome.promise.finally(() => signal.removeEventListener("abort", halt));
  }

  receive(message: ToHost): void {
    const run = this.runs.get(message.run);
    if (!run) return;
    if (message.type === "tell") return run.link.tell(message.news);
    if (message.type === "outcome") {
      this.runs.delete(message.run);
      return run.outcome.resolve(message.outcome);
    }
    const { id, method, params } = message;
    // Called at once, so that the host sees a turn's calls in their order.
    new Promise((resolve) => resolve(run.link[method](params as never))).then(
      (value) => this.post({ type: "reply", id, value }),
      (error: unknown) => this.post({ type: "reply", id, error: messageOf(error) }),
    );
  }

  /** Rejects every run, because the other end of the channel has gone. */
  lose(error: Error): void {
    for (const { outcome } of this.runs.values()) outcome.reject(error);
    this.runs.clear();
  }
}

/**
 * Posts the messages of one turn of the event loop together. Waking another thread costs far more than
 * copying a message to it.
 */
export function inBatches<Message>(post: (batch: Message[]) => void): (message: Message) => void {
  const waiting: Message[] = [];
  return (message) => {
    if (waiting.push(message) === 1) setImmediate(() => post(waiting.splice(0)));
  };
}
