import type * as vscode from "vscode";
import { oneLine } from "../../../platform/text.js";
import type { JournalEvent } from "../../../protocol/events.js";
import { costOf, formatCost } from "../../../protocol/format.js";
import { describeOutcome } from "../../../protocol/landing.js";
import type { EditorSession } from "./editor-session.js";

type Line = [level: "debug" | "info" | "warn" | "error", text: string];

/** Logs what happens in a session, without its prompts or tool output. Tool calls show at the debug level. */
export function logEvents(session: EditorSession, log: vscode.LogOutputChannel): void {
  session.onEvent((event) => {
    const [level, text] = lineOf(event) ?? [];
    if (level && text) log[level](oneLine(text, 1000));
  });
}

function lineOf(event: JournalEvent): Line | undefined {
  switch (event.type) {
    case "session.ended":
      return [
        "info",
        `Session ${event.sessionId} ${event.status}, ${costOf({ ...event, estimatedUsd: event.reservedUsd ?? 0 })}`,
      ];
    case "notice":
      return [event.level === "warning" ? "warn" : event.level, event.text];
    case "agent.started":
      return [
        "info",
        `${event.agentId} started: ${event.agentType}, ${event.path}, thread ${event.threadId}, in ${event.cwd}`,
      ];
    case "agent.state":
      return event.hold && ["debug", `${event.agentId} ${event.state}: ${event.hold.reason}`];
    case "agent.ended":
      if (event.status === "failed") return ["error", `${event.agentId} failed: ${event.result}`];
      return [
        "info",
        `${event.agentId} ${event.status}, ${event.costUnknown ? "cost unknown" : `at most ${formatCost(event.costUsd)}`}`,
      ];
    case "request.ended":
      return event.fault === undefined ? undefined : ["warn", `${event.agentId}: ${event.fault}`];
    case "tool.started":
      return ["debug", `${event.agentId} ${event.tool} ${event.subject}`];
    case "permission.answered":
      return ["info", `${event.agentId} ${event.tool}: ${event.decision}, by ${event.by}`];
    case "landing.ended":
      return ["info", describeOutcome(event.outcome)];
    default:
      return undefined;
  }
}
