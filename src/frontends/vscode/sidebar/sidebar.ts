import * as vscode from "vscode";
import { Semaphore } from "../../../platform/async.js";
import { COORDINATOR } from "../../../protocol/agent.js";
import {
  emptyDraft,
  sidebarActions,
  type Draft,
  type FromSidebar,
  type KeyboardUse,
  type SessionChoices,
  type ToSidebar,
  type WindowState,
} from "../../../protocol/sidebar.js";
import { awaitsResume, demoIsOver } from "../../../protocol/status.js";
import type { ReviewComments } from "../review/comments.js";
import type { EditorSession } from "../session/editor-session.js";
import type { WindowSessions } from "../session/window-sessions.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { type Reporter, runCommand } from "../window/reporter.js";
import { Feed } from "./feed.js";
import { complete, expandMentions } from "./mentions.js";
import { loadPage } from "./page.js";

const VIEW = "skein.agents";

/** The extension's side of the sidebar. The editor destroys the webview whenever it is hidden. */
export class Sidebar implements vscode.WebviewViewProvider {
  private view: vscode.WebviewView | undefined;
  private badge: vscode.ViewBadge | undefined;
  /** Drafts for a webview that is not ready yet. Undefined while a webview is ready. */
  private undelivered: ToSidebar[] | undefined = [];
  private feed: Feed | undefined;
  /** The agent whose conversation is on screen. */
  private watched = COORDINATOR;
  private readonly refreshes = new Semaphore(1);
  private readonly submissions = new Semaphore(1);
  private readonly focusChanged = new vscode.EventEmitter<void>();

  keyboard: KeyboardUse = "elsewhere";
  /** A modal cannot be closed from code, so all sessions together show one at a time. */
  hasModal = false;
  /** Fires when `keyboard` changes or a modal has closed. */
  readonly onFocusChange = this.focusChanged.event;

