/** What a script returns. Parts combine in a list: `[think("…"), say("…"), call("Read", {…}), delay(50)]`. */
import type { Fault } from "./faults.js";
import type { Block } from "./wire.js";

export interface ReplyPart {
  content?: Block[];
  /** By default `tool_use` if there is a call, and otherwise `end_turn`. */
  stopReason?: string;
  /** Before the response starts. */
  delayMs?: number;
  /** Between streamed events. */
  paceMs?: number;
  /** Awaited after `message_start`, when the cache entry is readable and the input is billed. */
  hold?: Promise<unknown>;
  headers?: Record<string, string>;
  fault?: Fault;
  /** Served byte for byte in place of a composed reply. Only its input is billed. */
  recorded?: string;
}

/** A string is short for `say(…)`. */
export type Reply = string | ReplyPart | Reply[];

export const blocks = (...content: Block[]): ReplyPart => ({ content });
export const say = (text: string): ReplyPart => blocks({ type: "text", text });
export const think = (thinking: string): ReplyPart => blocks({ type: "thinking", thinking });
export const thinkRedacted = (): ReplyPart => blocks({ type: "redacted_thinking" });
export const call = (name: string, input: unknown = {}): ReplyPart =>
  blocks({ type: "tool_use", name, input });
export const calls = (name: string, inputs: unknown[]): Reply => inputs.map((input) => call(name, input));
export const stopWith = (stopReason: string): ReplyPart => ({ stopReason });
export const delay = (delayMs: number): ReplyPart => ({ delayMs });
export const pace = (paceMs: number): ReplyPart => ({ paceMs });
export const holdAfterStart = (hold: Promise<unknown>): ReplyPart => ({ hold });
export const withHeaders = (headers: Record<string, string>): ReplyPart => ({ headers });
export const recorded = (body: string): ReplyPart => ({ recorded: body });

export function combine(reply: Reply): ReplyPart {
  if (typeof reply === "string") return say(reply);
  if (!Array.isArray(reply)) return reply;
  return reply.map(combine).reduce<ReplyPart>(
    (whole, part) => ({
      ...whole,
      ...part,
      content: [...(whole.content ?? []), ...(part.content ?? [])],
      headers: { ...whole.headers, ...part.headers },
    }),
    {},
  );
}
