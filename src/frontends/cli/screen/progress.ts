import { oneLine } from "../../../platform/text.js";
import { COORDINATOR } from "../../../protocol/agent.js";
import { attemptsOf, factsOf } from "../../../protocol/attempts.js";
import type { JournalEvent, LiveEvent } from "../../../protocol/events.js";
import { costOf } from "../../../protocol/format.js";
import { describeOutcome, landingStepWords } from "../../../protocol/landing.js";
import {
  findAgent,
  labelOf,
  rootJobOf,
  waitingJobOf,
  type Notice,
  type Tree,
} from "../../../protocol/tree.js";
import type { Style } from "./output.js";

export interface ProgressLine {
  text: string;
  style?: Style;
  /** The live tree shows this, so only plain output needs the line. */
  inTree?: boolean;
}

const NOTICE_STYLES = { info: "dim", warning: "yellow", error: "red" } as const;

export function describeNotice({ text, level }: Pick<Notice, "text" | "level">): ProgressLine {
  return { text, style: NOTICE_STYLES[level] };
}

/** Formats an event as a progress line, or returns undefined to skip it. `tree` must already include the event. */
export function describeEvent(event: JournalEvent, tree: Tree): ProgressLine | undefined {
  const agent = "agentId" in event && event.agentId ? findAgent(tree, event.agentId) : undefined;
  const who = agent ? `[${oneLine(labelOf(agent), 60)}] ` : "";
  const step = (text: string): ProgressLine => ({ text: who + oneLine(text, 300), inTree: true });
  switch (event.type) {
    case "session.started": {
      const text = `Session ${event.sessionId} in ${event.cwd}`;
      return event.label ? { text: `${event.label}\n${text}`, style: "yellow" } : { text, style: "dim" };
    }
    case "notice":
      return describeNotice({ ...event, text: who + event.text });
    case "agent.started":
      return event.path === "root"
        ? undefined
        : step(`started (${[...new Set([event.agentType, event.path])].join(", ")})`);
    case "agent.state":
      // A job and its queue wait all the time, which says nothing.
      if (agent?.path === "job" || (event.state === "queued" && agent && waitingJobOf(tree, agent)))
        return undefined;
      return event.hold && step(event.hold.reason);
    case "agent.backgrounded":
      return step("moved to the background");
    case "agent.compacted":
      return step("compacted its conversation");
    case "agent.verdict":
      return step(`verdict: ${event.verdict}`);
    case "agent.cacheMissed":
      return { text: `${who}missed the cache: ${event.cause}`, style: "yellow" };
    case "agent.ended":
      if (event.agentId === COORDINATOR) return undefined;
      // A root job's result is the session's, which is printed at the end.
      if (agent?.path === "job" && (rootJobOf(tree) || event.status === "completed")) return undefined;
      if (event.status === "failed")
        return { text: `${who}failed: ${oneLine(event.result, 600)}`, style: "red" };
      return step(
        `${event.status === "killed" ? "stopped" : event.status}, ${costOf(agent ?? { ...event, estimatedUsd: 0 })}`,
      );
    case "tool.started":
      return step(`${event.tool} ${event.subject}`);
    case "tool.ended":
      return event.isError ? step(`${event.tool} gave an error`) : undefined;
    case "shell.ended":
      return step(event.summary);
    case "attempts.checked": {
      const attempt = attemptsOf(tree, event.jobId).find((one) => one.agent === agent);
      return attempt && { text: `${who}check: ${factsOf(tree, attempt, 0).check}` };
    }
    case "landing.progressed":
      return step(`${landingStepWords[event.step]}…`);
    case "landing.ended":
      return {
        text: describeOutcome(event.outcome),
        style: event.outcome.status === "landed" ? "green" : "yellow",
      };
    default:
      return undefined;
  }
}

/** Collects the coordinator's remarks while it works. Its last text is the result, which is printed separately. */
export class Narration {
  private streaming = "";
  private said = "";

  /** The text that `take` has not yet returned. */
  get current(): string {
    return this.said + this.streaming;
  }

  /** Returns a remark once an event shows that it was not the final result. */
  take(event: JournalEvent | LiveEvent, tree: Tree): string | undefined {
    if (!("agentId" in event) || event.agentId !== COORDINATOR) return undefined;
    if (event.type === "stream" && event.kind === "text") this.streaming += event.text;
    if (event.type === "transcript.grew") this.said += this.streaming;
    if (event.type === "transcript.grew" || event.type === "request.started") this.streaming = "";
    const waitsForOthers =
      event.type === "agent.state" && tree.agents.some(({ parentId, end }) => parentId && !end);
    if (event.type !== "tool.started" && event.type !== "request.started" && !waitsForOthers)
      return undefined;
    const remark = this.said.trim();
    this.said = "";
    return remark || undefined;
  }
}
