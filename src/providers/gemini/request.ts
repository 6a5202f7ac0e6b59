import type {
  Content,
  GenerateContentParameters,
  Part,
  ThinkingConfig,
  ThinkingLevel,
} from "@google/genai/web";
import { inputObject, opaqueOf, type ContentBlock, type ToolCallBlock } from "../../kernel/model/messages.js";
import type { ModelRequest } from "../../kernel/model/model.js";
import {
  historyFor,
  parametersOf,
  UNSIGNED_CALL,
  wireName,
  type Input,
  type ToolOutput,
} from "../wire/index.js";

/** The opaque data of a reply's blocks. */
export interface PartData {
  thoughtSignature?: string;
  /** Older models give a call no id, and get none back. */
  lacksId?: boolean;
}

export const ADJUSTMENTS = {
  noEffort: /thinking[ _]?(level|budget)/i,
  noThinking: /thinking.* not (supported|enabled)|not support thinking|include_thoughts/i,
};

const LEVELS = { low: "LOW", medium: "MEDIUM", high: "HIGH", xhigh: "HIGH", max: "HIGH" };
/** Before Gemini 3, effort is a number of tokens. The largest is the most that every such model takes. */
const BUDGETS = { low: 1024, medium: 8192, high: 24_576, xhigh: 24_576, max: 24_576 };

export function requestBody(
  provider: string,
  request: ModelRequest,
  maxTokens: number,
  adjusted: ReadonlySet<string>,
): GenerateContentParameters {
  const { model, system, tools = [] } = request;
  const contents = historyFor(provider, request).flatMap((turn): Content[] => {
    if (turn.role === "assistant") return [{ role: "model", parts: replyParts(turn.content) }];
    const attached = turn.outputs.flatMap(({ call, attachments }): Input[] =>
      attachments.length > 0
        ? [{ type: "text", text: `From the result of ${call.name}:` }, ...attachments]
        : [],
    );
    // The model takes text that shares a turn with function responses for its own words.
    return [turn.outputs.map(responsePart), [...attached, ...turn.inputs].map(inputPart)]
      .filter((parts) => parts.length > 0)
      .map((parts) => ({ role: "user", parts }));
  });
  const functionDeclarations = tools.map((tool) => ({
    name: wireName(tool.name),
    description: tool.description,
    parametersJsonSchema: parametersOf(tool),
  }));
  const thinkingConfig = thinkingOf(request, adjusted);
  return {
    model,
    contents,
    config: {
      ...(system && { systemInstruction: { parts: [{ text: system }] } }),
      ...(tools.length > 0 && { tools: [{ functionDeclarations }] }),
      ...(Object.keys(thinkingConfig).length > 0 && { thinkingConfig }),
      maxOutputTokens: maxTokens,
    },
  };
}

function thinkingOf(
  { model, thinking, effort }: ModelRequest,
  adjusted: ReadonlySet<string>,
): ThinkingConfig {
  if (adjusted.has("noThinking")) return {};
  const shown = thinking ? { includeThoughts: true } : {};
  if (!effort || adjusted.has("noEffort")) return shown;
  if (model.includes("gemini-2.")) return { ...shown, thinkingBudget: BUDGETS[effort] };
  return { ...shown, thinkingLevel: LEVELS[effort] as ThinkingLevel };
}

const dataOf = (block: ContentBlock): PartData => opaqueOf(block)?.data ?? {};

const idOf = (call: ToolCallBlock): { id?: string } => (dataOf(call).lacksId ? {} : { id: call.id });

function inputPart(part: Input): Part {
  if (part.type === "text") return { text: part.text };
  return { inlineData: { mimeType: part.source.media_type, data: part.source.data } };
}

function responsePart({ call, text, isError }: ToolOutput): Part {
  const response = { [isError ? "error" : "output"]: text };
  return { functionResponse: { ...idOf(call), name: call.name, response } };
}

function replyParts(content: ContentBlock[]): Part[] {
  const firstCall = content.find(({ type }) => type === "tool_use");
  return content.flatMap((block): Part | [] => {
    const { thoughtSignature = block === firstCall ? UNSIGNED_CALL : undefined } = dataOf(block);
    const signed = thoughtSignature ? { thoughtSignature } : undefined;
    if (block.type === "text") return { text: block.text, ...signed };
    // A thought's text is only a summary for the user, so it goes back only if it carries a signature.
    if (block.type === "thinking" && signed) return { text: block.thinking, thought: true, ...signed };
    if (block.type !== "tool_use") return [];
    return {
      functionCall: { ...idOf(block), name: block.name, args: inputObject(block) },
      ...signed,
    };
  });
}
