/** The Gemini API's generateContent. */
import { Refusal } from "../messages/http.js";
import { idsOf, type Model } from "../messages/models.js";
import { readPrompt } from "../messages/prompt.js";
import {
  deltasOf,
  promptTokensOf,
  reasoningTokensOf,
  type Composed,
  type Failure,
  type Frame,
  type Protocol,
} from "../messages/protocol.js";
import { readGeminiRequest, signatureFor, signsCalls } from "./request.js";

const FINISH_REASONS: Record<string, string> = {
  end_turn: "STOP",
  stop_sequence: "STOP",
  tool_use: "STOP",
  max_tokens: "MAX_TOKENS",
  model_context_window_exceeded: "MAX_TOKENS",
  refusal: "SAFETY",
};
const STATUSES: Record<number, string> = {
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  429: "RESOURCE_EXHAUSTED",
  500: "INTERNAL",
  503: "UNAVAILABLE",
  504: "DEADLINE_EXCEEDED",
};

const frameOf = (data: object): string => `data: ${JSON.stringify(data)}\r\n\r\n`;

/** A call comes whole, or not at all. The first has the signature, and with no call the last part has it. */
function partsOf(
  { written }: Composed,
  model: Model,
  showsThoughts: boolean,
): { part: object; tokens: number }[] {
  const calls = written.filter(({ block, isCut }) => block.type === "tool_use" && !isCut);
  const parts = written.flatMap((one): { part: object; tokens: number }[] => {
    const { type, id = "", name = "", input } = one.block;
    const thought = type === "thinking" || undefined;
    if (type === "text" || (thought && showsThoughts))
      return deltasOf(one).map(({ part: text, tokens }) => ({ part: { text, thought }, tokens }));
    if (!calls.includes(one)) return [];
    const args = input as Record<string, unknown>;
    const functionCall = { name, args, id: signsCalls(model) ? id.replace(/^toolu_/, "") : undefined };
    const thoughtSignature = one === calls[0] ? signatureFor({ functionCall }) : undefined;
    return [{ part: { functionCall, thoughtSignature }, tokens: one.tokens }];
  });
  const thoughtSignature = calls.length === 0 ? signatureFor({}) : undefined;
  return [...parts, { part: { text: "", thoughtSignature }, tokens: 0 }];
}

function responseOf(reply: Composed, model: Model, parts: object[], isLast: boolean): object {
  const { usage, written, stopReason } = reply;
  const thoughts = reasoningTokensOf(written);
  const finishReason = isLast ? (FINISH_REASONS[stopReason] ?? stopReason) : undefined;
  const counts = isLast &&
    usage && {
      candidatesTokenCount: usage.output_tokens - thoughts,
      thoughtsTokenCount: thoughts || undefined,
      cachedContentTokenCount: usage.cache_read_input_tokens || undefined,
      totalTokenCount: promptTokensOf(usage) + usage.output_tokens,
    };
  return {
    candidates: [{ content: { parts, role: "model" }, finishReason, index: 0 }],
    usageMetadata: usage && { promptTokenCount: promptTokensOf(usage), ...counts },
    modelVersion: model.id,
    responseId: reply.id,
  };
}

function error({ status: scripted, message, code, headers }: Failure): { status: number; body: object } {
  const status = scripted === 529 ? 503 : scripted;
  const detail = (type: string, fields: object): object => ({
    "@type": `type.googleapis.com/google.rpc.${type}`,
    ...fields,
  });
  const wait = headers?.["retry-after"];
  const quotaId = `GenerateRequestsPer${code?.includes("spend_limit") ? "Day" : "Minute"}PerProjectPerModel`;
  const details = [
    ...(code === "API_KEY_INVALID" ? [detail("ErrorInfo", { reason: code })] : []),
    ...(status === 429 ? [detail("QuotaFailure", { violations: [{ quotaId }] })] : []),
    ...(wait === undefined ? [] : [detail("RetryInfo", { retryDelay: `${wait}s` })]),
  ];
  const usual =
    status === 503
      ? "The model is overloaded. Please try again later."
      : `The request failed with ${status}.`;
  return {
    status,
    body: {
      error: {
        code: status,
        message: message ?? usual,
        status: STATUSES[status] ?? "INVALID_ARGUMENT",
        details,
      },
    },
  };
}

export const gemini: Protocol = {
  name: "gemini",
  checkHeaders({ "x-goog-api-key": given }, apiKey) {
    if (!given) throw new Refusal("Method doesn't allow unregistered callers. Please use API Key.", 403);
    if (apiKey !== undefined && given !== apiKey)
      throw new Refusal("API key not valid. Please pass a valid API key.", 400, "API_KEY_INVALID");
  },
  accept(incoming) {
    const { body, model, showsThoughts } = readGeminiRequest(incoming);
    const prompt = readPrompt(body);
    if (prompt.tokens > model.contextWindow)
      throw new Refusal(
        `The input token count (${prompt.tokens}) exceeds the maximum number of tokens allowed (${model.contextWindow}).`,
      );
    const frames = (reply: Composed): Frame[] => {
      const parts = partsOf(reply, model, showsThoughts);
      // An empty part starts the stream, so that a script can hold the reply before any of it is billed.
      return [{ part: { text: "" }, tokens: 0 }, ...parts].map(({ part, tokens }, index) => {
        const isFinal = index === parts.length;
        return { text: frameOf(responseOf(reply, model, [part], isFinal)), tokens, isFinal };
      });
    };
    const whole = (reply: Composed): object =>
      responseOf(
        reply,
        model,
        partsOf(reply, model, showsThoughts).map(({ part }) => part),
        true,
      );
    return { body, model, prompt, cacheScope: "gemini", frames, whole };
  },
  error,
  errorFrame: frameOf(error({ status: 503 }).body),
  // The service has no headers for its limits. It says how long to wait in an error's body.
  headers: (scripted) =>
    Object.fromEntries(Object.entries(scripted).filter(([name]) => !/^(anthropic-|retry-after$)/.test(name))),
  modelIds: idsOf("gemini-"),
  get(path, ids, findModel) {
    const models = ids.map((id) => ({
      name: `models/${id}`,
      displayName: id,
      inputTokenLimit: findModel(id).contextWindow,
      outputTokenLimit: findModel(id).maxOutput,
      supportedGenerationMethods: ["generateContent", "countTokens"],
      thinking: true,
    }));
    return path === "/v1beta/models" ? { models } : undefined;
  },
};
