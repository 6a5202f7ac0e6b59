import * as vscode from "vscode";
import { Semaphore } from "../../../platform/async.js";
import type { ToTimeline } from "../../../protocol/sidebar.js";
import { loadEngine } from "../window/engine.js";
import type { Reporter } from "../window/reporter.js";
import type { CurrentSession } from "../session/window-sessions.js";
import { loadPage } from "./page.js";

const UPDATE_MS = 1500;
/** Each update reads the whole journal, so a long one is read less often: a twentieth of the time at most. */
const REST_FACTOR = 20;

/** An editor tab with the open session's timeline. The webview does the audit, off the host's thread. */
export class Timeline implements vscode.Disposable {
  private panel: vscode.WebviewPanel | undefined;
  /** How much of which journal the webview has. */
  private sent: { sessionId?: string; events: number } = { events: 0 };
  private timer: NodeJS.Timeout | undefined;
  private restMs = UPDATE_MS;
  private readonly updates = new Semaphore(1);
  private readonly subscription: vscode.Disposable;

  constructor(
    private readonly root: vscode.Uri,
    private readonly current: CurrentSession,
    private readonly reporter: Reporter,
  ) {
    this.subscription = current.onChange(() => {
      if (this.panel?.visible) this.timer ??= setTimeout(() => this.update(), this.restMs);
    });
  }

  async show(): Promise<void> {
    await this.current.requireTree();
    if (this.panel) return this.panel.reveal();
    this.panel = vscode.window.createWebviewPanel(
      "skein.timeline",
      "Skein Timeline",
      vscode.ViewColumn.Active,
    );
    this.panel.iconPath = vscode.Uri.joinPath(this.root, "media", "icon.png");
    this.panel.onDidDispose(() => (this.panel = undefined));
    // All that it ever says is that it is ready.
    this.panel.webview.onDidReceiveMessage(() => {
      this.sent = { events: 0 };
      this.update();
    });
    loadPage(this.panel.webview, this.root, "timeline");
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.subscription.dispose();
    this.panel?.dispose();
  }

  private update(): void {
    this.timer = undefined;
    this.reporter.run(() =>
      this.updates.run(async () => {
        const sessionId = this.current.session?.id;
        const start = performance.now();
        const events = sessionId === undefined ? [] : await (await loadEngine()).readEvents(sessionId, {});
        this.restMs = Math.max(UPDATE_MS, (performance.now() - start) * REST_FACTOR);
        const from = sessionId === this.sent.sessionId ? this.sent.events : 0;
        this.sent = { sessionId, events: events.length };
        await this.panel?.webview.postMessage({ from, events: events.slice(from) } satisfies ToTimeline);
      }),
    );
  }
}
