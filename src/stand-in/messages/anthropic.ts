/** The Messages API. */
import type { IncomingHttpHeaders } from "node:http";
import { errorBody, Refusal } from "./http.js";
import { describeModel, MODEL_IDS } from "./models.js";
import { checkSignatures, readPrompt } from "./prompt.js";
import {
  deltasOf,
  eventFrame,
  type Composed,
  type Frame,
  type OutputBlock,
  type Protocol,
} from "./protocol.js";
import { isCall } from "./response.js";
import { checkRules, parseRequest } from "./validation.js";

const event = (type: string, fields?: object): Frame => ({ text: eventFrame({ type, ...fields }) });

function blockFrames(written: OutputBlock, index: number): Frame[] {
  const { block } = written;
  const frame = (type: string, fields?: object): Frame =>
    event(`content_block_${type}`, { index, ...fields });
  const streamed = (empty: object, type: string, field: string, ...closing: object[]): Frame[] => [
    frame("start", { content_block: { ...block, ...empty } }),
    ...deltasOf(written).map(({ part, tokens }) => ({
      ...frame("delta", { delta: { type, [field]: part } }),
      tokens,
    })),
    ...closing.map((delta) => frame("delta", { delta })),
    frame("stop"),
  ];
  if (isCall(block)) return streamed({ input: {} }, "input_json_delta", "partial_json");
  if (block.type === "text") return streamed({ text: "" }, "text_delta", "text");
  if (block.type !== "thinking") return [frame("start", { content_block: block }), frame("stop")];
  const signature = { type: "signature_delta", signature: block.signature };
  return streamed({ thinking: "", signature: "" }, "thinking_delta", "thinking", signature);
}

function envelopeOf({ id, cacheMiss }: Composed, model: string): object {
  const diagnostics = cacheMiss && { cache_miss_reason: cacheMiss };
  return { id: `msg_${id}`, type: "message", role: "assistant", model, stop_sequence: null, diagnostics };
}

function framesOf(reply: Composed, model: string): Frame[] {
  const message = { ...envelopeOf(reply, model), content: [], stop_reason: null, usage: reply.input };
  const delta = { stop_reason: reply.stopReason, stop_sequence: null, stop_details: null };
  const usage = reply.usage && { ...reply.usage, cache_creation: undefined };
  return [
    event("message_start", { message }),
    ...reply.written.flatMap(blockFrames),
    { ...event("message_delta", { delta, usage }), isFinal: true },
    { ...event("message_stop"), isFinal: true },
  ];
}

function checkHeaders(headers: IncomingHttpHeaders, apiKey: string | undefined): void {
  const given = headers["x-api-key"] ?? headers.authorization?.replace(/^Bearer /, "");
  if (!given) throw new Refusal("x-api-key header is required", 401);
  if (apiKey !== undefined && given !== apiKey) throw new Refusal("invalid x-api-key", 401);
  if (!headers["anthropic-version"]) throw new Refusal("anthropic-version: header is required");
}

export const anthropic: Protocol = {
  name: "anthropic",
  checkHeaders,
  accept(incoming) {
    const betas = String(incoming.headers["anthropic-beta"] ?? "");
    const body = parseRequest(incoming.raw, betas !== "");
    const model = incoming.findModel(body.model);
    const prompt = readPrompt(body);
    checkRules(body, prompt, model, incoming.paused.has(prompt.digest));
    checkSignatures(prompt, incoming.foreign);
    return {
      body,
      model: { ...model, caches: "at-marks" },
      prompt,
      cacheScope: betas,
      frames: (reply) => framesOf(reply, body.model),
      whole: (reply) => ({
        ...envelopeOf(reply, body.model),
        content: reply.written.map(({ block }) => block),
        stop_reason: reply.stopReason,
        usage: reply.usage,
      }),
    };
  },
  error: ({ status, message, code }) => ({ status, body: errorBody(status, message, code) }),
  errorFrame: event("error", errorBody(529, "Overloaded")).text,
  headers: (scripted) => scripted,
  modelIds: MODEL_IDS,
  get(path, ids, findModel) {
    const data = ids.map((id, rank) => describeModel(findModel(id), rank));
    if (path === "/v1/models") return { data, has_more: false, first_id: ids[0], last_id: ids.at(-1) };
    return data[ids.findIndex((id) => path === `/v1/models/${id}`)];
  },
};
