import * as vscode from "vscode";
import { COORDINATOR } from "../../../protocol/agent.js";
import {
  emptyDraft,
  type Draft,
  type KeyboardUse,
  type Pane,
  type SessionChoices,
} from "../../../protocol/sidebar.js";
import { demoIsOver } from "../../../protocol/status.js";
import { loadPage } from "./page.js";
import { SessionView } from "./session-view.js";
import type { WindowParts } from "./window-state.js";

const VIEW = "skein.agents";
const WIDE_VIEW = "skein.wide";

/** The sidebar, and the wide view in an editor tab. Both show the session that is on screen. */
export class Sidebar implements vscode.WebviewViewProvider, vscode.WebviewPanelSerializer {
  private readonly side: SessionView;
  private readonly wide: SessionView;
  private view: vscode.WebviewView | undefined;
  private panel: vscode.WebviewPanel | undefined;
  private badge: vscode.ViewBadge | undefined;
  private lastUsed: SessionView;
  private readonly focusChanged = new vscode.EventEmitter<void>();

  /** Fires when `keyboard` changes. */
  readonly onFocusChange = this.focusChanged.event;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly parts: WindowParts,
  ) {
    this.lastUsed = this.side = new SessionView(context, parts);
    this.wide = new SessionView(context, parts);
    for (const view of [this.side, this.wide])
      view.onKeyboardChange(() => {
        if (view.keyboard !== "elsewhere") this.lastUsed = view;
        this.focusChanged.fire();
      });
    context.subscriptions.push(
      vscode.window.registerWebviewViewProvider(VIEW, this),
      vscode.window.registerWebviewPanelSerializer(WIDE_VIEW, this),
    );
  }

  get isVisible(): boolean {
    return this.side.isVisible || this.wide.isVisible;
  }

  get keyboard(): KeyboardUse {
    return this.lastUsed.keyboard;
  }

  /** What the user has changed in the pickers. */
  get choices(): Partial<SessionChoices> {
    return this.front.choices;
  }

  /** The view that the user works in. */
  private get front(): SessionView {
    return this.lastUsed === this.wide && this.panel?.active ? this.wide : this.side;
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.badge = this.badge;
    this.side.connect(view);
    view.onDidChangeVisibility(() => view.visible || this.side.disconnect());
    view.onDidDispose(() => {
      this.view = undefined;
      this.side.disconnect(true);
    });
    loadPage(view.webview, this.context.extensionUri, "sidebar");
  }

  deserializeWebviewPanel(panel: vscode.WebviewPanel): Promise<void> {
    if (this.panel) panel.dispose();
    else this.fillPanel(panel);
    return Promise.resolve();
  }

  openWide(show?: { pane: Pane; expanded?: boolean }): void {
    if (this.panel) this.panel.reveal();
    else this.fillPanel(vscode.window.createWebviewPanel(WIDE_VIEW, "Skein", vscode.ViewColumn.Active));
    if (show) this.wide.deliver({ type: "showPane", ...show });
  }

  async reveal(): Promise<void> {
    if (this.front === this.wide) this.panel?.reveal();
    else await vscode.commands.executeCommand(`${VIEW}.focus`);
  }

  /** Adds to a message box, and puts the caret there. */
  async compose(draft: Partial<Draft>, to = COORDINATOR): Promise<void> {
    const { front } = this;
    const { sessions } = this.parts;
    await this.reveal();
    const tree = (await sessions.settled())?.tree;
    // A demo's script cannot take the user's own task, and a demo that is over has no message box.
    const hasContent = Object.keys(draft).length > 0;
    if (to === COORDINATOR && tree?.label !== undefined && (hasContent || demoIsOver(tree)))
      await sessions.clear();
    front.deliver({ type: "compose", to, draft: { ...emptyDraft, ...draft } });
  }

  startSession(draft: Draft, choices: Partial<SessionChoices>, cwd: string): Promise<void> {
    return this.front.startSession(draft, choices, cwd);
  }

  /** Sets the pickers for the next session. */
  choose(choices: Partial<SessionChoices>): void {
    for (const view of [this.side, this.wide]) view.choose(choices);
  }

  setBadge(badge: vscode.ViewBadge | undefined): void {
    this.badge = badge;
    // The editor leaves the old number up when it is given no badge.
    if (this.view) this.view.badge = badge ?? { value: 0, tooltip: "" };
  }

  private fillPanel(panel: vscode.WebviewPanel): void {
    const root = this.context.extensionUri;
    this.panel = panel;
    panel.iconPath = vscode.Uri.joinPath(root, "media", "icon.png");
    this.wide.connect(panel);
    panel.onDidChangeViewState(() => panel.visible || this.wide.disconnect());
    panel.onDidDispose(() => {
      this.panel = undefined;
      this.wide.disconnect(true);
    });
    loadPage(panel.webview, root, "wide");
  }
}
