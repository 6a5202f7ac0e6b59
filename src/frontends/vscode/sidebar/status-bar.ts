import * as vscode from "vscode";
import { distinctRequests } from "../../../protocol/request-display.js";
import { costOf, formatCost, plural } from "../../../protocol/format.js";
import { pausedByFault, headline, statusLabels, countByStatus } from "../../../protocol/status.js";
import { isAtCap, type Tree } from "../../../protocol/tree.js";
import type { CurrentSession } from "../session/window-sessions.js";
import type { Sidebar } from "./sidebar.js";

const REDRAW_MS = 100;

/** The status bar item, the view's badge, and the context keys behind the menus. */
export function showStatus(current: CurrentSession, sidebar: Sidebar): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("skein.status", vscode.StatusBarAlignment.Left);
  item.name = "Skein";
  item.command = "skein.agents.focus";
  let timer: NodeJS.Timeout | undefined;

  const draw = (): void => {
    timer = undefined;
    const { tree } = current;
    const waiting = tree ? decisionsWaiting(tree) : 0;
    sidebar.setBadge(
      waiting > 0 ? { value: waiting, tooltip: `${plural(waiting, "request")} waiting` } : undefined,
    );
    void vscode.commands.executeCommand("setContext", "skein.session", tree?.status);
    if (!tree) return item.hide();

    const words = countByStatus(tree).map(([standing, count]) => `${count} ${statusLabels[standing]}`);

    const icon = waiting > 0 ? "bell-dot" : tree.status === "failed" ? "error" : "type-hierarchy-sub";

    item.text = `$(${icon}) Skein: ${headline(tree)} · ${costOf(tree)}`;
    item.tooltip = [tree.title, ...words, `${costOf(tree)} of ${formatCost(tree.maxCostUsd)}`].join("\n");
    item.backgroundColor = waiting > 0 ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    item.show();
  };
  return vscode.Disposable.from(
    item,
    current.onChange(() => (timer ??= setTimeout(draw, REDRAW_MS))),
    { dispose: () => clearTimeout(timer) },
  );
}

function decisionsWaiting(tree: Tree): number {
  return (
    distinctRequests(tree).length +
    tree.questions.length +
    Number(isAtCap(tree)) +
    Number(pausedByFault(tree).length > 0)
  );
}
