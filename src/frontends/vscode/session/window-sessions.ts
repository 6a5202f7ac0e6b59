import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import { messageOf } from "../../../platform/errors.js";
import { deferred, Semaphore, sleep } from "../../../platform/async.js";
import type { SessionOptions } from "../../../app/options.js";
import type { Command } from "../../../protocol/commands.js";
import type { JournalEvent, LiveEvent } from "../../../protocol/events.js";
import type { Session } from "../../../protocol/session.js";
import type { SessionChoices } from "../../../protocol/sidebar.js";
import { pausedByFault } from "../../../protocol/status.js";
import type { Tree } from "../../../protocol/tree.js";
import { loadEngine } from "../window/engine.js";
import { Refusal, type Reporter } from "../window/reporter.js";
import type { ApiKey } from "../window/api-key.js";
import type { Project } from "../window/project.js";
import type { Storage } from "../window/storage.js";
import { editorLink } from "./editor-link.js";
import { SessionMemory } from "./last-session.js";

/** The last extension host may take this long to let go of the session. */
const HANDOVER_MS = 20_000;
const HANDOVER_RETRY_MS = 250;

interface Parts {
  storage: Storage;
  project: Project;
  apiKey: ApiKey;
  reporter: Reporter;
}

interface Open {
  session: Session;
  /** The scripted model, in a demo. */
  demo?: { close(): Promise<void> };
  /** What it was opened with, which it does not notice changing. Absent in a demo. */
  given?: SessionOptions;
}

/** The one session that this window has open. */
export class CurrentSession implements vscode.Disposable {
  private readonly switched = new vscode.EventEmitter<void>();
  private readonly recorded = new vscode.EventEmitter<JournalEvent>();
  private readonly streamed = new vscode.EventEmitter<LiveEvent>();
  private readonly memory: SessionMemory;
  private readonly keyWatch: vscode.Disposable;
  /** Opening and closing take turns. */
  private readonly turns = new Semaphore(1);
  private open: Open | undefined;
  private restoring: Promise<void> | undefined;

  /** Another session is open now, or none. */
  readonly onSwitch = this.switched.event;
  readonly onEvent = this.recorded.event;
  readonly onLive = this.streamed.event;

  constructor(private readonly parts: Parts) {
    this.memory = new SessionMemory(parts.storage, parts.reporter);
    this.keyWatch = parts.apiKey.onChange(() => parts.reporter.run(() => this.passOnKey()));
  }

  get session(): Session | undefined {
    return this.open?.session;
  }

  get tree(): Tree | undefined {
    return this.open?.session.tree;
  }

  get isRunning(): boolean {
    return this.tree?.status === "running";
  }

  /** It is running, or a landing is under way. */
  get isBusy(): boolean {
    const landing = this.tree?.landing.landings.at(-1);
    return this.isRunning || (landing !== undefined && !landing.outcome);
  }

  /** Either of `onSwitch` and `onEvent`. */
  onChange(listener: () => void): vscode.Disposable {
    return vscode.Disposable.from(this.onSwitch(listener), this.onEvent(listener));
  }

  /** The open session, once any that is being restored or opened again is back. */
  async settled(): Promise<Session | undefined> {
    if (!this.open) await this.turns.run(() => Promise.resolve());
    await this.restore();
    return this.session;
  }

  async requireSession(): Promise<Session> {
    const session = await this.settled();
    if (session) return session;
    throw new Refusal("No session is open.", { "Dispatch Task": "dispatch", "Open Session": "openSession" });
  }

  async requireTree(): Promise<Tree> {
    return (await this.requireSession()).tree;
  }

  async send(command: Command): Promise<void> {
    const tree = await this.requireTree();
    const startsWork = ["message", "resume", "runAgent", "comment", "sendBack"].includes(command.type);
    // A new setting needs the session opened again, which work that is going well is spared.
    if (startsWork && (!this.isRunning || pausedByFault(tree).length > 0)) {
      await this.turns.run(async () => {
        const { given, session } = this.open ?? {};
        if (given && session && !isDeepStrictEqual(given, await this.options(given.cwd)))
          await this.load(session.id);
      });
    }
    await (await this.requireSession()).send(command);
  }

  /** A new session, in place of one that is not running. */
  start(cwd: string, choices: Partial<SessionChoices> = {}): Promise<Session> {
    return this.replace(async () => {
      const given = await this.options(cwd);
      const engine = await loadEngine();
      return {
        given,
        session: await engine.startSession({ ...given, settings: { ...given.settings, ...choices } }),
      };
    });
  }

  /** Plays the scripted job on the sample project, which is made in a temporary folder unless it is in `given`. */
  async playDemo(given?: string): Promise<void> {
    let task = "";
    const session = await this.replace(async () => {
      const engine = await loadEngine();
      const dir = given ?? (await mkdtemp(join(tmpdir(), "skein-demo-")));
      const open = await this.withDemo(dir, (options, demoTask) => {
        task = demoTask;
        return engine.startSession(options);
      });
      await this.memory.rememberDemo(open.session.id, dir);
      return open;
    });
    await session.send({ type: "message", text: task });
  }

  /** Shows a stored session. Nothing runs until the user resumes it. */
  async show(id: string): Promise<void> {
    if (id !== this.session?.id) await this.replace(() => this.reopen(id));
  }

  /** Makes room for a new session. The old one stays in the history. */
  async clear(): Promise<void> {
    await this.turns.run(async () => {
      this.refuseIfBusy();
      this.restoring ??= Promise.resolve();
      await this.close();
      await this.memory.forget();
      this.switched.fire();
    });
  }

