import * as vscode from "vscode";
import { Semaphore } from "../../../platform/async.js";
import { COORDINATOR } from "../../../protocol/agent.js";
import {
  emptyDraft,
  sidebarActions,
  type SessionChoices,
  type Draft,
  type FromSidebar,
  type KeyboardUse,
  type ToSidebar,
} from "../../../protocol/sidebar.js";
import { demoIsOver } from "../../../protocol/status.js";
import { runCommand } from "../commands/table.js";
import { complete } from "./mentions.js";
import { submit, type Submission } from "../session/submit.js";
import { Feed } from "./feed.js";
import { loadPage } from "./page.js";
import { readSurroundings, type Sources } from "./surroundings.js";

const VIEW = "skein.agents";

/** The host's side of the sidebar. The editor destroys the webview whenever it is hidden. */
export class Sidebar implements vscode.WebviewViewProvider, vscode.Disposable {
  private view: vscode.WebviewView | undefined;
  private badge: vscode.ViewBadge | undefined;
  /** Drafts for a webview that is not ready yet. Absent while one is. */
  private undelivered: ToSidebar[] | undefined = [];
  private readonly feed: Feed;
  private readonly subscriptions: vscode.Disposable[];
  private readonly refreshes = new Semaphore(1);
  private readonly submissions = new Semaphore(1);
  private readonly keyboardChanged = new vscode.EventEmitter<void>();

  keyboard: KeyboardUse = "elsewhere";
  readonly onKeyboard = this.keyboardChanged.event;

  /** What the pickers say, where the user has changed them. */
  choices: Partial<SessionChoices> = {};

  constructor(private readonly parts: Sources & { root: vscode.Uri }) {
    const { current, project, apiKey, comments, reporter } = parts;
    const refresh = (): void => reporter.run(() => this.refresh());
    this.feed = new Feed(
      (message) => this.post(message),
      (error) => reporter.log.warn(String(error)),
    );
    this.subscriptions = [
      vscode.window.registerWebviewViewProvider(VIEW, this),
      current.onSwitch(() => this.feed.follow(current.session)),
      current.onEvent((event) => this.feed.record(event)),
      current.onLive((event) => this.feed.stream(event)),
      current.onSwitch(refresh),
      project.onChange(refresh),
      apiKey.onChange(refresh),
      comments.onChange(refresh),
    ];
  }

  get isVisible(): boolean {
    return this.view?.visible ?? false;
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.badge = this.badge;
    view.webview.onDidReceiveMessage((message: FromSidebar) =>
      this.parts.reporter.run(() => this.receive(message)),
    );
    view.onDidChangeVisibility(() => view.visible || this.gone());
    view.onDidDispose(() => {
      this.view = undefined;
      this.gone();
    });
    loadPage(view.webview, this.parts.root, "sidebar");
  }

  async reveal(): Promise<void> {
    await vscode.commands.executeCommand(`${VIEW}.focus`);
  }

  /** Adds to a message box, and puts the caret there. */
  async compose(draft: Partial<Draft>, to = COORDINATOR): Promise<void> {
    const { current } = this.parts;
    await this.reveal();
    const tree = (await current.settled())?.tree;
    // A demo that is over has no message box.
    if (to === COORDINATOR && tree && demoIsOver(tree) && !current.isBusy) await current.clear();
    const message: ToSidebar = { type: "compose", to, draft: { ...emptyDraft, ...draft } };
    if (this.undelivered) this.undelivered.push(message);
    else this.post(message);
  }

  /** What cannot be sent goes back into the message box. */
  async submit(submission: Submission): Promise<void> {
    let sent = false;
    try {
      sent = await submit(this.parts.current, this.parts.project, submission);
    } finally {
      if (!sent) await this.compose(submission.draft, submission.to);
    }
  }

  setBadge(badge: vscode.ViewBadge | undefined): void {
    this.badge = badge;
    // The editor leaves the old number up when it is given no badge.
    if (this.view) this.view.badge = badge ?? { value: 0, tooltip: "" };
  }

  dispose(): void {
    for (const subscription of this.subscriptions) subscription.dispose();
  }

  private gone(): void {
    this.undelivered ??= [];
    this.feed.detach();
    this.setKeyboard("elsewhere");
  }

  private setKeyboard(use: KeyboardUse): void {
    this.keyboard = use;
    this.keyboardChanged.fire();
  }

  private post(message: ToSidebar): void {
    void this.view?.webview.postMessage(message);
  }

  private async refresh(): Promise<void> {
    if (this.undelivered) return;
    await this.refreshes.run(async () =>
      this.post({ type: "surroundings", surroundings: await readSurroundings(this.parts) }),
    );
  }

  private async receive(message: FromSidebar): Promise<void> {
    const { current, project } = this.parts;
    switch (message.type) {
      case "ready":
        await current.restore();
        if (!this.isVisible) return;
        this.feed.attach();
        for (const draft of this.undelivered ?? []) this.post(draft);
        this.undelivered = undefined;
        return this.refresh();
      case "keyboard":
        return this.setKeyboard(this.isVisible ? message.use : "elsewhere");
      case "watch":
        return this.feed.watch(message.agentId);
      case "choose":
        this.choices = message.choices;
        return;
      case "submit":
        // In turn, so that a second quick message joins the session that the first one starts.
        return this.submissions.run(async () => {
          const isOpen = await current.settled();
          await this.submit({ ...message, fresh: isOpen ? undefined : { choices: this.choices } });
        });
      case "command":
        return current.send(message.command);
      case "action":
        if (sidebarActions.includes(message.action)) await runCommand(message.action, message.target);
        return;
      case "complete": {
        const { word } = message;
        const cwd = current.tree?.cwd ?? project.folder;
        if (cwd !== undefined)
          this.post({ type: "completions", word, completions: await complete(word, project, cwd) });
      }
    }
  }
}
