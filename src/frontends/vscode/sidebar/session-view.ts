import * as vscode from "vscode";
import { Semaphore } from "../../../platform/async.js";
import { COORDINATOR } from "../../../protocol/agent.js";
import { pathsOf } from "../../../protocol/landing.js";
import {
  sidebarActions,
  type Draft,
  type FromSidebar,
  type KeyboardUse,
  type SessionChoices,
  type ToSidebar,
} from "../../../protocol/sidebar.js";
import type { EditorSession } from "../session/editor-session.js";
import { loadEngine } from "../window/engine.js";
import { runCommand } from "../window/reporter.js";
import { Feed } from "./feed.js";
import { completer, expandMentions } from "./mentions.js";
import { TimelineFeed } from "./timeline-feed.js";
import { readWindowState, type WindowParts } from "./window-state.js";

const LIST_MS = 100;
const MAX_PATCH_BYTES = 200_000;

/** The sidebar's view or the wide view's tab. */
interface Frame {
  readonly webview: vscode.Webview;
  readonly visible: boolean;
}

/**
 * The extension's side of one webview, the sidebar or the wide view. The editor destroys a webview whenever it is
 * hidden, and this object outlives it.
 */
export class SessionView {
  private frame: Frame | undefined;
  /** Messages for a webview that is not ready yet. Undefined while a webview is ready. */
  private undelivered: ToSidebar[] | undefined = [];
  /** Every session has a feed, so that one which comes on screen in mid-reply shows the reply from its start. */
  private readonly feeds = new Map<EditorSession, Feed>();
  private shown: EditorSession | undefined;
  private timeline: TimelineFeed | undefined;
  /** The agent whose conversation is on screen. */
  private watched = COORDINATOR;
  private listTimer: NodeJS.Timeout | undefined;
  private sentList = "";
  private chosenFolder: string | undefined;
  private readonly refreshes = new Semaphore(1);
  private readonly submissions = new Semaphore(1);
  /** The session that the message box started last. */
  private started: string | undefined;
  private readonly complete: ReturnType<typeof completer>;
  private readonly keyboardChanged = new vscode.EventEmitter<void>();

  keyboard: KeyboardUse = "elsewhere";
  readonly onKeyboardChange = this.keyboardChanged.event;
  /** What the user has changed in the pickers. */
  choices: Partial<SessionChoices> = {};

  constructor(
    context: vscode.ExtensionContext,
    private readonly parts: WindowParts,
  ) {
    const { sessions, project, comments, reporter } = parts;
    this.complete = completer(project);
    const refresh = (): void => reporter.run(() => this.refresh());
    context.subscriptions.push(
      sessions.onOpen((session) => this.follow(session)),
      sessions.onSwitch((session) => this.undelivered || session === this.shown || this.sendSnapshot()),
      sessions.onSwitch(refresh),
      sessions.onChange(
        () => this.undelivered || (this.listTimer ??= setTimeout(() => this.sendList(), LIST_MS)),
      ),
      project.onChange(refresh),
      project.keys.onChange(refresh),
      comments.onChange(refresh),
    );
  }

  get isVisible(): boolean {
    return this.frame?.visible ?? false;
  }

  connect(frame: Frame): void {
    this.frame = frame;
    frame.webview.onDidReceiveMessage((message: FromSidebar) =>
      this.parts.reporter.run(() => this.receive(message)),
    );
  }

  /** The editor has destroyed the webview. With `isClosed`, its frame is gone too. */
  disconnect(isClosed = false): void {
    if (isClosed) this.frame = undefined;
    this.undelivered ??= [];
    this.watched = COORDINATOR;
    this.detach();
    this.watchTimeline(false);
    this.setKeyboard("elsewhere");
  }

  /** Posts a message now, or as soon as a webview is ready. */
  deliver(message: ToSidebar): void {
    if (this.undelivered) this.undelivered.push(message);
    else this.post(message);
  }

  choose(choices: Partial<SessionChoices>): void {
    this.choices = { ...this.choices, ...choices };
    this.deliver({ type: "choose", choices });
  }

  /** Starts a session with a first message. If that fails, the message goes back into the box for a new session. */
  async startSession(draft: Draft, choices: Partial<SessionChoices>, folder?: string): Promise<void> {
    const { sessions, project } = this.parts;
    let sent = false;
    try {
      const cwd = folder ?? (await project.pickFolder());
      if (cwd === undefined) return;
      const message = await this.messageFor(draft, cwd);
      const session = await sessions.start(cwd, choices);
      this.started = session.engine.id;
      await session.send(message);
      sent = true;
    } finally {
      if (!sent) {
        // This also closes a session that refused its first message, such as an unknown command.
        await sessions.clear();
        this.deliver({ type: "compose", to: COORDINATOR, draft });
      }
    }
  }

  /** A draft that is not sent goes back into its message box. */
  private async send(sessionId: string, to: string, draft: Draft): Promise<void> {
    try {
      const session = await this.parts.sessions.require(sessionId);
      const message = await this.messageFor(draft, session.tree.cwd);
      await session.send({ ...message, ...(to !== COORDINATOR && { to }) });
    } catch (error) {
      this.deliver({ type: "compose", sessionId, to, draft });
      throw error;
    }
  }

  private async messageFor(
    { text, images, attachments }: Draft,
    cwd: string,
  ): Promise<Pick<Draft, "text" | "images"> & { type: "message"; context: string[] }> {
    const mentioned = await expandMentions(text, this.parts.project, cwd);
    return { type: "message", text, images, context: [...attachments.map((one) => one.text), ...mentioned] };
  }

