/** Turns a scripted reply into a response, whole or streamed: cut at `max_tokens`, with ids, signatures and faults. */
import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { BYTES_PER_TOKEN, tokensIn, type Block, type Usage } from "./api-types.js";
import { extend, sign } from "./prompt.js";
import type { Frame, OutputBlock } from "./protocol.js";
import type { Fault, ReplyPart } from "./replies.js";

export interface Output {
  written: OutputBlock[];
  stopReason: string;
  /** The digest of the prompt with this reply at its end. */
  digest: string;
}

export const isCall = ({ type }: Block): boolean => type === "tool_use" || type === "server_tool_use";

export const newId = (prefix: string): string => `${prefix}_${randomUUID().replaceAll("-", "").slice(0, 24)}`;

function payloadOf(block: Block): string {
  if (isCall(block)) return JSON.stringify(block.input);
  return (block.type === "thinking" ? block.thinking : block.type === "text" ? block.text : "") ?? "";
}

function cut(block: Block, tokens: number): OutputBlock {
  const bytes = Buffer.from(payloadOf(block)).subarray(0, tokens * BYTES_PER_TOKEN);
  // In stream mode the decoder holds back a character that the cut split.
  const payload = new TextDecoder().decode(bytes, { stream: true });
  return {
    block: { ...block, ...(isCall(block) ? { input: {} } : { [block.type]: payload }) },
    payload,
    tokens,
    isCut: true,
  };
}

export function compose(reply: ReplyPart, promptDigest: string, maxTokens: number): Output {
  const content = reply.content ?? [];
  const natural = content.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn";
  const output: Output = { written: [], stopReason: reply.stopReason ?? natural, digest: promptDigest };
  let left = maxTokens;
  for (const scripted of content) {
    const prefix = scripted.type === "tool_use" ? "toolu" : "srvtoolu";
    const block = isCall(scripted) ? { ...scripted, id: scripted.id ?? newId(prefix) } : scripted;
    const payload = payloadOf(block);
    const tokens = tokensIn(payload);
    if (tokens > left) output.stopReason = "max_tokens";
    if (tokens > left && left === 0) break;
    const written = tokens > left ? cut(block, left) : { block, payload, tokens };
    written.block = sign(output.digest, written.block);
    output.digest = extend(output.digest, written.block);
    output.written.push(written);
    if (tokens > left) break;
    left -= tokens;
  }
  return output;
}

export function usageOf(input: Usage, written: OutputBlock[]): Usage {
  const tokens = written.reduce((sum, { tokens }) => sum + tokens, 0);
  const count = (tool: string): number =>
    written.filter(({ block }) => block.type === "server_tool_use" && block.name === tool).length;
  const server_tool_use = {
    web_search_requests: count("web_search"),
    web_fetch_requests: count("web_fetch"),
  };
  return { ...input, output_tokens: tokens, server_tool_use };
}

export interface Delivery {
  response: ServerResponse;
  reply: ReplyPart;
  /** The usage before any output, and at the end. */
  input: Usage;
  usage: Usage;
  errorFrame: string;
  hungUp: AbortSignal;
  /** Called with what has been generated so far, before the client can see it. */
  meter(usage: Usage): void;
}

/** Sends `unsent`, then breaks the response. A stall leaves it open. */
function injectFault({ response, errorFrame }: Delivery, { kind }: Fault, unsent: string): void {
  if (kind === "error-event") response.end(unsent + errorFrame);
  else if (kind === "close") response.end(unsent);
  else response.write(unsent, () => kind === "drop" && response.destroy());
}

export async function deliverStream(delivery: Delivery, frames: Frame[]): Promise<void> {
  const { response, reply, input, usage, hungUp } = delivery;
  const { fault } = reply;
  const after = (fault && "after" in fault ? fault.after : undefined) ?? Math.floor(frames.length / 2);
  const sent = fault ? frames.slice(0, Math.min(after, frames.length - 1)) : frames;

  response.writeHead(200, { "content-type": "text/event-stream", ...reply.headers });
  let unsent = "";
  let generated = 0;
  for (const frame of sent) {
    const { text, tokens = 0, isFinal } = frame;
    generated += tokens;
    delivery.meter(isFinal ? usage : { ...input, output_tokens: Math.round(generated) });
    unsent += text;
    const hold = frame === sent[0] ? reply.hold : undefined;
    // With nothing to wait for, the whole reply is one write.
    if (!hold && !(reply.paceMs && tokens)) continue;
    response.write(unsent);
    unsent = "";
    await (hold ?? sleep(reply.paceMs));
    if (hungUp.aborted) return;
  }
  if (fault) injectFault(delivery, fault, unsent);
  else response.end(unsent);
}

export async function deliverWhole(delivery: Delivery, whole: object): Promise<void> {
  const { response, reply, usage } = delivery;
  const body = JSON.stringify(whole);
  delivery.meter(usage);
  await reply.hold;
  response.writeHead(200, { "content-type": "application/json", ...reply.headers });
  if (reply.fault) injectFault(delivery, reply.fault, body.slice(0, body.length / 2));
  else response.end(body);
}
