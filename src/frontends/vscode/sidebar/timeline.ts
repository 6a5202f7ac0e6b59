import * as vscode from "vscode";
import { Semaphore } from "../../../platform/async.js";
import type { ToTimeline } from "../../../protocol/sidebar.js";
import type { EditorSession } from "../session/editor-session.js";
import { loadEngine } from "../window/engine.js";
import type { Reporter } from "../window/reporter.js";
import { loadPage } from "./page.js";

const UPDATE_MS = 1500;
/** Each update reads the whole journal, so updates are spaced to take a twentieth of the time at most. */
const DELAY_FACTOR = 20;

/** An editor tab with a session's timeline. The webview computes the audit, off the extension host's thread. */
export class Timeline {
  private panel: vscode.WebviewPanel | undefined;
  /** How much of which journal the webview has. */
  private sent: { sessionId?: string; events: number } = { events: 0 };
  private timer: NodeJS.Timeout | undefined;
  private delayMs = UPDATE_MS;
  private readonly updates = new Semaphore(1);
  private sessionId: string | undefined;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly reporter: Reporter,
  ) {
    context.subscriptions.push({ dispose: () => void this.panel?.dispose() });
  }

  follow(session: EditorSession | undefined): void {
    const schedule = (): void => {
      if (this.panel?.visible) this.timer ??= setTimeout(() => this.update(), this.delayMs);
    };
    this.sessionId = session?.engine.id;
    session?.onEvent(schedule);
    schedule();
  }

  show(): void {
    if (this.panel) return this.panel.reveal();
    const root = this.context.extensionUri;
    this.panel = vscode.window.createWebviewPanel(
      "skein.timeline",
      "Skein Timeline",
      vscode.ViewColumn.Active,
    );
    this.panel.iconPath = vscode.Uri.joinPath(root, "media", "icon.png");
    this.panel.onDidDispose(() => (this.panel = undefined));
    // The only message that this webview sends is "ready".
    this.panel.webview.onDidReceiveMessage(() => {
      this.sent = { events: 0 };
      this.update();
    });
    loadPage(this.panel.webview, root, "timeline");
  }

  private update(): void {
    this.timer = undefined;
    this.reporter.run(() =>
      this.updates.run(async () => {
        const { sessionId } = this;
        const start = performance.now();
        const events = sessionId === undefined ? [] : await (await loadEngine()).readEvents(sessionId, {});
        this.delayMs = Math.max(UPDATE_MS, (performance.now() - start) * DELAY_FACTOR);
        const from = sessionId === this.sent.sessionId ? this.sent.events : 0;
        this.sent = { sessionId, events: events.length };
        await this.panel?.webview.postMessage({ from, events: events.slice(from) } satisfies ToTimeline);
      }),
    );
  }
}
