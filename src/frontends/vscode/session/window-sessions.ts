import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { SessionOptions } from "../../../app/options.js";
import type { SessionGroup } from "../../../app/session-group.js";
import { deferred, Semaphore, sleep } from "../../../platform/async.js";
import { messageOf } from "../../../platform/errors.js";
import type { Command } from "../../../protocol/commands.js";
import { isOver, summarize, type OpenSession } from "../../../protocol/session-list.js";
import type { Session } from "../../../protocol/session.js";
import type { SessionChoices } from "../../../protocol/sidebar.js";
import { pausedByFault } from "../../../protocol/status.js";
import { isEngineError, loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { Refusal, type Reporter } from "../window/reporter.js";
import type { Storage } from "../window/storage.js";
import { HEARTBEAT_MS, type SessionList } from "../window/window-record.js";
import { editorLink } from "./editor-link.js";
import { EditorSession } from "./editor-session.js";

/** The previous extension host may take this long to release a session's lock. */
const HANDOVER_MS = 20_000;
const HANDOVER_RETRY_MS = 250;

const editorOptions = { interactive: true, staysOpen: true, editor: editorLink };

interface Opened {
  engine: Session;
  /** The scripted model, in a demo. */
  demo?: { close(): Promise<void> };
  /** The options that the session was opened with. Changing them requires reopening it. Absent in a demo. */
  options?: SessionOptions;
}

/** Starts, restores and closes this window's sessions. Many are open at once, and at most one is on screen. */
export class WindowSessions {
  private readonly opened = new vscode.EventEmitter<EditorSession>();
  private readonly switched = new vscode.EventEmitter<EditorSession | undefined>();
  private readonly changed = new vscode.EventEmitter<void>();
  /** Held while a session is opened or closed. */
  private readonly lock = new Semaphore(1);
  /** In the order of the list. A session that is being reopened keeps its place. */
  private readonly open = new Map<string, Opened & { session: EditorSession }>();
  /** It is made with the first session, since it is a part of the engine. */
  private group: SessionGroup | undefined;
  private currentId: string | undefined;
  private restoring: Promise<void> | undefined;

  /** Fires for each session that opens, and again if it is reopened with new settings. */
  readonly onOpen = this.opened.event;
  /** Fires with the session that is on screen now, or with undefined if none is. */
  readonly onSwitch = this.switched.event;
  /** Fires when a session opens, closes, comes on screen or has an event. */
  readonly onChange = this.changed.event;

  constructor(
    context: vscode.ExtensionContext,
    private readonly storage: Storage,
    private readonly project: Project,
    private readonly reporter: Reporter,
  ) {
    const heartbeat = setInterval(() => this.open.size > 0 && this.save(), HEARTBEAT_MS);
    context.subscriptions.push(
      project.keys.onChange(() => reporter.run(() => this.applyNewKey())),
      { dispose: () => clearInterval(heartbeat) },
    );
  }

  get all(): EditorSession[] {
    return [...this.open.values()].map(({ session }) => session);
  }

  get current(): EditorSession | undefined {
    return this.open.get(this.currentId ?? "")?.session;
  }

  /** The session on screen, if it is running and can take more work. A demo cannot. */
  get running(): EditorSession | undefined {
    const tree = this.current?.tree;
    return tree?.status === "running" && tree.label === undefined ? this.current : undefined;
  }

  get list(): OpenSession[] {
    return this.all.map((session) =>
      summarize(session.tree, this.group?.overlapsOf(session.engine.id) ?? [], (requestId) =>
        session.turnOf(requestId),
      ),
    );
  }

  /** An open session, or without `id` the one on screen. It waits for one that is being restored or reopened. */
  async settled(id?: string): Promise<EditorSession | undefined> {
    await this.restore();
    const find = (): EditorSession | undefined =>
      id === undefined ? this.current : this.open.get(id)?.session;
    if (find()?.isClosed !== false) await this.lock.run(() => Promise.resolve());
    return find();
  }

  /** As `settled`, but throws if there is no such session. */
  async require(id?: string): Promise<EditorSession> {
    const session = await this.settled(id);
    if (session) return session;
    if (id !== undefined)
      throw new Refusal("That session is no longer open.", { "Open It": ["openSession", { sessionId: id }] });
    throw new Refusal(this.open.size > 0 ? "No session is on screen." : "No session is open.", {
      "Dispatch Task": "dispatch",
      "Open Session": "openSession",
    });
  }

  /** Starts a session beside those that are open, and puts it on screen. */
  start(
    cwd: string,
    choices: Partial<SessionChoices> = {},
    more: Pick<SessionOptions, "mayLackKey"> = {},
  ): Promise<EditorSession> {
    return this.add(async () => {
      const options = await this.options(cwd);
      const { startSession } = await loadEngine();
      const settings = { ...options.settings, ...choices };
      return { options, engine: await startSession({ ...options, ...more, settings }) };
    });
  }

  /** Plays the scripted job on the sample project, which is in `folder` or else made in a temporary folder. */
  async playDemo(folder?: string): Promise<void> {
    let task = "";
    const session = await this.add(async () => {
      const { startSession } = await loadEngine();
      const dir = folder ?? (await mkdtemp(join(tmpdir(), "skein-demo-")));
      const opened = await openDemo(dir, startSession);
      task = opened.task;
      await this.storage.write(`demo ${opened.engine.id}`, dir);
      return opened;
    });
    await session.engine.send({ type: "message", text: task });
  }

  /** Puts a session on screen, opening it if it is only stored. Nothing of it runs until the user resumes it. */
  async show(id: string): Promise<void> {
    if (await this.settled(id)) this.select(id);
    else await this.add(async () => this.open.get(id) ?? this.openStored(id));
  }

  /** Leaves no session on screen, so that the next message starts one. */
  async clear(): Promise<void> {
    await this.restore();
    await this.lock.run(() => this.moveOn(undefined));
  }

  /** Takes a session off the list. It stays in the history, with any work that has not landed. */
  close({ tree: { sessionId } }: EditorSession): Promise<void> {
    return this.lock.run(async () => {
      if (this.open.get(sessionId)?.session.isBusy)
        throw new Refusal("That session is still at work. Wait for it, or stop it first.", {
          Stop: ["stopAll", { sessionId }],
        });
      await this.remove(sessionId);
    });
  }

  /** Opens the sessions that this window had, the first time that something needs them. */
  restore(): Promise<void> {
    const showSidebar = (): void =>
      this.reporter.run(() => vscode.commands.executeCommand("skein.agents.focus", { preserveFocus: true }));
    return (this.restoring ??= this.storage
      .lastSessions(showSidebar)
      .then((last) => this.reopenAll(last))
      .catch(this.reporter.logWarning));
  }

  /** Resumes work that was running before a reload, or before the restart that a new folder causes. */
  async resumeAfterReload(): Promise<void> {
    if (await this.storage.window.hasInterruptedWork()) await this.restore();
  }

  /**
   * Brings agents to a safe point and closes the sessions, so that the next extension host can resume them.
   * This host opens them again only if the returned function is called.
   */
  async suspend(): Promise<() => Promise<void>> {
    const reopened = deferred();
    // This comes first, because the next extension host may start before the sessions have closed.
    await this.storage.window.release().catch(this.reporter.logWarning);
    await this.lock.run(async () => {
      this.restoring = reopened.promise;
      const closing = [...this.open.values()].map((one) => shutDown(one).catch(this.reporter.logWarning));
      this.open.clear();
      await Promise.all(closing);
    });
    return async () => {
      try {
        await this.reopenAll(await this.storage.window.reclaim());
      } finally {
        reopened.resolve();
      }
    };
  }

  private reopenAll({ sessions, current, reloaded }: SessionList): Promise<void> {
    const reopen = ({ id, running }: SessionList["sessions"][number]): Promise<Opened | undefined> =>
      this.openWhenFree(id, reloaded ? HANDOVER_MS : 0).catch((error: unknown) => {
        // The user did not ask for this session. If they open it from the history, they see the error.
        this.reporter.log.warn(`Session ${id} was not restored: ${messageOf(error)}`);
        if (running)
          this.reporter.tell(
            "warning",
            "A session that was running could not be reopened. Nothing is lost.",
            {
              "Open It": ["openSession", { sessionId: id }],
            },
          );
        return undefined;
      });
    return this.lock.run(async () => {
      for (const opened of await Promise.all(sessions.map(reopen))) if (opened) this.adopt(opened);
      this.select(current);
      for (const { id, running } of sessions) {
        const engine = this.open.get(id)?.engine;
        if (running && engine?.tree.status === "suspended")
          this.reporter.run(() => engine.send({ type: "resume" }));
      }
    });
  }

  private async send(id: string, command: Command): Promise<void> {
    const { tree, isBusy } = await this.require(id);
    const startsWork = ["message", "resume", "runAgent", "comment", "sendBack"].includes(command.type);
    // A changed setting takes effect by reopening the session, which must not interrupt work that is going well.
    if (startsWork && (!isBusy || (tree.status === "running" && pausedByFault(tree).length > 0)))
      await this.lock.run(() => this.reopenIfOutdated(id));
    await (await this.require(id)).engine.send(command);
  }

  private async reopenIfOutdated(id: string): Promise<void> {
    const old = this.open.get(id);
    if (!old?.options || isDeepStrictEqual(old.options, await this.options(old.options.cwd))) return;
    try {
      await shutDown(old);
      this.adopt(await this.openStored(id));
    } catch (error) {
      await this.remove(id);
      throw error;
    }
    this.select(this.currentId);
  }

  /** Gives a new key to running agents at once, unless the configured endpoint is no longer the one they use. */
  private applyNewKey(): Promise<void> {
    return this.lock.run(async () => {
      for (const { options, engine } of this.open.values()) {
        if (!options) continue;
        const { apiKeys = {}, settings } = await this.options(options.cwd);
        const hasMoved =
          settings?.baseUrl !== options.settings?.baseUrl ||
          settings?.provider !== options.settings?.provider;
        for (const provider of Object.keys({ ...options.apiKeys, ...apiKeys })) {
          if (provider === "anthropic" && hasMoved) continue;
          await engine.send({ type: "setApiKey", provider, apiKey: apiKeys[provider] });
          options.apiKeys = { ...options.apiKeys, [provider]: apiKeys[provider] };
        }
      }
    });
  }

  /** The screen stays as it is if the session cannot be opened. */
  private async add(open: () => Promise<Opened>): Promise<EditorSession> {
    await this.restore();
    return this.lock.run(async () => {
      const opened = await open();
      const session = this.open.get(opened.engine.id)?.session ?? this.adopt(opened);
      await this.moveOn(opened.engine.id);
      return session;
    });
  }

  /** The session that the user leaves is closed if nothing of it runs, waits or is left to review. */
  private async moveOn(id: string | undefined): Promise<void> {
    const left = this.open.get(this.currentId ?? "");
    const closes = left !== undefined && left.engine.id !== id && isOver(left.engine.tree);
    if (closes) this.open.delete(left.engine.id);
    this.select(id);
    if (closes) await shutDown(left).catch(this.reporter.logWarning);
  }

  private async remove(id: string): Promise<void> {
    const entry = this.open.get(id);
    this.open.delete(id);
    this.select(this.currentId);
    if (entry) await shutDown(entry);
  }

  private select(id: string | undefined): void {
    this.currentId = id !== undefined && this.open.has(id) ? id : undefined;
    this.save();
    this.switched.fire(this.current);
    this.changed.fire();
  }

  private adopt(opened: Opened): EditorSession {
    const { engine } = opened;
    const session = new EditorSession(engine, (command) => this.send(engine.id, command));
    this.open.set(engine.id, { ...opened, session });
    let { status } = engine.tree;
    session.onEvent(() => {
      if (status !== engine.tree.status) this.save();
      status = engine.tree.status;
      this.changed.fire();
    });
    this.opened.fire(session);
    return session;
  }

  /** Keeps the list saved for the next extension host, since this one may crash. */
  private save(): void {
    const sessions = this.all.map(({ tree }) => ({ id: tree.sessionId, running: tree.status === "running" }));
    this.storage.window.save({ sessions, current: this.currentId }).catch(this.reporter.logWarning);
  }

  /** Waits a moment for the previous extension host to release the session. */
  private async openWhenFree(id: string, waitMs: number): Promise<Opened> {
    for (const deadline = Date.now() + waitMs; ; await sleep(HANDOVER_RETRY_MS)) {
      try {
        return await this.openStored(id);
      } catch (error) {
        if (!isEngineError(error, "SessionInUse") || Date.now() > deadline) throw error;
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
    const { SessionGroup } = await loadEngine();
    const group = (this.group ??= new SessionGroup());
    return { ...this.project.options(cwd), ...editorOptions, group, apiKeys: await this.project.keys.all() };
  }
}

async function shutDown({ session, demo }: Opened & { session: EditorSession }): Promise<void> {
  if (session.isClosed) return;
  try {
    await session.close();
  } finally {
    await demo?.close();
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
