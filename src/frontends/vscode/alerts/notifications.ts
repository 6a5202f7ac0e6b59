import { oneLine } from "../../../platform/text.js";
import { costOf, formatCost } from "../../../protocol/format.js";
import { describeOutcome } from "../../../protocol/landing.js";
import { describeFailures, pausedByFault } from "../../../protocol/status.js";
import { isAtCap } from "../../../protocol/tree.js";
import type { EditorSession } from "../session/editor-session.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import { isOn } from "../window/project.js";
import type { Buttons, Reporter } from "../window/reporter.js";

/** While neither view is visible, notifies the user when a session ends, pauses or needs them. */
export function showNotifications(session: EditorSession, sidebar: Sidebar, reporter: Reporter): void {
  const target = { sessionId: session.engine.id };
  const show: Buttons = { Show: ["openSession", target] };
  let now = { atCap: false, hasFault: false };
  session.onEvent((event) => {
    const { tree } = session;
    const before = now;
    const [stalled] = pausedByFault(tree);
    now = { atCap: isAtCap(tree), hasFault: stalled !== undefined };
    if (sidebar.isVisible || !isOn("notifications")) return;

    if (now.atCap && !before.atCap) {
      const text = `Skein has paused "${oneLine(tree.title, 60)}" at its ${formatCost(tree.maxCostUsd)} cap. Nothing is lost.`;
      reporter.tell("warning", text, { "Raise the Cap…": ["raiseCap", target] });
    } else if (stalled && !before.hasFault) {
      reporter.tell("warning", `Skein has paused: ${stalled.hold?.reason}`, {
        "Go On": ["resume", target],
        ...show,
      });
    } else if (event.type === "question.asked") {
      reporter.tell("info", `Skein asks: ${oneLine(event.title)}`, show);
    } else if (event.type === "landing.ended") {
      const { outcome } = event;
      reporter.tell(outcome.status === "landed" ? "info" : "warning", describeOutcome(outcome), show);
    } else if (event.type === "session.ended" && event.status === "completed") {
      const finished = `Skein has finished "${oneLine(tree.title, 60)}", for ${costOf(tree)}.`;
      const failures = describeFailures(tree);
      if (failures) reporter.tell("warning", `${finished} ${oneLine(failures, 300)}`, show);
      else reporter.tell("info", finished, show);
    } else if (event.type === "session.ended" && event.status === "failed") {
      reporter.tell("error", `Skein's task failed: ${oneLine(event.result)}`, show);
    }
  });
}
