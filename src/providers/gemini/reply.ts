import * as z from "zod";
import type { ContentBlock } from "../../kernel/model/messages.js";
import type { Answer, StreamWatcher } from "../../kernel/model/model.js";
import type { Usage } from "../../protocol/agent.js";
import { callBlock, ServiceError, type ReplyReader } from "../wire/index.js";

const string = z.string().optional();
const part = z.object({
  text: z.string().nullish(),
  thought: z.boolean().nullish(),
  thoughtSignature: z.string().nullish(),
  functionCall: z.object({ id: z.string().nullish(), name: string, args: z.unknown().optional() }).nullish(),
});
const candidate = z.object({
  content: z.object({ parts: z.array(part).nullish() }).optional(),
  finishReason: string,
});
const chunk = z.object({
  candidates: z.array(candidate).optional(),
  promptFeedback: z.object({ blockReason: string }).optional(),
  usageMetadata: z.unknown().optional(),
});
const count = z.number().nonnegative().nullish();
const wireUsage = z.object({
  promptTokenCount: count,
  cachedContentTokenCount: count,
  candidatesTokenCount: count,
  thoughtsTokenCount: count,
});

type Part = z.infer<typeof part>;

const FILTERS = /SAFETY|RECITATION|BLOCKLIST|PROHIBITED_CONTENT|SPII|LANGUAGE/;
/** The model wrote something that the service could not read. The same request usually works the next time. */
const FAILURES = /^(MALFORMED_|UNEXPECTED_TOOL_CALL$|OTHER$)/;

export class GeminiReader implements ReplyReader {
  hasStarted = false;
  private readonly parts: Part[] = [];
  private finishReason: string | undefined;
  private blockReason: string | undefined;
  private usage: unknown;

  constructor(
    private readonly origin: Parameters<typeof callBlock>[0],
    private readonly onText: StreamWatcher["onText"],
  ) {}

  read(raw: unknown): void {
    const { candidates: [first] = [], promptFeedback, usageMetadata } = chunk.parse(raw);
    this.hasStarted = true;
    this.blockReason ??= promptFeedback?.blockReason;
    for (const one of first?.content?.parts ?? []) this.add(one);
    if (FAILURES.test(first?.finishReason ?? ""))
      throw new ServiceError(`The model stopped with the reason ${first?.finishReason}.`);
    this.finishReason ??= first?.finishReason;
    // The counts in earlier chunks can be far below the last ones, even for the prompt.
    if (this.finishReason ?? this.blockReason) this.usage = usageMetadata ?? this.usage;
  }

  answer(): Answer | undefined {
    const reason = this.blockReason ?? this.finishReason;
    if (!reason) return undefined;
    const content = this.parts.map((one) => this.blockOf(one));
    const reply = { content, usage: usageOf(this.usage) };
    if (this.blockReason || FILTERS.test(reason))
      return {
        ...reply,
        stopReason: "refusal",
        explanation: `The provider's filter stopped it (${reason}).`,
      };
    if (reason === "MAX_TOKENS" || reason === "CONTINUATION") return { ...reply, stopReason: "max_tokens" };
    if (reason !== "STOP") return { ...reply, stopReason: reason };
    return {
      ...reply,
      stopReason: content.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn",
    };
  }

  /** Text arrives in many parts, and its signature may come last, in a part with no text. */
  private add(one: Part): void {
    if (one.functionCall) return void this.parts.push(one);
    if (!one.text && !one.thoughtSignature) return;
    this.onText(one.thought ? "thinking" : "text", one.text ?? "");
    const last = this.parts.at(-1);
    const continues = last && !last.functionCall && !last.thought === !one.thought;
    if (!continues || (last.thoughtSignature && one.thoughtSignature)) return void this.parts.push(one);
    last.text = (last.text ?? "") + (one.text ?? "");
    last.thoughtSignature ??= one.thoughtSignature;
  }

  private blockOf({ text, thought, thoughtSignature, functionCall }: Part): ContentBlock {
    const data = thoughtSignature ? { thoughtSignature } : undefined;
    if (functionCall) {
      const { id, name = "", args } = functionCall;
      return callBlock(this.origin, { id, name, input: args }, { ...data, ...(!id && { lacksId: true }) });
    }
    const opaque = { provider: this.origin.provider, data };
    return thought
      ? { type: "thinking", thinking: text ?? "", signature: "", opaque }
      : { type: "text", text: text ?? "", opaque };
  }
}

function usageOf(reported: unknown): Usage {
  const usage = wireUsage.safeParse(reported).data;
  const prompt = usage?.promptTokenCount ?? 0;
  const cacheReadTokens = Math.min(prompt, usage?.cachedContentTokenCount ?? 0);
  return {
    inputTokens: prompt - cacheReadTokens,
    cacheReadTokens,
    cacheWriteTokens: 0,
    outputTokens: (usage?.candidatesTokenCount ?? 0) + (usage?.thoughtsTokenCount ?? 0),
  };
}