  /** The folder of the next session, unless the window has several and the user has not chosen. */
  private get folder(): string | undefined {
    const paths = this.parts.project.folderPaths;
    return paths.length === 1 ? paths[0] : paths.find((path) => path === this.chosenFolder);
  }

  private follow(session: EditorSession): void {
    const feed = new Feed(session.engine, (message) => this.post(message), this.parts.reporter.logWarning);
    this.feeds.set(session, feed);
    session.onEvent((event) => {
      feed.record(event);
      if (session === this.shown) this.timeline?.update();
    });
    session.onLive((event) => feed.stream(event));
    session.own({
      dispose: () => {
        feed.detach();
        this.feeds.delete(session);
      },
    });
  }

  private get feed(): Feed | undefined {
    return this.shown && this.feeds.get(this.shown);
  }

  private detach(): void {
    this.feed?.detach();
    this.shown = undefined;
  }

  private sendSnapshot(): void {
    const { sessions } = this.parts;
    this.detach();
    this.shown = sessions.current;
    const open = sessions.all.map(({ engine }) => engine.id);
    if (this.feed) this.feed.attach(this.watched, open);
    else this.post({ type: "snapshot", tree: undefined, open });
    this.sendList();
    this.watchTimeline(this.timeline !== undefined);
  }

  private sendList(): void {
    clearTimeout(this.listTimer);
    this.listTimer = undefined;
    const sessions = this.parts.sessions.list;
    const text = JSON.stringify(sessions);
    if (text !== this.sentList) this.post({ type: "sessions", sessions });
    this.sentList = text;
  }

  private watchTimeline(isShown: boolean): void {
    this.timeline?.close();
    const id = isShown ? this.shown?.engine.id : undefined;
    this.timeline =
      id === undefined
        ? undefined
        : new TimelineFeed(
            id,
            async () => (await loadEngine()).readEvents(id),
            (message) => this.post(message),
            this.parts.reporter.logWarning,
          );
  }

  private async sendPatch(agentId: string, path: string): Promise<void> {
    const tree = this.shown?.tree;
    const changes = tree?.landing.changes[agentId];
    const file = changes?.files.find((one) => one.path === path);
    if (!tree || !changes || !file) return;
    const { base, tip } = changes;
    const paths = pathsOf(file).map((one) => `:(top,literal)${one}`);
    const flags = ["--no-color", "--no-ext-diff", "--no-textconv", "--no-relative", "--find-renames"];
    const git = await this.parts.project.git(tree.cwd);
    const diff = await git
      .run(["diff", ...flags, base, tip, "--", ...paths])
      .catch(this.parts.reporter.logWarning);
    const text = diff && diff.stdout.length <= MAX_PATCH_BYTES ? diff.stdout.toString() : undefined;
    this.post({ type: "patch", tip, path, text });
  }

  private setKeyboard(use: KeyboardUse): void {
    this.keyboard = use;
    this.keyboardChanged.fire();
  }

  private post(message: ToSidebar): void {
    void this.frame?.webview.postMessage(message);
  }

  private async refresh(): Promise<void> {
    if (this.undelivered) return;
    await this.refreshes.run(async () =>
      this.post({
        type: "windowState",
        windowState: await readWindowState(this.parts, this.folder, this.choices.model),
      }),
    );
  }

  private async receive(message: FromSidebar): Promise<void> {
    const { sessions, project, window, reporter } = this.parts;
    switch (message.type) {
      case "ready":
        if (message.windowId !== undefined) window.identify(message.windowId).catch(reporter.logWarning);
        await sessions.restore();
        if (!this.isVisible) return;
        this.sentList = "";
        this.sendSnapshot();
        for (const waiting of this.undelivered ?? []) this.post(waiting);
        this.undelivered = undefined;
        return this.refresh();
      case "keyboard":
        return this.setKeyboard(this.isVisible ? message.use : "elsewhere");
      case "watch":
        this.watched = message.agentId;
        return this.feed?.watch(message.agentId);
      case "watchTimeline":
        return this.watchTimeline(message.isShown);
      case "readPatch":
        return this.sendPatch(message.agentId, message.path);
      case "choose": {
        const isSame = message.folder === this.chosenFolder && message.choices.model === this.choices.model;
        this.choices = message.choices;
        this.chosenFolder = message.folder;
        return isSame ? undefined : this.refresh();
      }
      case "select":
        return sessions.show(message.sessionId);
      case "submit":
        // Submissions take turns, so that a quick second message joins the session that the first one starts.
        return this.submissions.run(() => {
          const { to, draft } = message;
          const id =
            message.sessionId ?? (sessions.current?.engine.id === this.started ? this.started : undefined);
          return id === undefined
            ? this.startSession(draft, this.choices, this.folder)
            : this.send(id, to, draft);
        });
      case "command":
        return (await sessions.require(message.sessionId)).send(message.command);
      case "action":
        if (sidebarActions.includes(message.action)) await runCommand(message.action, message.target);
        return;
      case "complete": {
        const { word } = message;
        const cwd = sessions.current?.tree.cwd ?? this.folder;
        const completions = await this.complete(word, cwd === undefined ? project.folderPaths : [cwd]);
        this.post({ type: "completions", word, completions });
      }
    }
  }
}
