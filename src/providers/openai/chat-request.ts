import { createHash } from "node:crypto";
import { inputObject, opaqueOf, textOf, type ContentBlock } from "../../kernel/model/messages.js";
import type { ModelRequest } from "../../kernel/model/model.js";
import {
  historyFor,
  parametersOf,
  UNSIGNED_CALL,
  wireName,
  type Exchange,
  type Input,
  type ToolOutput,
  type WireEndpoint,
} from "../wire/index.js";
import { BREAKPOINT, cacheKeyOf, dataUrlOf, needsBreakpoints, outputText } from "./common.js";

/** The opaque data of a reply's blocks. Each server gets its reasoning back in the form in which it gave it. */
export interface ChatData {
  /** Where the reasoning's text came: in a field of this name, or between tags at the start of the content. */
  textIn?: "reasoning_content" | "reasoning" | "tags";
  /** Other fields of the message or the call, such as signatures. */
  fields?: Record<string, unknown>;
}

export const CHAT_ADJUSTMENTS = {
  completionTokens: /max_completion_tokens/,
  noUsageOption: /stream_options|include_usage/,
  noEffort: /reasoning[._ ]effort|does not support thinking/i,
  noCacheKey: /prompt_cache_key/,
  noBreakpoints: /prompt_cache_breakpoint|cache_control/,
  // These two are for calls that another provider made, and which therefore lack this one's reasoning.
  emptyReasoning: /reasoning_content.*(must be passed|is missing)|missing .?reasoning_content/i,
  unsignedCalls: /missing a .?thought_signature/i,
  noReasoning: /\breasoning(_content|_details)?['"`]|\.reasoning|reasoning_content|thinking_blocks/,
  replyAfterResults: /role 'user' after role 'tool'/i,
  shortIds: /call id .* with a length of 9/i,
};

const CACHE_CONTROL = { cache_control: { type: "ephemeral" } };

interface Style {
  has(adjustment: keyof typeof CHAT_ADJUSTMENTS): boolean;
  /** What marks the end of a prefix, for a model that caches only at marks. */
  mark?: typeof CACHE_CONTROL | typeof BREAKPOINT;
}

/** It keeps to what every server of this protocol takes, unless the provider or the model is known to need more. */
export function chatBody(
  { name, baseUrl }: Pick<WireEndpoint, "name" | "baseUrl">,
  request: ModelRequest,
  maxTokens: number,
  adjusted: ReadonlySet<string>,
): object {
  const { model, system, tools = [], thinking, effort, prefixes, question } = request;
  const has: Style["has"] = (adjustment) => adjusted.has(adjustment);
  const isOpenRouter = name === "openrouter" || URL.parse(baseUrl)?.hostname === "openrouter.ai";
  const isOpenAiModel = /^(openai\/)?(gpt-\d|o\d)/.test(model);
  const mark = /claude/i.test(model) ? CACHE_CONTROL : needsBreakpoints(model) ? BREAKPOINT : undefined;
  const style = { has, mark: has("noBreakpoints") ? undefined : mark };

  const history = historyFor(name, request);
  const last = history.at(-1);
  // OpenAI marks the end of the prompt by itself, and Claude does not.
  if (mark === CACHE_CONTROL && prefixes && !question && last?.role === "user") {
    const end = last.inputs.at(-1) ?? last.outputs.at(-1);
    if (end) end.endsPrefix = true;
  }
  const messages = history.flatMap((turn) =>
    turn.role === "user" ? userMessages(turn, style) : replyMessage(turn.content, style),
  );
  if (system)
    messages.unshift({
      role: "system",
      content: contentOf([{ type: "text", text: system, endsPrefix: true }], style),
    });

  const reasoning = isOpenRouter
    ? (thinking || effort) && { reasoning: effort ? { effort } : { enabled: true } }
    : effort && { reasoning_effort: effort };
  // OpenAI's reasoning models refuse the older name. Other servers may ignore the newer one, and write past the cap.
  const usesNewName = has("completionTokens") || /^(gpt-[5-9]|o\d)/.test(model);
  return {
    model,
    ...(!has("noEffort") && reasoning),
    ...(isOpenAiModel && prefixes && !has("noCacheKey") && { prompt_cache_key: cacheKeyOf(request) }),
    ...(tools.length > 0 && {
      tools: tools.map((tool) => ({
        type: "function",
        function: {
          name: wireName(tool.name),
          description: tool.description,
          parameters: parametersOf(tool),
        },
      })),
    }),
    messages,
    [usesNewName ? "max_completion_tokens" : "max_tokens"]: maxTokens,
    stream: true,
    ...(!has("noUsageOption") && { stream_options: { include_usage: true } }),
  };
}

function contentOf(inputs: Input[], { mark }: Style): string | object[] {
  const [only, ...more] = inputs;
  if (!mark && only?.type === "text" && more.length === 0) return only.text;
  return inputs.map((part) => ({ ...partOf(part), ...(part.endsPrefix && mark) }));
}

function partOf(part: Input): object {
  if (part.type === "text") return { type: "text", text: part.text };
  if (part.type === "image") return { type: "image_url", image_url: { url: dataUrlOf(part) } };
  return { type: "file", file: { filename: "document.pdf", file_data: dataUrlOf(part) } };
}

/** Mistral's models take only ids of nine letters and digits, which another provider's calls do not have. */
function idOf({ id }: { id: string }, style: Style): string {
  if (!style.has("shortIds") || /^[a-z\d]{9}$/i.test(id)) return id;
  return createHash("sha256").update(id).digest("hex").slice(0, 9);
}

function toolMessage(output: ToolOutput, style: Style): object {
  const { call, endsPrefix } = output;
  const message = { role: "tool", tool_call_id: idOf(call, style) };
  const text = outputText(output);
  // Gateways take Claude's mark from the message itself.
  if (style.mark === CACHE_CONTROL) return { ...message, content: text, ...(endsPrefix && CACHE_CONTROL) };
  return { ...message, content: contentOf([{ type: "text", text, endsPrefix }], style) };
}

function userMessages({ outputs, inputs }: Extract<Exchange, { role: "user" }>, style: Style): object[] {
  // A tool's message holds only text, so its images follow in the user's, and the prefix then ends after those.
  const attached = outputs.flatMap(({ call, attachments }): Input[] =>
    attachments.length > 0
      ? [{ type: "text", text: `From the result of ${idOf(call, style)}:` }, ...attachments]
      : [],
  );
  const end = attached.pop();
  if (end) attached.push({ ...end, endsPrefix: outputs.some(({ endsPrefix }) => endsPrefix) });
  const results = outputs.map((output) =>
    toolMessage(end ? { ...output, endsPrefix: false } : output, style),
  );
  const rest = [...attached, ...inputs];
  if (rest.length === 0) return results;
  if (results.length > 0 && style.has("replyAfterResults"))
    results.push({ role: "assistant", content: "Noted." });
  return [...results, { role: "user", content: contentOf(rest, style) }];
}

function replyMessage(content: ContentBlock[], style: Style): object {
  const dataOf = (block: ContentBlock | undefined): ChatData => (block && opaqueOf(block)?.data) ?? {};
  const calls = content.filter((block) => block.type === "tool_use");
  const thought = style.has("noReasoning") ? undefined : content.find((block) => block.type === "thinking");
  const { textIn, fields } = dataOf(thought);
  const tagged = thought && textIn === "tags" ? `<think>${thought.thinking}</think>\n\n` : "";
  const unsigned = style.has("unsignedCalls") && {
    extra_content: { google: { thought_signature: UNSIGNED_CALL } },
  };
  return {
    role: "assistant",
    content: tagged + textOf(content, "\n\n") || (calls.length > 0 ? null : ""),
    ...(calls.length > 0 && style.has("emptyReasoning") && { reasoning_content: " " }),
    ...(thought && textIn && textIn !== "tags" && { [textIn]: thought.thinking }),
    ...fields,
    ...(calls.length > 0 && {
      tool_calls: calls.map((call, index) => ({
        id: idOf(call, style),
        type: "function",
        function: { name: call.name, arguments: JSON.stringify(inputObject(call)) },
        ...(index === 0 && unsigned),
        ...dataOf(call).fields,
      })),
    }),
  };
}
