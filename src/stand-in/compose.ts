/** Turns a scripted reply into what the model wrote: cut at `max_tokens`, with ids and signatures. */
import { randomUUID } from "node:crypto";
import { extend } from "./prompt.js";
import type { ReplyPart } from "./replies.js";
import { sign } from "./signatures.js";
import { BYTES_PER_TOKEN, tokensIn, type Block } from "./wire.js";

export interface Written {
  block: Block;
  /** What is streamed in deltas: its text, its thinking, or its input as JSON, which a cut leaves partial. */
  payload: string;
  tokens: number;
}

export interface Output {
  written: Written[];
  stopReason: string;
  /** Of the prompt with this reply at its end. */
  digest: string;
}

export const isCall = ({ type }: Block): boolean => type === "tool_use" || type === "server_tool_use";

export const newId = (prefix: string): string => `${prefix}_${randomUUID().replaceAll("-", "").slice(0, 24)}`;

function payloadOf(block: Block): string {
  if (isCall(block)) return JSON.stringify(block.input);
  return (block.type === "thinking" ? block.thinking : block.type === "text" ? block.text : "") ?? "";
}

function cut(block: Block, tokens: number): Written {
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
