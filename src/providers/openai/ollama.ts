import { sizeOf } from "../../kernel/model/messages.js";
import type { Credentials, ListedModel, ModelProvider } from "../../kernel/model/model.js";
import { promptTokens } from "../../protocol/agent.js";

/** `sizeOf` guesses high. Text seldom has fewer tokens than this share of its guess. */
const LEAST_SHARE = 0.65;

/**
 * Ollama drops the start of a prompt that does not fit, and says nothing. This turns such a reply into the fault that
 * other servers give. Ollama tells the size of a context only while the model is loaded, so it is asked afterwards.
 */
export function noticingTruncation(
  provider: ModelProvider,
  list: (credentials?: Credentials) => Promise<ListedModel[]>,
): ModelProvider {
  return {
    async attempt(request, maxTokens, watcher, signal, credentials) {
      const attempt = await provider.attempt(request, maxTokens, watcher, signal, credentials);
      if ("fault" in attempt) return attempt;
      const { usage } = attempt.answer;
      const least = sizeOf(request).likely * LEAST_SHARE;
      if (promptTokens(usage) >= least) return attempt;
      const names = [request.model, `${request.model}:latest`];
      const { contextTokens } = (await list(credentials)).find(({ id }) => names.includes(id)) ?? {};
      if (!contextTokens || least <= contextTokens) return attempt;
      const message = `Ollama cut the prompt to its context of ${contextTokens} tokens. Raise OLLAMA_CONTEXT_LENGTH.`;
      return { fault: { kind: "too-long", message, contextTokens, mayBeBilled: false }, usage };
    },
  };
}
