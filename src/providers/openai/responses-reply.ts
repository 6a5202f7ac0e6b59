import * as z from "zod";
import type { ContentBlock } from "../../kernel/model/messages.js";
import type { Answer, StreamWatcher } from "../../kernel/model/model.js";
import { callBlock, ServiceError, type ReplyReader } from "../wire/index.js";
import { usageOf } from "./common.js";

const string = z.string().nullish();
const parts = z.array(z.object({ type: z.string(), text: string, refusal: string })).nullish();
const item = z.object({
  type: z.string(),
  id: string,
  phase: string,
  content: parts.catch(undefined),
  summary: parts.catch(undefined),
  encrypted_content: string,
  call_id: string,
  name: string,
  arguments: z.unknown().optional(),
});
const response = z.object({
  status: string,
  output: z.array(item).nullish(),
  incomplete_details: z.object({ reason: string }).nullish(),
  error: z.unknown().optional(),
  usage: z.unknown().optional(),
});
const event = z.object({
  type: z.string().catch(""),
  object: string,
  delta: string.catch(undefined),
  output_index: z.number().nullish(),
  summary_index: z.number().nullish(),
  item: item.nullish(),
  response: response.nullish(),
});

type Item = z.infer<typeof item>;

const textIn = (list: Item["content"], separator = ""): string =>
  (list ?? []).map(({ text }) => text ?? "").join(separator);

/** Deltas are only shown. The reply is made from whole items, which alone hold the encrypted reasoning. */
export class ResponsesReader implements ReplyReader {
  hasStarted = false;
  private readonly items = new Map<number, Item>();
  private final: z.infer<typeof response> | undefined;

  constructor(
    private readonly origin: Parameters<typeof callBlock>[0],
    private readonly onText: StreamWatcher["onText"],
  ) {}

  read(raw: unknown): void {
    const { type, object, delta, output_index, summary_index, ...rest } = event.parse(raw);
    if (object === "response") return this.finish(response.parse(raw));
    switch (type) {
      case "error":
        throw new ServiceError(raw);
      case "response.created":
      case "response.queued":
      case "response.in_progress":
      case "keepalive":
        return;
      case "response.completed":
      case "response.incomplete":
      case "response.failed":
        return this.finish({
          ...rest.response,
          status: rest.response?.status ?? type.slice("response.".length),
        });
      case "response.output_text.delta":
        this.onText("text", delta ?? "");
        break;
      case "response.reasoning_summary_part.added":
        if (summary_index) this.onText("thinking", "\n\n");
        break;
      case "response.reasoning_summary_text.delta":
      case "response.reasoning_text.delta":
        this.onText("thinking", delta ?? "");
        break;
      case "response.output_item.done":
        if (rest.item) this.items.set(output_index ?? this.items.size, rest.item);
    }
    this.hasStarted = true;
  }

  answer(): Answer | undefined {
    if (!this.final) return undefined;
    const { status, output, incomplete_details, usage } = this.final;
    // Some services leave the items out of the last event.
    const items = output?.length ? output : [...this.items].sort(([a], [b]) => a - b).map(([, one]) => one);
    const content = items.flatMap((one) => this.blocksOf(one));
    const refusal = items.flatMap((one) => one.content ?? []).find((part) => part.refusal)?.refusal;
    const reason = status === "incomplete" ? (incomplete_details?.reason ?? "max_output_tokens") : undefined;
    const reply = { content, usage: usageOf(usage) };
    if (refusal || reason === "content_filter")
      return {
        ...reply,
        stopReason: "refusal",
        explanation: refusal ?? "The provider's filter stopped the reply.",
      };
    if (reason)
      return { ...reply, stopReason: /^max_.*tokens$|^length$/.test(reason) ? "max_tokens" : reason };
    return {
      ...reply,
      stopReason: content.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn",
    };
  }

  private finish(final: z.infer<typeof response>): void {
    if (["failed", "cancelled", "queued", "in_progress"].includes(final.status ?? ""))
      throw new ServiceError(final.error ?? `The response is ${final.status}.`);
    this.hasStarted = true;
    this.final = final;
  }

  private blocksOf({ type, id, phase, content, summary, encrypted_content, ...call }: Item): ContentBlock[] {
    const { provider } = this.origin;
    const itemId = id ?? undefined;
    if (type === "function_call")
      return [
        callBlock(
          this.origin,
          { id: call.call_id, name: call.name ?? "", input: call.arguments },
          { itemId },
        ),
      ];
    if (type === "message")
      return [
        {
          type: "text",
          text: textIn(content),
          opaque: { provider, data: { itemId, phase: phase ?? undefined } },
        },
      ];
    if (type !== "reasoning") return [];
    const state = encrypted_content ? { encrypted_content } : content?.length ? { content } : undefined;
    // With neither, the service would look the item up by its id, and it has stored none.
    const data = state && { reasoning: { type, id: itemId, summary: summary ?? [], ...state } };
    const thinking = textIn(summary, "\n\n") || textIn(content);
    return [{ type: "thinking", thinking, signature: "", opaque: { provider, data } }];
  }
}