  /** Brings back the session that this window had last, once something needs it. */
  restore(): Promise<void> {
    return (this.restoring ??= this.turns
      .run(async () => {
        const last = await this.memory.recall();
        if (last && !this.open) await this.load(last.id, last.reloaded ? HANDOVER_MS : 0);
      })
      .catch((error: unknown) => {
        // The user did not ask for it. It is still in the history, which says why it does not open.
        this.parts.reporter.log.warn(`The last session was not restored: ${messageOf(error)}`);
      }));
  }

  /** After a reload, or a restart for a new folder, work that was running goes on by itself. */
  async carryOn(): Promise<void> {
    const last = await this.memory.recall();
    if (!last?.cutOff) return;
    await this.restore();
    if (!this.tree)
      throw new Refusal("The session that was running could not be reopened. Nothing is lost.", {
        "Open Session": "openSession",
      });
    if (this.tree.status === "suspended") await this.send({ type: "resume" });
  }

  /**
   * Brings agents to a safe point and lets go of the session, for the next extension host to `carryOn`.
   * Nothing here opens it again, unless the function that this returns is called.
   */
  async suspend(): Promise<() => Promise<void>> {
    const back = deferred();
    await this.turns.run(async () => {
      await this.close();
      this.restoring = back.promise;
    });
    return async () => {
      this.restoring = undefined;
      try {
        await this.carryOn();
        await this.restore();
      } finally {
        back.resolve();
      }
    };
  }

  dispose(): void {
    this.keyWatch.dispose();
    this.memory.dispose();
  }

  /** Running agents use a new key at once, unless it was set for another endpoint than theirs. */
  private passOnKey(): Promise<void> {
    return this.turns.run(async () => {
      const { given, session } = this.open ?? {};
      if (!given || !session) return;
      const { apiKey, settings } = await this.options(given.cwd);
      if (settings?.baseUrl === given.settings?.baseUrl && settings?.provider === given.settings?.provider)
        await session.send({ type: "setApiKey", apiKey });
    });
  }

  private refuseIfBusy(): void {
    if (!this.isBusy) return;
    throw new Refusal("This window's session is still at work. Wait for it, or stop it first.", {
      Stop: "stopAll",
    });
  }

  /** The old session stays if the new one cannot be opened. */
  private replace(opening: () => Promise<Open>): Promise<Session> {
    return this.turns.run(async () => {
      this.refuseIfBusy();
      const open = await opening();
      this.restoring ??= Promise.resolve();
      await this.close();
      return this.adopt(open);
    });
  }

  private async load(id: string, patienceMs = 0): Promise<void> {
    await this.close();
    for (const deadline = Date.now() + patienceMs; ; await sleep(HANDOVER_RETRY_MS)) {
      try {
        return void this.adopt(await this.reopen(id));
      } catch (error) {
        const handingOver = error instanceof Error && error.name === "SessionInUse";
        if (handingOver && Date.now() < deadline) continue;
        this.switched.fire();
        throw error;
      }
    }
  }

  private async reopen(id: string): Promise<Open> {
    const engine = await loadEngine();
    const demoDir = await this.memory.demoDirOf(id);
    if (demoDir !== undefined)
      return this.withDemo(demoDir, (options) => engine.resumeSession(id, keepingTerms(options)));
    const cwd = await engine.sessionFolder(
      id,
      this.parts.project.folders.map(({ uri }) => uri.fsPath),
    );
    if (cwd === undefined) throw new Refusal("That session never began, so there is nothing to show.");
    const given = await this.options(cwd);
    return { given, session: await engine.resumeSession(id, keepingTerms(given)) };
  }

  private async options(cwd: string): Promise<SessionOptions> {
    return { ...this.parts.project.options(cwd), ...inEditor, apiKey: await this.parts.apiKey.get() };
  }

  private async withDemo(
    dir: string,
    open: (options: SessionOptions, task: string) => Promise<Session>,
  ): Promise<Open> {
    const { demoOptions, loadDemo } = await loadEngine();
    const demo = await (await loadDemo()).startDemo({ dir });
    const settings = { model: "sonnet", mode: "lead", permissionMode: "default" } as const;
    try {
      const options = demoOptions(demo, { ...inEditor, settings, trust: true });
      return { demo, session: await open(options, demo.task) };
    } catch (error) {
      await demo.close();
      throw error;
    }
  }

  private adopt(open: Open): Session {
    const { session } = open;
    this.open = open;
    this.memory.note(session.tree);
    session.subscribe((event) => {
      if (this.open !== open) return;
      if (!("time" in event)) return this.streamed.fire(event);
      this.memory.note(session.tree);
      this.recorded.fire(event);
    });
    this.switched.fire();
    return session;
  }

  private async close(): Promise<void> {
    const open = this.open;
    this.open = undefined;
    this.memory.dispose();
    try {
      await open?.session.close("suspend");
    } finally {
      await open?.demo?.close();
    }
  }
}

const inEditor = { interactive: true, staysOpen: true, editor: editorLink };

/** A stored session keeps the model, modes and limits that it had, whatever the settings say today. */
function keepingTerms(options: SessionOptions): SessionOptions {
  const { model, mode, permissionMode, maxCostUsd, maxConcurrent, ...settings } = options.settings ?? {};
  return { ...options, settings, allow: undefined };
}
