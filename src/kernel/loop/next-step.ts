import type { Conversation } from "./conversation.js";
import type { RepeatDetector } from "./repeat-detector.js";

const MOST_CUT_OFFS = 6;

export type NextStep =
  | { next: "request" }
  /** The API returned `pause_turn`. The history must be sent back with nothing added. */
  | { next: "resend" }
  | { next: "nudge"; text: string; repeats?: "warn" }
  /** The agent is stuck in a loop. `text` is what it is told if the user lets it go on. */
  | { next: "pause"; reason: string; text: string }
  | { next: "rest"; status: "reported" | "silent" }
  | { next: "fail"; reason: string };

/**
 * Decides what to do once every call has its result. It depends only on the transcript, so a restarted loop does what
 * the previous one would have done.
 */
export function nextStep({ lastReply, report, nudges, turns, repeats, isFinished }: Conversation): NextStep {
  if (isFinished) return { next: "rest", status: "reported" };
  if (nudges > MOST_CUT_OFFS)
    return { next: "fail", reason: `Its reply was cut off ${nudges} times in a row.` };
  if (!lastReply) {
    const blocks = turns.slice(-2).flatMap(({ content }) => content);
    const isResolved = (id: string): boolean =>
      blocks.some((block) => "tool_use_id" in block && block.tool_use_id === id);
    if (blocks.some((block) => block.type === "server_tool_use" && !isResolved(block.id)))
      return { next: "resend" };
    return repeats.verdict ? stepForLoop(repeats.verdict) : { next: "request" };
  }
  switch (lastReply.stopReason) {
    case "end_turn":
    case "stop_sequence":
    case "tool_use":
      if (report.trim()) return { next: "rest", status: "reported" };
      if (nudges > 0) return { next: "rest", status: "silent" };
      return { next: "nudge", text: "Your reply was empty. Go on with the task, or say what you have done." };
    case "max_tokens":
      return {
        next: "nudge",
        text: "Your reply was cut off at the length limit. Go on from exactly where it stopped.",
      };
    case "pause_turn":
      return { next: "resend" };
    case "refusal":
      return { next: "fail", reason: `The model refused to go on. ${lastReply.explanation ?? ""}`.trim() };
    default:
      return { next: "fail", reason: `The model stopped with the reason "${lastReply.stopReason}".` };
  }
}

function stepForLoop({ action, tools, turns }: NonNullable<RepeatDetector["verdict"]>): NextStep {
  const what = `repeated earlier calls (${tools}) for ${turns} turns, with the same results`;
  const text = `You have ${what}. Try something different, or stop and report what blocks you.`;
  return action === "warn"
    ? { next: "nudge", text, repeats: action }
    : { next: "pause", text, reason: `It has ${what}. Send it a message with advice, or stop it.` };
}

/** Whether a reply with this stop reason can be acted on. The tool calls of other replies never run. */
export function isUsable(stopReason: string): boolean {
  return ["end_turn", "stop_sequence", "tool_use", "max_tokens", "pause_turn"].includes(stopReason);
}
