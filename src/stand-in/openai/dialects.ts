/** How the servers that speak Chat Completions differ from OpenAI's own. */
import type { Model } from "../messages/models.js";

export type DialectName = "openai" | "openrouter" | "litellm" | "ollama" | "llama.cpp" | "vllm" | "lmstudio";

export interface Dialect {
  /** The field of a delta that holds the reasoning's text. OpenAI shows none. */
  reasoningIn?: "reasoning" | "reasoning_content";
  /** The field that holds the reasoning with its signature, which must come back unchanged. */
  signedIn?: "reasoning_details" | "thinking_blocks";
  /** Each call comes whole in one chunk, all with the index 0, and the reply then finishes with "stop". */
  sendsCallsWhole?: boolean;
  /** It knows only `max_tokens`. */
  ignoresCompletionTokens?: boolean;
  /** What it says of a prompt that does not fit. Ollama says nothing, and drops the start of the prompt. */
  tooLong?(tokens: number, window: number): string;
  errorBody?(status: number, message: string): object;
  /** Its own fields for a model in the list. */
  describe?(model: Model): object;
  /** Its own routes. */
  routes?: Record<string, (models: Model[]) => object>;
}

const maximumLength = (tokens: number, window: number): string =>
  `This model's maximum context length is ${window} tokens. However, your messages resulted in ${tokens} tokens. Please reduce the length of the messages.`;

export const DIALECTS: Record<DialectName, Dialect> = {
  openai: { tooLong: maximumLength },
  openrouter: {
    reasoningIn: "reasoning",
    signedIn: "reasoning_details",
    tooLong: (tokens, window) =>
      `This endpoint's maximum context length is ${window} tokens. However, you requested about ${tokens} tokens.`,
    errorBody: (code, message) => ({ error: { code, message } }),
    describe: ({ contextWindow, maxOutput, price, efforts, caches }) => ({
      context_length: contextWindow,
      top_provider: { max_completion_tokens: maxOutput },
      architecture: { input_modalities: ["text", "image"] },
      supported_parameters: ["max_tokens", "tools", ...(efforts.length > 0 ? ["reasoning"] : [])],
      pricing: {
        prompt: String(price.input / 1e6),
        completion: String(price.output / 1e6),
        input_cache_read: String(price.read / 1e6),
        ...(caches !== "any-prefix" && { input_cache_write: String((price.input * 1.25) / 1e6) }),
      },
    }),
  },
  litellm: {
    reasoningIn: "reasoning_content",
    signedIn: "thinking_blocks",
    tooLong: (tokens, window) => `litellm.ContextWindowExceededError: ${maximumLength(tokens, window)}`,
    errorBody: (status, message) => ({ error: { message, type: null, param: null, code: String(status) } }),
  },
  ollama: {
    reasoningIn: "reasoning",
    sendsCallsWhole: true,
    ignoresCompletionTokens: true,
    describe: () => ({ owned_by: "library" }),
    routes: {
      "/api/ps": (models) => ({
        models: models
          .slice(0, 1)
          .map(({ id, contextWindow }) => ({ name: id, context_length: contextWindow })),
      }),
    },
  },
  "llama.cpp": {
    reasoningIn: "reasoning_content",
    tooLong: (tokens, window) =>
      `request (${tokens} tokens) exceeds the available context size (${window} tokens), try increasing it`,
    errorBody: (code, message) => ({ error: { code, message, type: "invalid_request_error" } }),
    describe: () => ({ owned_by: "llamacpp", meta: { n_ctx_train: 262_144 } }),
    routes: {
      "/props": ([model]) => ({
        default_generation_settings: { n_ctx: model?.contextWindow },
        modalities: { vision: true },
      }),
    },
  },
  vllm: {
    reasoningIn: "reasoning",
    tooLong: (tokens, window) =>
      `This model's maximum context length is ${window} tokens. However, your request has ${tokens} input tokens.`,
    errorBody: (code, message) => ({ object: "error", message, type: "BadRequestError", param: null, code }),
    describe: ({ contextWindow }) => ({ owned_by: "vllm", max_model_len: contextWindow }),
  },
  lmstudio: {
    reasoningIn: "reasoning_content",
    ignoresCompletionTokens: true,
    tooLong: (tokens, window) =>
      `Trying to keep the first ${tokens} tokens when context the overflows. However, the model is loaded with context length of only ${window} tokens, which is not enough.`,
    errorBody: (_status, error) => ({ error }),
    describe: () => ({ owned_by: "organization_owner" }),
    routes: {
      "/api/v0/models": (models) => ({
        data: models.map(({ id, contextWindow }) => ({
          id,
          type: "vlm",
          max_context_length: 262_144,
          loaded_context_length: contextWindow,
        })),
      }),
    },
  },
};
