import type {
  ResponseCreateParamsStreaming,
  ResponseInputContent,
  ResponseInputItem,
  ResponseReasoningItem,
} from "openai/resources/responses/responses";
import { inputObject, opaqueOf, type ContentBlock } from "../../kernel/model/messages.js";
import type { ModelRequest } from "../../kernel/model/model.js";
import { historyFor, parametersOf, wireName, type Input, type ToolOutput } from "../wire/index.js";
import { BREAKPOINT, cacheKeyOf, dataUrlOf, needsBreakpoints, outputText } from "./common.js";

/** The opaque data of a reply's blocks. */
export interface ItemData {
  itemId?: string;
  phase?: "commentary" | "final_answer";
  reasoning?: ResponseReasoningItem;
}

export const RESPONSES_ADJUSTMENTS = {
  // OpenAI gives summaries only to organisations that it has verified.
  noSummary: /reasoning[. ]summar/i,
  noEffort: /reasoning[._ ]effort|supported values are: .*'medium'/i,
  noReasoning: /parameter\W+reasoning\W|does not support (thinking|reasoning)/i,
  noInclude: /encrypted content is not supported|['"`]include\b/i,
  noCacheKey: /prompt_cache_key/,
  noBreakpoints: /prompt_cache_breakpoint/,
};

/** The service stores nothing, so each request holds the whole history, with the reasoning in encrypted form. */
export function responsesBody(
  provider: string,
  request: ModelRequest,
  maxTokens: number,
  adjusted: ReadonlySet<string>,
): ResponseCreateParamsStreaming {
  const { model, system, tools = [], thinking, effort, prefixes } = request;
  const has = (adjustment: keyof typeof RESPONSES_ADJUSTMENTS): boolean => adjusted.has(adjustment);
  const marks = needsBreakpoints(model) && !has("noBreakpoints");
  const input = historyFor(provider, request).flatMap((turn): ResponseInputItem[] => {
    if (turn.role === "assistant") return replyItems(turn.content);
    const content = turn.inputs.map((part) => contentOf(part, marks));
    const outputs = turn.outputs.map((output) => outputItem(output, marks));
    return content.length > 0 ? [...outputs, { type: "message", role: "user", content }] : outputs;
  });
  // Instructions cannot carry a breakpoint, and a developer's message can.
  if (system && marks)
    input.unshift({
      type: "message",
      role: "developer",
      content: [{ type: "input_text", text: system, ...BREAKPOINT }],
    });
  const reasoning = {
    ...(effort && !has("noEffort") && { effort }),
    ...(thinking && !has("noSummary") && { summary: "auto" as const }),
  };
  return {
    model,
    ...(Object.keys(reasoning).length > 0 && !has("noReasoning") && { reasoning }),
    ...(thinking && !has("noInclude") && { include: ["reasoning.encrypted_content"] }),
    ...(prefixes && !has("noCacheKey") && { prompt_cache_key: cacheKeyOf(request) }),
    ...(tools.length > 0 && {
      tools: tools.map((tool) => ({
        type: "function",
        name: wireName(tool.name),
        description: tool.description,
        parameters: parametersOf(tool),
        // The default is strict, which makes the model fill in every optional field.
        strict: false,
      })),
    }),
    ...(system && !marks && { instructions: system }),
    input,
    max_output_tokens: maxTokens,
    store: false,
    stream: true,
  };
}

function contentOf(part: Input, marks: boolean): ResponseInputContent {
  const mark = marks && part.endsPrefix && BREAKPOINT;
  if (part.type === "text") return { type: "input_text", text: part.text, ...mark };
  if (part.type === "image")
    return { type: "input_image", image_url: dataUrlOf(part), detail: "auto", ...mark };
  return { type: "input_file", filename: "document.pdf", file_data: dataUrlOf(part), ...mark };
}

function outputItem(result: ToolOutput, marks: boolean): ResponseInputItem {
  const { call, attachments, endsPrefix } = result;
  const text = outputText(result);
  const parts: Input[] = [{ type: "text", text }, ...attachments];
  // With breakpoints every output is a list, so that it has the same form with its mark and without.
  const output =
    marks || attachments.length > 0
      ? parts.map((part) => contentOf({ ...part, endsPrefix: endsPrefix && part === parts.at(-1) }, marks))
      : text;
  return { type: "function_call_output", call_id: call.id, output };
}

function replyItems(content: ContentBlock[]): ResponseInputItem[] {
  const dataOf = (block: ContentBlock): ItemData => opaqueOf(block)?.data ?? {};
  // The service pairs reasoning with the items after it by their ids, and refuses either half alone.
  const sendsIds = content.some((block) => dataOf(block).reasoning);
  return content.flatMap((block): ResponseInputItem | [] => {
    const { itemId, phase, reasoning } = dataOf(block);
    const id = sendsIds ? itemId : undefined;
    if (block.type === "tool_use") {
      const call = { call_id: block.id, name: block.name, arguments: JSON.stringify(inputObject(block)) };
      return { type: "function_call", ...(id && { id }), ...call };
    }
    if (block.type !== "text") return reasoning ?? [];
    const message = { type: "message", role: "assistant", ...(phase && { phase }) } as const;
    if (!id) return { ...message, content: block.text };
    const text = { type: "output_text" as const, text: block.text, annotations: [] };
    return { ...message, id, status: "completed", content: [text] };
  });
}
