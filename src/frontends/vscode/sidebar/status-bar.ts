import * as vscode from "vscode";
import { costOf, formatCost, plural } from "../../../protocol/format.js";
import { decisionsWaiting, describeStages, stageLabels, stageOf } from "../../../protocol/session-list.js";
import { countByStatus, headline, statusLabels } from "../../../protocol/status.js";
import type { Tree } from "../../../protocol/tree.js";
import type { WindowSessions } from "../session/window-sessions.js";
import type { Sidebar } from "./sidebar.js";

const REDRAW_MS = 100;

/** Keeps the status bar item, the view's badge, and the context key that the menus depend on up to date. */
export function showStatus(sessions: WindowSessions, sidebar: Sidebar): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("skein.status", vscode.StatusBarAlignment.Left);
  item.name = "Skein";
  item.command = "skein.agents.focus";
  let timer: NodeJS.Timeout | undefined;

  const draw = (): void => {
    timer = undefined;
    const trees = sessions.all.map(({ tree }) => tree);
    const shown = sessions.current?.tree;
    const others = trees.filter((tree) => tree !== shown);
    const waiting = trees.reduce((sum, tree) => sum + decisionsWaiting(tree), 0);
    sidebar.setBadge(
      waiting > 0 ? { value: waiting, tooltip: `${plural(waiting, "request")} waiting` } : undefined,
    );
    void vscode.commands.executeCommand("setContext", "skein.session", shown?.status);
    if (trees.length === 0) return item.hide();

    const icon = waiting > 0 ? "bell-dot" : shown?.status === "failed" ? "error" : "type-hierarchy-sub";
    const stages = others.map(stageOf);
    const urgent = stages.filter((stage) => stage === "needs-you").length;
    const elsewhere = urgent > 0 && `${plural(urgent, "other session")} ${urgent > 1 ? "need" : "needs"} you`;
    const parts = shown
      ? [headline(shown), costOf(shown), elsewhere].filter(Boolean)
      : [describeStages(stages)];
    item.text = `$(${icon}) Skein: ${parts.join(" · ")}`;
    item.tooltip = [
      ...(shown ? detailsOf(shown) : []),
      ...others.map((tree) => `${tree.title}: ${stageLabels[stageOf(tree)]}`),
    ].join("\n");
    item.backgroundColor = waiting > 0 ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    item.show();
  };
  return vscode.Disposable.from(
    item,
    sessions.onChange(() => (timer ??= setTimeout(draw, REDRAW_MS))),
    { dispose: () => clearTimeout(timer) },
  );
}

function detailsOf(tree: Tree): string[] {
  const counts = countByStatus(tree).map(([status, count]) => `${count} ${statusLabels[status]}`);
  return [tree.title, ...counts, `${costOf(tree)} of ${formatCost(tree.maxCostUsd)}`];
}