  /** What the user has changed in the pickers. */
  choices: Partial<SessionChoices> = {};

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly sessions: WindowSessions,
    private readonly project: Project,
    private readonly comments: ReviewComments,
    private readonly reporter: Reporter,
  ) {
    const refresh = (): void => reporter.run(() => this.refresh());
    context.subscriptions.push(
      vscode.window.registerWebviewViewProvider(VIEW, this),
      sessions.onSwitch((session) => this.follow(session)),
      sessions.onSwitch(refresh),
      project.onChange(refresh),
      project.onKeyChange(refresh),
      comments.onChange(refresh),
    );
  }

  get isVisible(): boolean {
    return this.view?.visible ?? false;
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.badge = this.badge;
    view.webview.onDidReceiveMessage((message: FromSidebar) =>
      this.reporter.run(() => this.receive(message)),
    );
    view.onDidChangeVisibility(() => view.visible || this.webviewDestroyed());
    view.onDidDispose(() => {
      this.view = undefined;
      this.webviewDestroyed();
    });
    loadPage(view.webview, this.context.extensionUri, "sidebar");
  }

  async reveal(): Promise<void> {
    await vscode.commands.executeCommand(`${VIEW}.focus`);
  }

  /** Adds to a message box, and puts the caret there. */
  async compose(draft: Partial<Draft>, to = COORDINATOR): Promise<void> {
    await this.reveal();
    const session = await this.sessions.settled();
    // A demo that is over has no message box.
    if (to === COORDINATOR && session && demoIsOver(session.tree) && !session.isBusy)
      await this.sessions.clear();
    const message: ToSidebar = { type: "compose", to, draft: { ...emptyDraft, ...draft } };
    if (this.undelivered) this.undelivered.push(message);
    else this.post(message);
  }

  /**
   * Sends a draft to the open session, or with `fresh` to a new one, whose folder is asked for if in doubt.
   * A draft that is not sent goes back into the message box.
   */
  async submit(
    draft: Draft,
    to: string,
    fresh?: { choices: Partial<SessionChoices>; cwd?: string },
  ): Promise<void> {
    const { sessions, project } = this;
    let sent = false;
    try {
      const cwd = fresh ? (fresh.cwd ?? (await project.pickFolder())) : (await sessions.require()).tree.cwd;
      if (cwd === undefined) return;
      const { text, images, attachments } = draft;
      const context = [...attachments.map((one) => one.text), ...(await expandMentions(text, project, cwd))];
      const session = await (fresh ? sessions.start(cwd, fresh.choices) : sessions.require());
      await session.send({ type: "message", text, context, images, ...(to !== COORDINATOR && { to }) });
      sent = true;
    } finally {
      if (!sent) await this.compose(draft, to);
    }
  }

  setBadge(badge: vscode.ViewBadge | undefined): void {
    this.badge = badge;
    // The editor leaves the old number up when it is given no badge.
    if (this.view) this.view.badge = badge ?? { value: 0, tooltip: "" };
  }

  modalClosed(): void {
    this.hasModal = false;
    this.focusChanged.fire();
  }

  private follow(session: EditorSession | undefined): void {
    this.feed?.detach();
    const feed =
      session && new Feed(session.engine, (message) => this.post(message), this.reporter.logWarning);
    this.feed = feed;
    if (feed) {
      session.onEvent((event) => feed.record(event));
      session.onLive((event) => feed.stream(event));
      session.own({ dispose: () => feed.detach() });
    }
    if (!this.undelivered) this.sendSnapshot();
  }

  private sendSnapshot(): void {
    if (this.feed) this.feed.attach(this.watched);
    else this.post({ type: "snapshot", tree: undefined });
  }

  private webviewDestroyed(): void {
    this.undelivered ??= [];
    this.watched = COORDINATOR;
    this.feed?.detach();
    this.setKeyboard("elsewhere");
  }

  private setKeyboard(use: KeyboardUse): void {
    this.keyboard = use;
    this.focusChanged.fire();
  }

  private post(message: ToSidebar): void {
    void this.view?.webview.postMessage(message);
  }

  private async refresh(): Promise<void> {
    if (this.undelivered) return;
    await this.refreshes.run(async () =>
      this.post({ type: "windowState", windowState: await this.readWindowState() }),
    );
  }

  private async readWindowState(): Promise<WindowState> {
    const { project } = this;
    const tree = this.sessions.current?.tree;
    const cwd = tree?.cwd ?? project.folder;
    // The sidebar is drawn even if a read fails. The user sees the error when they dispatch.
    const { logWarning } = this.reporter;
    const [engine, source, key, history] = await Promise.all([
      loadEngine(),
      cwd === undefined ? undefined : project.setup(cwd).catch(logWarning),
      this.project.apiKey().catch(logWarning),
      tree ? [] : project.pastSessions().catch(logWarning),
    ]);
    const settings = source?.current.settings;
    const env = { ...process.env, ...source?.current.env };
    const needsKey = (settings?.provider ?? "anthropic") === "anthropic";
    return {
      hasFolder: project.folder !== undefined,
      hasKey: !needsKey || Boolean(key || env.ANTHROPIC_API_KEY || env.ANTHROPIC_AUTH_TOKEN),
      trusted: vscode.workspace.isTrusted,
      lacksCheck: settings !== undefined && !settings.checkCommand,
      defaults: settings && {
        model: settings.model,
        mode: settings.mode,
        permissionMode: settings.permissionMode,
        maxCostUsd: settings.maxCostUsd,
      },
      history: history ?? [],
      coldCacheUsd: tree && settings && awaitsResume(tree) ? engine.coldCacheCost(tree, settings) : undefined,
      comments: this.comments.countsByAgent(tree?.sessionId),
    };
  }

  private async receive(message: FromSidebar): Promise<void> {
    const { sessions, project } = this;
    switch (message.type) {
      case "ready":
        await sessions.restore();
        if (!this.isVisible) return;
        this.sendSnapshot();
        for (const draft of this.undelivered ?? []) this.post(draft);
        this.undelivered = undefined;
        return this.refresh();
      case "keyboard":
        return this.setKeyboard(this.isVisible ? message.use : "elsewhere");
      case "watch":
        this.watched = message.agentId;
        return this.feed?.watch(message.agentId);
      case "choose":
        this.choices = message.choices;
        return;
      case "submit":
        // Submissions take turns, so that a quick second message joins the session that the first one starts.
        return this.submissions.run(async () => {
          const fresh = (await sessions.settled()) ? undefined : { choices: this.choices };
          await this.submit(message.draft, message.to, fresh);
        });
      case "command":
        return (await sessions.require()).send(message.command);
      case "action":
        if (sidebarActions.includes(message.action)) await runCommand(message.action, message.target);
        return;
      case "complete": {
        const { word } = message;
        const cwd = sessions.current?.tree.cwd ?? project.folder;
        if (cwd !== undefined)
          this.post({ type: "completions", word, completions: await complete(word, project, cwd) });
      }
    }
  }
}
