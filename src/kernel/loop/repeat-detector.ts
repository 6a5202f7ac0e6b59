import { createHash } from "node:crypto";
import { textOf, type ToolCallBlock, type ToolResultBlock } from "../model/messages.js";

/** The agent is warned after this many turns that only repeat earlier calls. */
const WARN_AFTER = 3;
/** The agent is paused after this many. */
const PAUSE_AFTER = 8;

export interface FinishedCall {
  call: ToolCallBlock;
  result: ToolResultBlock;
}

/** Detects an agent that is stuck in a loop: its turns only repeat earlier calls and get the same results. */
export class RepeatDetector {
  private readonly seen = new Set<string>();
  private turns = 0;
  private wasWarned = false;
  private tools: string[] = [];

  /** What to say or do before the next request, if anything. */
  get verdict(): { action: "warn" | "pause"; tools: string; turns: number } | undefined {
    const found = { tools: this.tools.join(", "), turns: this.turns };
    if (this.turns >= PAUSE_AFTER) return { action: "pause", ...found };
    return this.turns >= WARN_AFTER && !this.wasWarned ? { action: "warn", ...found } : undefined;
  }

  addTurn(finished: FinishedCall[]): void {
    // Waiting again for a slow task is not a loop.
    const counted = finished.filter(({ call }) => call.name !== "TaskOutput" || isPoll(call.input));
    if (counted.length === 0) return;
    const prints = counted.map(fingerprint);
    if (prints.every((print) => this.seen.has(print))) this.turns++;
    else this.reset();
    for (const print of prints) this.seen.add(print);
    this.tools = [...new Set(counted.map(({ call }) => call.name))];
  }

  warned(): void {
    this.wasWarned = true;
  }

  reset(): void {
    this.turns = 0;
    this.wasWarned = false;
  }
}

function isPoll(input: unknown): boolean {
  return (input as { block?: unknown } | null)?.block === false;
}

/** Ignores what differs on every run: the call's description, its id in a file name, and an error's numbers. */
function fingerprint({ call, result }: FinishedCall): string {
  const text = textOf(result.content).replaceAll(call.id, "");
  const input = { ...(call.input as object), description: undefined };
  const attachments = Array.isArray(result.content) ? result.content : [];
  const parts = [call.name, input, result.is_error ? text.replace(/\d+/g, "0") : text, attachments];
  return createHash("sha256").update(JSON.stringify(parts)).digest("base64");
}
