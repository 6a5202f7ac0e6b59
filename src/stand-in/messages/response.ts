/** Turns a scripted reply into a response, whole or streamed: cut at `max_tokens`, with ids, signatures and faults. */
import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { BYTES_PER_TOKEN, tokensIn, type Block, type Usage } from "./api-types.js";
import { errorBody, sendJson } from "./http.js";
import { extend, sign } from "./prompt.js";
import type { Fault, ReplyPart } from "./replies.js";

export interface OutputBlock {
  block: Block;
  /** What is streamed in deltas: its text, its thinking, or its input as JSON, which a cut leaves partial. */
  payload: string;
  tokens: number;
}

export interface Output {
  written: OutputBlock[];
  stopReason: string;
  /** The digest of the prompt with this reply at its end. */
  digest: string;
}

const isCall = ({ type }: Block): boolean => type === "tool_use" || type === "server_tool_use";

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

export interface Delivery {
  response: ServerResponse;
  reply: ReplyPart;
  output: Output;
  /** The message's fields that do not depend on its content. */
  envelope: object;
  input: Usage;
  hungUp: AbortSignal;
  /** Called with what has been generated so far, before the client can see it. */
  meter(usage: Usage): void;
}

interface StreamEvent {
  data: { type: string; [field: string]: unknown };
  /** The share of the reply's tokens that it carries. */
  tokens?: number;
}

/** Deltas hold whole characters, because the service never splits one. */
const DELTA = /[^]{1,48}/gu;

function usageOf(input: Usage, written: OutputBlock[]): Usage {
  const tokens = written.reduce((sum, { tokens }) => sum + tokens, 0);
  const count = (tool: string): number =>
    written.filter(({ block }) => block.type === "server_tool_use" && block.name === tool).length;
  const server_tool_use = {
    web_search_requests: count("web_search"),
    web_fetch_requests: count("web_fetch"),
  };
  return { ...input, output_tokens: tokens, server_tool_use };
}

function blockEvents({ block, payload, tokens }: OutputBlock, index: number): StreamEvent[] {
  const event = (type: string, fields?: object): StreamEvent => ({
    data: { type: `content_block_${type}`, index, ...fields },
  });
  const streamed = (empty: object, type: string, field: string, ...closing: object[]): StreamEvent[] => [
    event("start", { content_block: { ...block, ...empty } }),
    ...[...(payload.match(DELTA) ?? [])].map((part, _, parts) => ({
      ...event("delta", { delta: { type, [field]: part } }),
      tokens: tokens / parts.length,
    })),
    ...closing.map((delta) => event("delta", { delta })),
    event("stop"),
  ];
  if (isCall(block)) return streamed({ input: {} }, "input_json_delta", "partial_json");
  if (block.type === "text") return streamed({ text: "" }, "text_delta", "text");
  if (block.type !== "thinking") return [event("start", { content_block: block }), event("stop")];
  const signature = { type: "signature_delta", signature: block.signature };
  return streamed({ thinking: "", signature: "" }, "thinking_delta", "thinking", signature);
}

const frame = (data: object): string =>
  `event: ${(data as StreamEvent["data"]).type}\ndata: ${JSON.stringify(data)}\n\n`;

/** Sends `unsent`, then breaks the response. A stall leaves it open. */
function injectFault(response: ServerResponse, { kind }: Fault, unsent: string): void {
  if (kind === "error-event") response.end(unsent + frame(errorBody(529, "Overloaded")));
  else if (kind === "close") response.end(unsent);
  else response.write(unsent, () => kind === "drop" && response.destroy());
}

export async function deliverStream(delivery: Delivery): Promise<void> {
  const { response, reply, output, envelope, input, hungUp } = delivery;
  const usage = usageOf(input, output.written);
  const message = { ...envelope, content: [], stop_reason: null, usage: input };
  const delta = { stop_reason: output.stopReason, stop_sequence: null, stop_details: null };
  const { cache_creation, ...totals } = usage;
  const events: StreamEvent[] = [
    { data: { type: "message_start", message } },
    ...output.written.flatMap(blockEvents),
    { data: { type: "message_delta", delta, usage: totals } },
    { data: { type: "message_stop" } },
  ];
  const { fault } = reply;
  const after = (fault && "after" in fault ? fault.after : undefined) ?? Math.floor(events.length / 2);
  const sent = fault ? events.slice(0, Math.min(after, events.length - 1)) : events;

  response.writeHead(200, { "content-type": "text/event-stream", ...reply.headers });
  let unsent = "";
  let generated = 0;
  for (const { data, tokens = 0 } of sent) {
    generated += tokens;
    const isFinal = data.type === "message_delta" || data.type === "message_stop";
    delivery.meter(isFinal ? usage : { ...input, output_tokens: Math.round(generated) });
    unsent += frame(data);
    const hold = data.type === "message_start" ? reply.hold : undefined;
    // With nothing to wait for, the whole reply is one write.
    if (!hold && !(reply.paceMs && tokens)) continue;
    response.write(unsent);
    unsent = "";
    await (hold ?? sleep(reply.paceMs));
    if (hungUp.aborted) return;
  }
  if (fault) injectFault(response, fault, unsent);
  else response.end(unsent);
}

export async function deliverWhole(delivery: Delivery): Promise<void> {
  const { response, reply, output, envelope, input } = delivery;
  if (reply.fault?.kind === "error-event") return sendJson(response, 529, errorBody(529), reply.headers);
  const usage = usageOf(input, output.written);
  const content = output.written.map(({ block }) => block);
  const body = JSON.stringify({ ...envelope, content, stop_reason: output.stopReason, usage });
  delivery.meter(usage);
  await reply.hold;
  response.writeHead(200, { "content-type": "application/json", ...reply.headers });
  if (reply.fault) injectFault(response, reply.fault, body.slice(0, body.length / 2));
  else response.end(body);
}
