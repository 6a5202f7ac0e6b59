import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { SessionOptions } from "../../../app/options.js";
import { deferred, Semaphore, sleep } from "../../../platform/async.js";
import { messageOf } from "../../../platform/errors.js";
import type { Command } from "../../../protocol/commands.js";
import type { Session } from "../../../protocol/session.js";
import type { SessionChoices } from "../../../protocol/sidebar.js";
import { pausedByFault } from "../../../protocol/status.js";
import { isEngineError, loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { Refusal, type Reporter } from "../window/reporter.js";
import type { Storage } from "../window/storage.js";
import { editorLink } from "./editor-link.js";
import { EditorSession } from "./editor-session.js";

/** The previous extension host may take this long to release the session's lock. */
const HANDOVER_MS = 20_000;
const HANDOVER_RETRY_MS = 250;
const HEARTBEAT_MS = 30_000;
/** After a longer gap, the window was closed and opened again, not reloaded. */
const RELOAD_MS = 90_000;

const editorOptions = { interactive: true, staysOpen: true, editor: editorLink };

interface LastSession {
  id: string;
  running: boolean;
  /** The editor's process, which outlives a reload but not a restart. */
  editorPid: number;
  seenAt: number;
}

interface Opened {
  engine: Session;
  /** The scripted model, in a demo. */
  demo?: { close(): Promise<void> };
  /** The options that the session was opened with. Changing them requires reopening it. Absent in a demo. */
  options?: SessionOptions;
}

/** Starts, restores and closes this window's sessions. One is open at a time. */
export class WindowSessions {
  private readonly switched = new vscode.EventEmitter<EditorSession | undefined>();
  /** Held while a session is opened or closed. */
  private readonly lock = new Semaphore(1);
  private open: (Opened & { session: EditorSession }) | undefined;
  private restoring: Promise<void> | undefined;

  /** Fires with the session that is open now, or with undefined if none is. */
  readonly onSwitch = this.switched.event;

  constructor(
    context: vscode.ExtensionContext,
    private readonly storage: Storage,
    private readonly project: Project,
    private readonly reporter: Reporter,
  ) {
    context.subscriptions.push(project.onKeyChange(() => reporter.run(() => this.applyNewKey())));
  }

  get current(): EditorSession | undefined {
    return this.open?.session;
  }

  /** The open session, if it is running. */
  get running(): EditorSession | undefined {
    return this.current?.tree.status === "running" ? this.current : undefined;
  }

  /** The open session, after waiting for one that is being restored or reopened. */
  async settled(): Promise<EditorSession | undefined> {
    if (!this.open) await this.lock.run(() => Promise.resolve());
    await this.restore();
    return this.current;
  }

  /** Returns the open session. Throws if there is none, or if `id` is given and does not match. */
  async require(id?: string): Promise<EditorSession> {
    const session = await this.settled();
    if (session && (id === undefined || id === session.engine.id)) return session;
    throw new Refusal(session ? "That session is no longer open." : "No session is open.", {
      "Dispatch Task": "dispatch",
      "Open Session": "openSession",
    });
  }

  /** Starts a new session in place of one that is not running. */
  start(cwd: string, choices: Partial<SessionChoices> = {}): Promise<EditorSession> {
    return this.replace(async () => {
      const options = await this.options(cwd);
      const { startSession } = await loadEngine();
      const settings = { ...options.settings, ...choices };
      return { options, engine: await startSession({ ...options, settings }) };
    });
  }

  /** Plays the scripted job on the sample project, which is in `folder` or else made in a temporary folder. */
  async playDemo(folder?: string): Promise<void> {
    let task = "";
    const session = await this.replace(async () => {
      const { startSession } = await loadEngine();
      const dir = folder ?? (await mkdtemp(join(tmpdir(), "skein-demo-")));
      const opened = await openDemo(dir, startSession);
      task = opened.task;
      await this.storage.write(`demo ${opened.engine.id}`, dir);
      return opened;
    });
    await session.engine.send({ type: "message", text: task });
  }

  /** Shows a stored session. Nothing runs until the user resumes it. */
  async show(id: string): Promise<void> {
    if (id !== this.open?.engine.id) await this.replace(() => this.openStored(id));
  }

  /** Closes the open session so that a new one can start. The old one stays in the history. */
  clear(): Promise<void> {
    return this.lock.run(async () => {
      this.refuseIfBusy();
      this.restoring ??= Promise.resolve();
      await this.close();
      await this.storage.write(this.storage.windowKey("session"), undefined);
      this.switched.fire(undefined);
    });
  }

  /** Opens the session that this window had last, the first time that something needs it. */
  restore(): Promise<void> {
    return (this.restoring ??= this.lock
      .run(async () => {
        const last = await this.readLastSession();
        if (last && !this.open) await this.reopen(last.id, last.reloaded ? HANDOVER_MS : 0);
      })
      .catch((error: unknown) => {
        // The user did not ask for this session. If they open it from the history, they see the error.
        this.reporter.log.warn(`The last session was not restored: ${messageOf(error)}`);
      }));
  }

  /** Resumes work that was running before a reload, or before the restart that a new folder causes. */
  async resumeAfterReload(): Promise<void> {
    const last = await this.readLastSession();
    if (!last?.reloaded || !last.running) return;
    await this.restore();
    if (!this.current)
      throw new Refusal("The session that was running could not be reopened. Nothing is lost.", {
        "Open Session": "openSession",
      });
    if (this.current.tree.status === "suspended") await this.current.send({ type: "resume" });
  }

  /**
   * Brings agents to a safe point and closes the session, so that the next extension host can resume it.
   * This host opens it again only if the returned function is called.
   */
  async suspend(): Promise<() => Promise<void>> {
    const reopened = deferred();
    await this.lock.run(async () => {
      await this.close();
      this.restoring = reopened.promise;
    });
    return async () => {
      this.restoring = undefined;
      try {
        await this.resumeAfterReload();
        await this.restore();
      } finally {
        reopened.resolve();
      }
    };
  }

  private async send(id: string, command: Command): Promise<void> {
    const { tree } = await this.require(id);
    const startsWork = ["message", "resume", "runAgent", "comment", "sendBack"].includes(command.type);
    // A changed setting takes effect by reopening the session, which must not interrupt work that is going well.
    if (startsWork && (tree.status !== "running" || pausedByFault(tree).length > 0)) {
      await this.lock.run(async () => {
        const { options, engine } = this.open ?? {};
        if (options && engine?.id === id && !isDeepStrictEqual(options, await this.options(options.cwd)))
          await this.reopen(id);
      });
    }
    await (await this.require(id)).engine.send(command);
  }

  /** Gives a new key to running agents at once, unless the configured endpoint is no longer the one they use. */
  private applyNewKey(): Promise<void> {
    return this.lock.run(async () => {
      const { options, engine } = this.open ?? {};
      if (!options || !engine) return;
      const { apiKey, settings } = await this.options(options.cwd);
      if (
        settings?.baseUrl === options.settings?.baseUrl &&
        settings?.provider === options.settings?.provider
      )
        await engine.send({ type: "setApiKey", apiKey });
    });
  }

  private refuseIfBusy(): void {
    if (!this.current?.isBusy) return;
    throw new Refusal("This window's session is still at work. Wait for it, or stop it first.", {
      Stop: "stopAll",
    });
  }

  /** The old session stays open if the new one cannot be opened. */
  private replace(open: () => Promise<Opened>): Promise<EditorSession> {
    return this.lock.run(async () => {
      this.refuseIfBusy();
      const opened = await open();
      this.restoring ??= Promise.resolve();
      await this.close();
      return this.makeCurrent(opened);
    });
  }

  /** Closes the open session and opens `id`, retrying for up to `waitMs` while another process has it locked. */
  private async reopen(id: string, waitMs = 0): Promise<void> {
    await this.close();
    for (const deadline = Date.now() + waitMs; ; await sleep(HANDOVER_RETRY_MS)) {
      try {
        return void this.makeCurrent(await this.openStored(id));
      } catch (error) {
        if (isEngineError(error, "SessionInUse") && Date.now() < deadline) continue;
        this.switched.fire(undefined);
        throw error;
      }
    }
  }

  private async openStored(id: string): Promise<Opened> {
    const { resumeSession, sessionFolder } = await loadEngine();
    const resume = (options: SessionOptions): Promise<Session> => {
      // A stored session keeps the model, modes and limits that it had, whatever the settings say today.
      const { model, mode, permissionMode, maxCostUsd, maxConcurrent, ...settings } = options.settings ?? {};
      return resumeSession(id, { ...options, settings, allow: undefined });
    };
    // A demo must go on with its script, never with the user's key.
    const demoDir = await this.storage.read<string>(`demo ${id}`);
    if (demoDir !== undefined) return openDemo(demoDir, resume);
    const cwd = await sessionFolder(id, this.project.folderPaths);
    if (cwd === undefined) throw new Refusal("That session never began, so there is nothing to show.");
    const options = await this.options(cwd);
    return { options, engine: await resume(options) };
  }

  private async options(cwd: string): Promise<SessionOptions> {
    return { ...this.project.options(cwd), ...editorOptions, apiKey: await this.project.apiKey() };
  }

  private makeCurrent(opened: Opened): EditorSession {
    const session = new EditorSession(opened.engine, (command) => this.send(opened.engine.id, command));
    this.open = { ...opened, session };
    this.recordAsLastSession(session);
    this.switched.fire(session);
    return session;
  }

  /** Keeps the session's id saved for the next extension host, which may start before this one shuts down. */
  private recordAsLastSession(session: EditorSession): void {
    let running: boolean;
    const write = (): void => {
      running = session.tree.status === "running";
      const last: LastSession = {
        id: session.engine.id,
        running,
        editorPid: process.ppid,
        seenAt: Date.now(),
      };
      this.storage.write(this.storage.windowKey("session"), last).catch(this.reporter.logWarning);
    };
    write();
    const heartbeat = setInterval(write, HEARTBEAT_MS);
    session.own({ dispose: () => clearInterval(heartbeat) });
    session.onEvent(() => running === (session.tree.status === "running") || write());
  }

  /** The session that this window had last. `reloaded` means that it was open until a reload a moment ago. */
  private async readLastSession(): Promise<(LastSession & { reloaded: boolean }) | undefined> {
    const last = await this.storage.read<LastSession>(this.storage.windowKey("session"));
    return (
      last && { ...last, reloaded: last.editorPid === process.ppid && Date.now() - last.seenAt < RELOAD_MS }
    );
  }

  private async close(): Promise<void> {
    const { session, demo } = this.open ?? {};
    this.open = undefined;
    try {
      await session?.close();
    } finally {
      await demo?.close();
    }
  }
}

async function openDemo(
  dir: string,
  open: (options: SessionOptions) => Promise<Session>,
): Promise<Opened & { task: string }> {
  const { demoOptions, loadDemo } = await loadEngine();
  const demo = await (await loadDemo()).startDemo({ dir });
  const settings = { model: "sonnet", mode: "lead", permissionMode: "default" } as const;
  try {
    const engine = await open(demoOptions(demo, { ...editorOptions, settings, trust: true }));
    return { demo, engine, task: demo.task };
  } catch (error) {
    await demo.close();
    throw error;
  }
}
