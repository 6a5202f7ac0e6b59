import { LoopChannel, type ToHost, type ToLoops } from "../../drivers/local/index.js";
import type { Journal } from "../../kernel/journal/journal.js";
import type { HostLink, Launch, Outcome, RunOptions } from "../../kernel/loop/host-link.js";
import { asset } from "../../platform/assets.js";
import { abortable, afterAwake, within } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { costOf } from "../../protocol/format.js";
import { agentStatusOf, statusLabels } from "../../protocol/status.js";
import type { JsonSocket } from "./line.js";
import type { PaneBackend } from "./ports.js";
import type { Switchboard } from "./switchboard.js";

const ARRIVAL_MS = 30_000;
/** A loop that has not halted by then is stuck, and only closing its pane will stop it. */
const HALT_MS = 10_000;
/** What Node reads as it starts. All the rest comes over the socket. */
const START_UP = ["NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA"];

export interface Welcome<World = unknown> {
  agentId: string;
  name: string;
  color: string;
  /** It holds the key, which is why it travels this way alone. */
  world: World;
}

export type ToPane =
  ToLoops | { type: "status"; state: string; why?: string } | { type: "refused"; why: string };
export type FromPane = ToHost | { type: "typed"; text: string };

export interface PaneParts {
  journal: Journal;
  switchboard: Switchboard;
  backend: PaneBackend;
  worldData: unknown;
  env: Record<string, string | undefined>;
  /** The user has typed in an agent's pane. */
  say: (agentId: string, text: string) => Promise<void>;
  fail: (agentId: string, why: string) => Promise<void>;
}

interface Pane {
  pid: number;
  loops: LoopChannel;
  isOpen: () => boolean;
  close: () => Promise<void>;
}

/** Runs each teammate's loop in a process of its own, which a terminal shows. A pane lasts as long as its agent. */
export class PaneRunner {
  private readonly panes = new Map<string, { opening: Promise<Pane>; cancel: AbortController }>();

  constructor(private readonly parts: PaneParts) {}

  async run(launch: Launch, link: HostLink, { signal, onPlaced }: RunOptions): Promise<Outcome> {
    const { agentId } = launch;
    let entry = this.panes.get(agentId);
    if (!entry) {
      const cancel = new AbortController();
      this.panes.set(agentId, (entry = { opening: this.open(agentId, cancel.signal), cancel }));
    }
    const pane = await abortable(entry.opening, signal);
    if (!pane.isOpen()) throw new Error("Its pane was closed.");
    let cancelWatch: (() => void) | undefined;
    const watch = (): void => void (cancelWatch = afterAwake(HALT_MS, () => void this.release(agentId)));
    signal.addEventListener("abort", watch, { once: true });
    try {
      onPlaced(pane.pid);
      return await pane.loops.run(launch, link, signal);
    } finally {
      signal.removeEventListener("abort", watch);
      cancelWatch?.();
    }
  }

  async release(agentId: string): Promise<void> {
    const entry = this.panes.get(agentId);
    this.panes.delete(agentId);
    entry?.cancel.abort();
    await (await entry?.opening.catch(() => undefined))?.close();
  }

  async close(): Promise<void> {
    await Promise.all([...this.panes.keys()].map((agentId) => this.release(agentId)));
    await this.parts.backend.close?.();
  }

  private async open(agentId: string, released: AbortSignal): Promise<Pane> {
    const { journal, switchboard, backend, env } = this.parts;
    const { name = agentId, color = "" } = journal.agent(agentId);
    const { file, arrival, withdraw } = await switchboard.invite();
    let closePane = (): Promise<void> => Promise.resolve();
    // A pane whose process has ended is most often gone already.
    const dispose = (): Promise<void> => closePane().catch(() => undefined);
    try {
      const inherited = START_UP.flatMap((key) => (env[key] ? [[key, env[key]] as const] : []));
      closePane = await backend.open({
        title: name,
        color,
        command: [process.execPath, asset("pane.js"), file],
        env: { ...Object.fromEntries(inherited), ELECTRON_RUN_AS_NODE: "1" },
      });
      if (!(await within(arrival, ARRIVAL_MS, released)))
        throw new Error(`Its program did not start within ${ARRIVAL_MS / 1000} s.`);
      const { line, pid } = await arrival;
      line.send({ agentId, name, color, world: this.parts.worldData } satisfies Welcome);
      const close = async (): Promise<void> => {
        line.destroy();
        await dispose();
      };
      return { pid, close, ...this.attend(agentId, line as JsonSocket<FromPane, ToPane>, released) };
    } catch (error) {
      void arrival.then(({ line }) => line.destroy());
      await dispose();
      const advice = 'With "teammateBackend" set to "thread", teammates need no pane.';
      throw new Error(`Its pane could not be opened. ${messageOf(error)} ${advice}`, { cause: error });
    } finally {
      await withdraw();
    }
  }

  private attend(
    agentId: string,
    line: JsonSocket<FromPane, ToPane>,
    released: AbortSignal,
  ): Pick<Pane, "loops" | "isOpen"> {
    const { journal, say, fail } = this.parts;
    const loops = new LoopChannel((message) => line.send(message));
    line.listen((message) => {
      if (message.type !== "typed") return loops.receive(message);
      say(agentId, message.text).catch((error: unknown) =>
        line.send({ type: "refused", why: messageOf(error) }),
      );
    });
    let shown = "";
    const unsubscribe = journal.subscribe((event) => {
      if (!("time" in event && "agentId" in event) || event.agentId !== agentId) return;
      const status = this.statusOf(agentId);
      if (shown !== (shown = JSON.stringify(status))) line.send(status);
    });
    let isOpen = true;
    void line.closed.then(() => {
      const why = "Its pane was closed, or its process was killed.";
      isOpen = false;
      unsubscribe();
      if (!released.aborted) void fail(agentId, why);
      loops.lose(new Error(why));
    });
    return { loops, isOpen: () => isOpen };
  }

  private statusOf(agentId: string): ToPane {
    const { tree } = this.parts.journal;
    const agent = this.parts.journal.agent(agentId);
    const standing = agentStatusOf(tree, agent);
    const request = tree.permissions.find((one) => one.agentId === agentId);
    const why =
      standing === "asking"
        ? `It asks${request ? ` to ${request.action}` : " a question"}. Answer where the leader runs.`
        : agent.hold?.reason;
    return { type: "status", state: `${statusLabels[standing]}, ${costOf(agent)}`, why };
  }
}
