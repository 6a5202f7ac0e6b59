import { join } from "node:path";
import { LoopChannel, type ToHost, type ToLoops } from "../../drivers/local/index.js";
import { SessionMessaging, type JsonSocket } from "../../features/messaging/index.js";
import type { HostLink, Launch, LoopRunner, Outcome, RunOptions } from "../../kernel/loop/host-link.js";
import { Agents } from "../../kernel/session/agents.js";
import type { SessionContext } from "../../kernel/session/feature.js";
import { asset } from "../../platform/assets.js";
import { abortable, afterAwake, within } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import { costOf } from "../../protocol/format.js";
import type { Session } from "../../protocol/session.js";
import { agentStatusOf, statusLabels } from "../../protocol/status.js";
import type { Backend } from "../../protocol/team.js";
import { chooseBackend, iterm2Backend, tmuxBackend, type PaneBackend } from "./backends.js";

export type { PaneBackend } from "./backends.js";

const CONNECT_MS = 30_000;
/** A loop that has not stopped by then is stuck, and only closing its pane will stop it. */
const HALT_MS = 10_000;
/** Node reads these variables as it starts. The pane gets the rest of its environment over the socket. */
const START_UP_VARIABLES = ["NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA"];

/** The first message that a pane gets. */
export interface PaneStart<World = unknown> {
  agentId: string;
  name: string;
  color: string;
  /** This holds the API key, so it is sent only over the socket. */
  world: World;
}

export type ToPane =
  ToLoops | { type: "status"; state: string; why?: string } | { type: "refused"; why: string };
export type FromPane = ToHost | { type: "typed"; text: string };

export interface PaneOptions extends SessionContext {
  messaging: SessionMessaging;
  loopSetup: unknown;
  editor: { terminals?: PaneBackend } | undefined;
  session: Session;
  agents: Agents;
}

interface Pane {
  pid: number;
  loops: LoopChannel;
  isOpen: boolean;
  close: () => Promise<void>;
}

/** Runs each agent's loop in a process of its own, which a terminal shows. A pane lasts as long as its agent. */
export class PaneRunner implements LoopRunner {
  private readonly panes = new Map<string, { opening: Promise<Pane>; cancel: AbortController }>();
  private chosen?: Backend;
  private terminal?: PaneBackend;

  constructor(private readonly options: PaneOptions) {
    // The panes close first, because tmux is reached through a file in the socket's folder.
    options.messaging.beforeClose.push(async () => {
      await Promise.all([...this.panes.keys()].map((agentId) => this.release(agentId)));
      await this.terminal?.close?.();
    });
  }

  /** The backend is chosen once, so that a settings change cannot give an agent a pane but run its loop elsewhere. */
  get backend(): Backend {
    const { setup, env, editor } = this.options;
    return (this.chosen ??= chooseBackend(setup.current.settings.teammateBackend, env, !!editor?.terminals));
  }

  async run(launch: Launch, link: HostLink, { signal, onPlaced }: RunOptions): Promise<Outcome> {
    const { agentId } = launch;
    let entry = this.panes.get(agentId);
    if (!entry) {
      const cancel = new AbortController();
      this.panes.set(agentId, (entry = { opening: this.open(agentId, cancel.signal), cancel }));
    }
    const pane = await abortable(entry.opening, signal);
    if (!pane.isOpen) throw new Error("Its pane was closed.");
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

  /** Closes the agent's pane, if it has one. */
  async release(agentId: string): Promise<void> {
    const entry = this.panes.get(agentId);
    this.panes.delete(agentId);
    entry?.cancel.abort();
    await (await entry?.opening.catch(() => undefined))?.close();
  }

  private openTerminal(socketDir: string): PaneBackend {
    const { journal, setup, cwd, env, editor } = this.options;
    if (this.backend === "editor" && editor?.terminals) return editor.terminals;
    const spawn = { cwd, env, provider: setup.current.settings.provider };
    if (this.backend !== "tmux") return iterm2Backend(spawn);
    return tmuxBackend(spawn, join(socketDir, "tmux"), (attach) =>
      journal.notice("info", `To see the team's panes, run: ${attach}`),
    );
  }

  private async open(agentId: string, released: AbortSignal): Promise<Pane> {
    const { journal, messaging, env, loopSetup } = this.options;
    const { name = agentId, color = "" } = journal.agent(agentId);
    const server = await messaging.listen();
    const { file, connected, revoke } = await server.issueTicket();
    let closeTerminal: (() => Promise<void>) | undefined;
    const close = async (): Promise<void> => {
      void connected.then(({ connection }) => connection.destroy());
      // Closing fails if the terminal has already gone with its process.
      await closeTerminal?.().catch(() => undefined);
    };
    try {
      const inherited = START_UP_VARIABLES.flatMap((key) => (env[key] ? [[key, env[key]] as const] : []));
      closeTerminal = await (this.terminal ??= this.openTerminal(server.dir)).open({
        title: name,
        color,
        command: [process.execPath, asset("pane.js"), file],
        env: { ...Object.fromEntries(inherited), ELECTRON_RUN_AS_NODE: "1" },
      });
      if (!(await within(connected, CONNECT_MS, released)))
        throw new Error(`Its program did not start within ${CONNECT_MS / 1000} s.`);
      const { connection, pid } = await connected;
      connection.send({ agentId, name, color, world: loopSetup } satisfies PaneStart);
      const pane = {
        pid,
        close,
        isOpen: true,
        loops: new LoopChannel((message) => connection.send(message)),
      };
      this.serve(agentId, pane, connection as JsonSocket<FromPane, ToPane>, released);
      return pane;
    } catch (error) {
      await close();
      const advice = 'With "teammateBackend" set to "thread", teammates need no pane.';
      throw new Error(`Its pane could not be opened. ${messageOf(error)} ${advice}`, { cause: error });
    } finally {
      await revoke();
    }
  }

  /** Handles the pane's messages, keeps its status line current, and fails its agent if the pane goes away. */
  private serve(
    agentId: string,
    pane: Pane,
    connection: JsonSocket<FromPane, ToPane>,
    released: AbortSignal,
  ): void {
    const { journal, session, agents } = this.options;
    connection.listen((message) => {
      if (message.type !== "typed") return pane.loops.receive(message);
      session
        .send({ type: "message", to: agentId, text: message.text })
        .catch((error: unknown) => connection.send({ type: "refused", why: messageOf(error) }));
    });
    let shown = "";
    const unsubscribe = journal.subscribe((event) => {
      if (!("time" in event && "agentId" in event) || event.agentId !== agentId) return;
      const status = this.statusOf(agentId);
      if (shown !== (shown = JSON.stringify(status))) connection.send(status);
    });
    void connection.closed.then(() => {
      const why = "Its pane was closed, or its process was killed.";
      pane.isOpen = false;
      unsubscribe();
      if (!released.aborted) void agents.stop(agentId, why, "fail");
      pane.loops.lose(new Error(why));
    });
  }

  private statusOf(agentId: string): ToPane {
    const { tree } = this.options.journal;
    const agent = this.options.journal.agent(agentId);
    const status = agentStatusOf(tree, agent);
    const request = tree.permissions.find((one) => one.agentId === agentId);
    const why =
      status === "asking"
        ? `It asks${request ? ` to ${request.action}` : " a question"}. Answer where the leader runs.`
        : agent.hold?.reason;
    return { type: "status", state: `${statusLabels[status]}, ${costOf(agent)}`, why };
  }
}
