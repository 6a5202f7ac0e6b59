import * as vscode from "vscode";
import { costOf, formatCost, plural } from "../../../protocol/format.js";
import { distinctRequests } from "../../../protocol/request-display.js";
import { countByStatus, headline, pausedByFault, statusLabels } from "../../../protocol/status.js";
import { isAtCap, type Tree } from "../../../protocol/tree.js";
import type { EditorSession } from "../session/editor-session.js";
import type { Sidebar } from "./sidebar.js";

const REDRAW_MS = 100;

/** The status bar item, the view's badge, and the context key that the menus depend on. */
export class StatusBar {
  private readonly item = vscode.window.createStatusBarItem("skein.status", vscode.StatusBarAlignment.Left);
  private timer: NodeJS.Timeout | undefined;

  constructor(
    context: vscode.ExtensionContext,
    private readonly sidebar: Sidebar,
  ) {
    this.item.name = "Skein";
    this.item.command = "skein.agents.focus";
    context.subscriptions.push(this.item, { dispose: () => clearTimeout(this.timer) });
  }

  follow(session: EditorSession | undefined): void {
    const schedule = (): unknown => (this.timer = setTimeout(() => this.draw(session?.tree), REDRAW_MS));
    clearTimeout(this.timer);
    schedule();
    session?.onEvent(() => this.timer ?? schedule());
  }

  private draw(tree: Tree | undefined): void {
    const { item } = this;
    this.timer = undefined;
    const waiting = tree ? decisionsWaiting(tree) : 0;
    this.sidebar.setBadge(
      waiting > 0 ? { value: waiting, tooltip: `${plural(waiting, "request")} waiting` } : undefined,
    );
    void vscode.commands.executeCommand("setContext", "skein.session", tree?.status);
    if (!tree) return item.hide();

    const counts = countByStatus(tree).map(([status, count]) => `${count} ${statusLabels[status]}`);
    const icon = waiting > 0 ? "bell-dot" : tree.status === "failed" ? "error" : "type-hierarchy-sub";
    item.text = `$(${icon}) Skein: ${headline(tree)} · ${costOf(tree)}`;
    item.tooltip = [tree.title, ...counts, `${costOf(tree)} of ${formatCost(tree.maxCostUsd)}`].join("\n");
    item.backgroundColor = waiting > 0 ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    item.show();
  }
}

function decisionsWaiting(tree: Tree): number {
  return (
    distinctRequests(tree).length +
    tree.questions.length +
    Number(isAtCap(tree)) +
    Number(pausedByFault(tree).length > 0)
  );
}
