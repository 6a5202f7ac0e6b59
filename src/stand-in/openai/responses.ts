/** OpenAI's Responses API, with nothing stored between requests. */
import { Refusal } from "../messages/http.js";
import { readPrompt } from "../messages/prompt.js";
import {
  deltasOf,
  eventFrame,
  promptTokensOf,
  reasoningTokensOf,
  type Composed,
  type Frame,
  type OutputBlock,
  type Protocol,
} from "../messages/protocol.js";
import {
  AFTER_REASONING,
  encrypt,
  readResponsesRequest,
  type ResponsesRequest,
} from "./responses-request.js";
import { callIdOf, OVERLOADED, service } from "./service.js";

interface Event {
  type: string;
  tokens?: number;
  [field: string]: unknown;
}

/** An item of the output: as it is announced, the events that fill it, and as it ends. */
interface Item {
  empty: object;
  events: Event[];
  done: object;
}

function itemOf(written: OutputBlock, id: string, wire: ResponsesRequest, phase: string): Item {
  const { block, payload, isCut } = written;
  const status = isCut ? "incomplete" : "completed";
  const event = (type: string, fields: object): Event => ({
    type: `response.${type}`,
    item_id: id,
    ...fields,
  });
  const deltas = (type: string, fields: object = {}): Event[] =>
    deltasOf(written).map(({ part, tokens }) => event(`${type}.delta`, { ...fields, delta: part, tokens }));
  if (block.type === "tool_use") {
    const call = { id, type: "function_call", call_id: callIdOf(block), name: block.name };
    return {
      empty: { ...call, arguments: "", status: "in_progress" },
      events: [
        ...deltas("function_call_arguments"),
        event("function_call_arguments.done", { arguments: payload }),
      ],
      done: { ...call, arguments: payload, status },
    };
  }
  if (block.type === "text") {
    const message = { id, type: "message", role: "assistant", phase };
    const part = { type: "output_text", text: payload, annotations: [] };
    const at = { content_index: 0 };
    return {
      empty: { ...message, content: [], status: "in_progress" },
      events: [
        event("content_part.added", { ...at, part: { ...part, text: "" } }),
        ...deltas("output_text", at),
        event("output_text.done", { ...at, text: payload }),
        event("content_part.done", { ...at, part }),
      ],
      done: { ...message, content: [part], status },
    };
  }
  const isShown = Boolean(wire.reasoning?.summary && payload);
  const part = { type: "summary_text", text: payload };
  const at = { summary_index: 0 };
  const events = [
    event("reasoning_summary_part.added", { ...at, part: { ...part, text: "" } }),
    ...deltas("reasoning_summary_text", at),
    event("reasoning_summary_text.done", { ...at, text: payload }),
    event("reasoning_summary_part.done", { ...at, part }),
  ];
  return {
    empty: { id, type: "reasoning", summary: [] },
    events: isShown ? events : [],
    done: { id, type: "reasoning", summary: isShown ? [part] : [], encrypted_content: encrypt(id) },
  };
}

function itemsOf({ id, written }: Composed, wire: ResponsesRequest): Item[] {
  const phase = written.some(({ block }) => block.type === "tool_use") ? "commentary" : "final_answer";
  let after = "";
  return written.map((one, index) => {
    const own = `${id.slice(0, 16)}${index}`;
    const prefix = { text: "msg", tool_use: "fc" }[one.block.type];
    if (!prefix) after = AFTER_REASONING + own;
    return itemOf(one, prefix ? `${prefix}_${own}${after}` : `rs_${own}`, wire, phase);
  });
}

function responseOf(reply: Composed, wire: ResponsesRequest): { status: string } & Record<string, unknown> {
  const { usage, stopReason, written } = reply;
  const isCut = stopReason === "max_tokens" || stopReason === "model_context_window_exceeded";
  const reason = isCut ? "max_output_tokens" : stopReason === "refusal" ? "content_filter" : undefined;
  return {
    id: `resp_${reply.id}`,
    object: "response",
    created_at: Math.floor(Date.now() / 1000),
    model: wire.model,
    status: reason ? "incomplete" : "completed",
    error: null,
    incomplete_details: reason ? { reason } : null,
    output: itemsOf(reply, wire).map(({ done }) => done),
    parallel_tool_calls: true,
    tool_choice: "auto",
    tools: [],
    usage: usage && {
      input_tokens: promptTokensOf(usage),
      input_tokens_details: {
        cached_tokens: usage.cache_read_input_tokens,
        cache_write_tokens: usage.cache_creation_input_tokens,
      },
      output_tokens: usage.output_tokens,
      output_tokens_details: { reasoning_tokens: reasoningTokensOf(written) },
      total_tokens: promptTokensOf(usage) + usage.output_tokens,
    },
  };
}

function framesOf(reply: Composed, wire: ResponsesRequest): Frame[] {
  const response = responseOf(reply, wire);
  const opened = { ...response, status: "in_progress", incomplete_details: null, output: [], usage: null };
  const filled = itemsOf(reply, wire).flatMap(({ empty, events, done }, output_index): Event[] =>
    [
      { type: "response.output_item.added", item: empty },
      ...events,
      { type: "response.output_item.done", item: done },
    ].map((event) => ({ ...event, output_index })),
  );
  const all: Event[] = [
    { type: "response.created", response: opened },
    { type: "response.in_progress", response: opened },
    ...filled,
    { type: `response.${response.status}`, response },
  ];
  const frames = all.map(({ tokens, ...event }, sequence_number): Frame => {
    const numbered = { ...event, sequence_number };
    return { text: eventFrame(numbered), tokens, isFinal: sequence_number === all.length - 1 };
  });
  // The first two events come before the model has read the prompt.
  const opening = frames.splice(0, filled.length > 0 ? 3 : 2);
  return [{ text: opening.map(({ text }) => text).join("") }, ...frames];
}

const failed = { status: "failed", error: { code: "server_is_overloaded", message: OVERLOADED } };
const failure = { type: "response.failed", response: failed };

export const responses: Protocol = {
  ...service,
  name: "openai-responses",
  errorFrame: eventFrame(failure),
  accept(incoming) {
    const { wire, body, model } = readResponsesRequest(incoming);
    const prompt = readPrompt(body);
    if (prompt.tokens > model.contextWindow) {
      const message =
        "Your input exceeds the context window of this model. Please adjust your input and try again.";
      throw new Refusal(message, 400, "context_length_exceeded");
    }
    return {
      body,
      model,
      prompt,
      cacheScope: `responses ${wire.prompt_cache_key} ${wire.reasoning?.effort}`,
      frames: (reply) => framesOf(reply, wire),
      whole: (reply) => responseOf(reply, wire),
    };
  },
};
