/** OpenAI's Chat Completions API, as each kind of server speaks it. */
import { Refusal } from "../messages/http.js";
import { readPrompt } from "../messages/prompt.js";
import {
  dataFrame,
  deltasOf,
  promptTokensOf,
  reasoningTokensOf,
  seal,
  type Composed,
  type Frame,
  type OutputBlock,
  type Protocol,
} from "../messages/protocol.js";
import { readChatRequest, type ChatRequest } from "./chat-request.js";
import { DIALECTS, type DialectName } from "./dialects.js";
import { callIdOf, OVERLOADED, service } from "./service.js";

interface Delta {
  delta: object;
  tokens?: number;
}

const FINISH_REASONS: Record<string, string> = {
  end_turn: "stop",
  stop_sequence: "stop",
  tool_use: "tool_calls",
  max_tokens: "length",
  model_context_window_exceeded: "length",
  refusal: "content_filter",
};

/** A piece of reasoning, in the dialect's fields. */
function reasoningOf(name: DialectName, text: string, index: number, signature?: string): object {
  const { reasoningIn, signedIn } = DIALECTS[name];
  const signed =
    signedIn === "reasoning_details"
      ? { type: "reasoning.text", text, signature, format: "anthropic-claude-v1", index }
      : { type: "thinking", thinking: text, signature };
  return { ...(reasoningIn && { [reasoningIn]: text }), ...(signedIn && { [signedIn]: [signed] }) };
}

const callOf = ({ block, payload }: OutputBlock, input = payload): object => ({
  id: callIdOf(block),
  type: "function",
  function: { name: block.name, arguments: input },
});

function deltasFor({ written }: Composed, name: DialectName): Delta[] {
  const calls = written.filter(({ block }) => block.type === "tool_use");
  return written.flatMap((one, position): Delta[] => {
    const streamed = (deltaOf: (part: string) => object): Delta[] =>
      deltasOf(one).map(({ part, tokens }) => ({ delta: deltaOf(part), tokens }));
    if (one.block.type === "text") return streamed((content) => ({ content }));
    if (one.block.type === "thinking")
      return [
        ...streamed((text) => reasoningOf(name, text, position)),
        { delta: reasoningOf(name, "", position, seal(name, one.payload)) },
      ];
    const index = calls.indexOf(one);
    if (index < 0) return [];
    if (DIALECTS[name].sendsCallsWhole)
      return [{ delta: { tool_calls: [{ index: 0, ...callOf(one) }] }, tokens: one.tokens }];
    return [
      { delta: { tool_calls: [{ index, ...callOf(one, "") }] } },
      ...streamed((part) => ({ tool_calls: [{ index, function: { arguments: part } }] })),
    ];
  });
}

function finishReasonOf({ stopReason }: Composed, name: DialectName): string {
  if (stopReason === "tool_use" && DIALECTS[name].sendsCallsWhole) return "stop";
  return FINISH_REASONS[stopReason] ?? stopReason;
}

function usageOf({ usage, written }: Composed): object | undefined {
  return (
    usage && {
      prompt_tokens: promptTokensOf(usage),
      completion_tokens: usage.output_tokens,
      total_tokens: promptTokensOf(usage) + usage.output_tokens,
      prompt_tokens_details: {
        cached_tokens: usage.cache_read_input_tokens,
        cache_write_tokens: usage.cache_creation_input_tokens,
      },
      completion_tokens_details: { reasoning_tokens: reasoningTokensOf(written) },
    }
  );
}

function envelopeOf({ id }: Composed, { model }: ChatRequest, object: string): object {
  return { id: `chatcmpl-${id}`, object, created: Math.floor(Date.now() / 1000), model };
}

function framesOf(reply: Composed, wire: ChatRequest, name: DialectName): Frame[] {
  const envelope = envelopeOf(reply, wire, "chat.completion.chunk");
  const chunk = (delta: object, finish_reason: string | null = null): string =>
    dataFrame({ ...envelope, choices: [{ index: 0, delta, finish_reason }] });
  const usage = wire.stream_options?.include_usage && usageOf(reply);
  const counted = usage ? dataFrame({ ...envelope, choices: [], usage }) : "";
  const comment = name === "openrouter" ? ": OPENROUTER PROCESSING\n\n" : "";
  return [
    { text: comment + chunk({ role: "assistant", content: "" }) },
    ...deltasFor(reply, name).map(({ delta, tokens }) => ({ text: chunk(delta), tokens })),
    { text: `${chunk({}, finishReasonOf(reply, name))}${counted}data: [DONE]\n\n`, isFinal: true },
  ];
}

function wholeOf(reply: Composed, wire: ChatRequest, name: DialectName): object {
  const ofType = (type: string): OutputBlock[] => reply.written.filter(({ block }) => block.type === type);
  const textOf = (type: string): string =>
    ofType(type)
      .map(({ payload }) => payload)
      .join("");
  const [thinking, calls] = [textOf("thinking"), ofType("tool_use").map((one) => callOf(one))];
  const message = {
    role: "assistant",
    content: textOf("text") || null,
    ...(thinking && reasoningOf(name, thinking, 0, seal(name, thinking))),
    ...(calls.length > 0 && { tool_calls: calls }),
  };
  const choices = [{ index: 0, message, finish_reason: finishReasonOf(reply, name) }];
  return { ...envelopeOf(reply, wire, "chat.completion"), choices, usage: usageOf(reply) };
}

export function chat(name: DialectName): Protocol {
  const dialect = DIALECTS[name];
  return {
    ...service,
    name: "openai-chat",
    errorFrame: dataFrame({ error: { code: 503, message: OVERLOADED } }),
    error(failure) {
      const { status, body } = service.error(failure);
      const { message } = (body as { error: { message: string } }).error;
      const isQuota = failure.code?.includes("spend_limit");
      return { status, body: (!isQuota && dialect.errorBody?.(status, message)) || body };
    },
    get(path, ids, findModel) {
      const page = service.get(path, ids, findModel) as { data: { id: string }[] } | undefined;
      if (!page) return dialect.routes?.[path]?.(ids.map((id) => ({ ...findModel(id), id })));
      return {
        ...page,
        data: page.data.map((entry) => ({ ...entry, ...dialect.describe?.(findModel(entry.id)) })),
      };
    },
    accept(incoming) {
      const { wire, body, model } = readChatRequest(incoming, name);
      const prompt = readPrompt(body);
      if (prompt.tokens > model.contextWindow && dialect.tooLong)
        throw new Refusal(
          dialect.tooLong(prompt.tokens, model.contextWindow),
          400,
          "context_length_exceeded",
        );
      if (model.caches === "at-marks" && prompt.breakpoints > 4)
        throw new Refusal(
          `A maximum of 4 blocks with cache_control may be provided. Found ${prompt.breakpoints}.`,
        );
      return {
        body,
        model: dialect.tooLong ? model : { ...model, contextWindow: Infinity },
        prompt:
          prompt.tokens > model.contextWindow
            ? { ...prompt, pieces: [], tokens: model.contextWindow }
            : prompt,
        cacheScope: `chat ${wire.prompt_cache_key} ${body.output_config?.effort}`,
        frames: (reply) => framesOf(reply, wire, name),
        whole: (reply) => wholeOf(reply, wire, name),
      };
    },
  };
}
