import type * as vscode from "vscode";
import { oneLine } from "../../../platform/text.js";
import { costOf, formatCost } from "../../../protocol/format.js";
import { describeOutcome } from "../../../protocol/landing.js";
import { describeFailures, pausedByFault } from "../../../protocol/status.js";
import { isAtCap } from "../../../protocol/tree.js";
import type { Reporter } from "../window/reporter.js";
import type { CurrentSession } from "../session/window-sessions.js";
import { isOn } from "../window/settings.js";
import type { Sidebar } from "../sidebar/sidebar.js";

const SHOW = { Show: "agents.focus" };

/** Says what the sidebar would have shown, while it is out of sight. */
export function showNotifications(
  current: CurrentSession,
  sidebar: Sidebar,
  reporter: Reporter,
): vscode.Disposable {
  let before = { atCap: false, pausedByFault: false };
  return current.onEvent((event) => {
    const { tree } = current;
    if (!tree) return;
    const was = before;
    const [stalled] = pausedByFault(tree);
    before = { atCap: isAtCap(tree), pausedByFault: stalled !== undefined };
    if (sidebar.isVisible || !isOn("notifications")) return;

    if (before.atCap && !was.atCap) {
      const text = `Skein has paused at its ${formatCost(tree.maxCostUsd)} cap. Nothing is lost.`;
      reporter.tell("warning", text, { "Raise the Cap…": "raiseCap" });
    } else if (stalled && !was.pausedByFault) {
      reporter.tell("warning", `Skein has paused: ${stalled.hold?.reason}`, { "Go On": "resume", ...SHOW });
    } else if (event.type === "question.asked") {
      reporter.tell("info", `Skein asks: ${oneLine(event.title)}`, SHOW);
    } else if (event.type === "landing.ended") {
      reporter.tell(
        event.outcome.status === "landed" ? "info" : "warning",
        describeOutcome(event.outcome),
        SHOW,
      );
    } else if (event.type === "session.ended" && event.status === "completed") {
      const finished = `Skein has finished "${oneLine(tree.title, 60)}", for ${costOf(tree)}.`;
      const failures = describeFailures(tree);
      if (failures) reporter.tell("warning", `${finished} ${oneLine(failures, 300)}`, SHOW);
      else reporter.tell("info", finished, SHOW);
    } else if (event.type === "session.ended" && event.status === "failed") {
      reporter.tell("error", `Skein's task failed: ${oneLine(event.result)}`, SHOW);
    }
  });
}
