/** What a script returns. Parts combine in a list: `[think("…"), say("…"), call("Read", {…}), delay(50)]`. */
import { createHash } from "node:crypto";
import type { Block } from "./api-types.js";

export interface ReplyPart {
  content?: Block[];
  /** By default `tool_use` if there is a call, and otherwise `end_turn`. */
  stopReason?: string;
  /** Before the response starts. */
  delayMs?: number;
  /** Between streamed events. */
  paceMs?: number;
  /** Awaited after the first event, when the cache entry is readable and the input is billed. */
  hold?: Promise<unknown>;
  headers?: Record<string, string>;
  fault?: Fault;
  /** The reply reports no usage, as from some gateways and local servers. It is billed all the same. */
  lacksUsage?: boolean;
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
export const withoutUsage = (): ReplyPart => ({ lacksUsage: true });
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

export type Fault =
  | { kind: "http"; status: number; message?: string; errorCode?: string }
  /** These faults replace the response, and are not billed. */
  | { kind: "web-page" | "reset" }
  /** These faults happen after `after` events have been sent. The default is half-way through. */
  | { kind: "error-event" | "drop" | "close" | "stall"; after?: number };

export function httpError(
  status: number,
  {
    message,
    retryAfter,
    headers,
  }: { message?: string; retryAfter?: number; headers?: Record<string, string> } = {},
): ReplyPart {
  return {
    fault: { kind: "http", status, message },
    headers: { ...(retryAfter === undefined ? {} : { "retry-after": String(retryAfter) }), ...headers },
  };
}

/** The `anthropic-ratelimit-*` headers of one limit, for a reply or an error. */
export function rateLimit(
  what: "requests" | "tokens" | "input-tokens" | "output-tokens",
  { limit = 1000, remaining, resetInMs }: { limit?: number; remaining: number; resetInMs: number },
): ReplyPart {
  return withHeaders({
    [`anthropic-ratelimit-${what}-limit`]: String(limit),
    [`anthropic-ratelimit-${what}-remaining`]: String(remaining),
    [`anthropic-ratelimit-${what}-reset`]: new Date(Date.now() + resetInMs).toISOString(),
  });
}

export const spendLimit = (errorCode = "enforced_spend_limit_reached"): ReplyPart => ({
  fault: { kind: "http", status: 429, errorCode, message: "You have reached your spend limit." },
});
/** A 200 with HTML, as from a sign-in portal or a wrong base URL. */
export const webPage = (): ReplyPart => ({ fault: { kind: "web-page" } });
/** The connection closes before any response. */
export const reset = (): ReplyPart => ({ fault: { kind: "reset" } });
/** An `overloaded_error` event in mid-stream. */
export const errorEvent = (after?: number): ReplyPart => ({ fault: { kind: "error-event", after } });
/** The connection breaks. */
export const drop = (after?: number): ReplyPart => ({ fault: { kind: "drop", after } });
/** The response ends cleanly, before its message does. */
export const closeEarly = (after?: number): ReplyPart => ({ fault: { kind: "close", after } });
/** Nothing more is sent, until the client hangs up. */
export const stall = (after?: number): ReplyPart => ({ fault: { kind: "stall", after } });

export interface RandomFaults {
  /** The share of requests that fail, from 0 to 1. */
  rate: number;
  seed: number;
  /** What to choose among. By default a 429, a 529, an error event, a drop, an early close and a stall. */
  among?: Reply[];
}

/** The same seed fails the same request numbers in the same ways. */
export function randomFault({ rate, seed, among }: RandomFaults, requestNumber: number): Reply | undefined {
  const dice = createHash("sha1").update(`${seed} ${requestNumber}`).digest();
  if (dice.readUInt32BE(0) / 2 ** 32 >= rate) return undefined;
  const faults = among ?? [
    httpError(429, { retryAfter: 0 }),
    httpError(529),
    errorEvent(),
    drop(),
    closeEarly(),
    stall(),
  ];
  return faults[dice.readUInt32BE(4) % faults.length];
}
