/** The adapter for the editor's own language models. The extension supplies the calls to the editor's API. */
import {
  inputObject,
  nestingProblem,
  sizeOf,
  type Attachment,
  type ContentBlock,
  type TextBlock,
} from "../../kernel/model/messages.js";
import type { Fault, ListedModel, ModelProvider, ModelRequest } from "../../kernel/model/model.js";
import { abortable, timeLimit } from "../../platform/async.js";
import { codeOf, messageOf } from "../../platform/errors.js";
import { Secrets } from "../../platform/secrets.js";
import { oneLine } from "../../platform/text.js";
import {
  callBlock,
  classify,
  historyFor,
  parametersOf,
  ServiceError,
  setupFault,
  wireName,
  type Input,
} from "../wire/index.js";

const PROVIDER = "vscode";
/** The editor's API has no limit on a reply that every model obeys, so Skein ends the reply itself. */
const BYTES_PER_TOKEN = 3;
const COUNT_MS = 5000;

export type EditorPart =
  | TextBlock
  | Extract<Attachment, { type: "image" }>
  | { type: "call"; id: string; name: string; input: object }
  | { type: "result"; id: string; text: string };

export interface EditorRequest {
  model: string;
  messages: { role: "user" | "assistant"; parts: EditorPart[] }[];
  tools: { name: string; description: string; inputSchema: object }[];
  maxTokens: number;
}

export interface EditorModels {
  list(): Promise<ListedModel[]>;
  /** An error's `code` is that of the editor's `LanguageModelError`. */
  send(
    request: EditorRequest,
    signal: AbortSignal,
  ): AsyncIterable<Extract<EditorPart, { type: "text" | "call" }>>;
  countTokens(model: string, text: string): Promise<number>;
}

export function connectEditor(models: EditorModels, idleMs: number): ModelProvider {
  /** The editor reports no usage. The model's own tokenizer counts the text, and if it fails, Skein estimates. */
  const count = (model: string, value: unknown): Promise<number> => {
    const text = JSON.stringify(value, (key, part: unknown) => (key === "source" ? undefined : part));
    return abortable(models.countTokens(model, text), AbortSignal.timeout(COUNT_MS))
      .catch(() => 0)
      .then((tokens) => (tokens > 0 ? Math.ceil(tokens) : sizeOf(value).likely));
  };
  return {
    async attempt(request, maxTokens, watcher, stop) {
      const sent = editorRequest(request, maxTokens);
      const idle = timeLimit(idleMs, "The editor's model stalled.");
      const done = new AbortController();
      const signal = AbortSignal.any([stop, idle.signal, done.signal]);
      const content: ContentBlock[] = [];
      let bytes = 0;
      const read = async (): Promise<void> => {
        for await (const part of models.send(sent, signal)) {
          if (signal.aborted) return;
          if (content.length === 0) watcher.onStart(undefined);
          idle.extend();
          const last = content.at(-1);
          if (part.type === "call")
            content.push(callBlock({ provider: PROVIDER, tools: request.tools }, part));
          else if (last?.type === "text") last.text += part.text;
          else content.push({ ...part });
          if (part.type === "text") watcher.onText("text", part.text);
          const tooDeep = part.type === "call" && nestingProblem([part]);
          if (tooDeep) throw Object.assign(new Error(tooDeep), { code: "TooDeep" });
          bytes += Buffer.byteLength(part.type === "text" ? part.text : JSON.stringify(part));
          if (bytes >= maxTokens * BYTES_PER_TOKEN) return;
        }
      };
      const prompt = count(sent.model, [sent.tools, sent.messages]);
      try {
        // An extension need not heed a cancellation, so the attempt does not wait for its stream to end.
        await abortable(read(), signal);
      } catch (error) {
        const mayBeBilled = content.length > 0 || signal.aborted;
        if (stop.aborted)
          return { fault: { kind: "lasting", message: "The request was stopped.", mayBeBilled } };
        return { fault: { ...faultOf(error, sent.model), mayBeBilled } };
      } finally {
        idle.cancel();
        done.abort();
      }
      const [inputTokens, written] = await Promise.all([prompt, count(sent.model, content)]);
      const hasCalls = content.some(({ type }) => type === "tool_use");
      const isCut = bytes >= maxTokens * BYTES_PER_TOKEN;
      return {
        answer: {
          content,
          // A call arrives whole, so one that ends a long reply can still run.
          stopReason: hasCalls ? "tool_use" : isCut ? "max_tokens" : "end_turn",
          usage: {
            inputTokens,
            cacheReadTokens: 0,
            cacheWriteTokens: 0,
            outputTokens: Math.min(written, maxTokens),
          },
        },
      };
    },
  };
}

/** The editor's API has no system role, so the system prompt is the first user message. */
function editorRequest(request: ModelRequest, maxTokens: number): EditorRequest {
  const { model, system, tools = [] } = request;
  const messages = historyFor(PROVIDER, request).flatMap((turn): EditorRequest["messages"] => {
    if (turn.role === "assistant") return [{ role: "assistant", parts: turn.content.flatMap(replyParts) }];
    const results = turn.outputs.map(({ call, text, isError }): EditorPart => ({
      type: "result",
      id: call.id,
      text: isError ? `The call failed.\n${text}` : text,
    }));
    const inputs = [...turn.outputs.flatMap(({ attachments }) => attachments), ...turn.inputs].map(inputPart);
    return [results, inputs].flatMap((parts) => (parts.length > 0 ? [{ role: "user", parts }] : []));
  });
  return {
    model,
    messages: system ? [{ role: "user", parts: [{ type: "text", text: system }] }, ...messages] : messages,
    tools: tools.map((tool) => ({
      name: wireName(tool.name),
      description: tool.description,
      inputSchema: parametersOf(tool),
    })),
    maxTokens,
  };
}

function replyParts(block: ContentBlock): EditorPart[] {
  if (block.type === "text") return [{ type: "text", text: block.text }];
  return block.type === "tool_use"
    ? [{ type: "call", id: block.id, name: block.name, input: inputObject(block) }]
    : [];
}

function inputPart(input: Input): EditorPart {
  if (input.type === "image") return { type: "image", source: input.source };
  const text =
    input.type === "text" ? input.text : "[A document is left out, because this model cannot read it.]";
  return { type: "text", text };
}

function faultOf(error: unknown, model: string): Omit<Fault, "mayBeBilled"> {
  const said = oneLine(messageOf(error), 600);
  const name = `the editor's model ${model}`;
  switch (codeOf(error) ?? "") {
    case "NoPermissions":
      return setupFault(
        `Skein may not use ${name}: ${said} Allow it when the editor asks, or choose another model.`,
      );
    case "NotFound":
      return setupFault(
        `The editor no longer has the model ${model}. Enable its extension, or choose another model.`,
      );
    case "Blocked":
      return setupFault(`The quota of ${name} is used up, or Skein is blocked from it: ${said}`);
    case "TooDeep":
      return { kind: "lasting", message: said };
    default:
  }
  // All other errors come as text in the words of the extension, or of the service behind it.
  if (/rate.?limit|too many requests/i.test(said))
    return { kind: "busy", message: "The rate limit is reached" };
  const service = { baseUrl: "", api: "", urlSetting: "", keySetting: "" };
  const fault = classify(new ServiceError(said, 400), service, new Secrets());
  if (fault.kind === "too-long" || fault.kind === "attachment") return fault;
  if (/exceeds? (the )?token limit/i.test(said)) return { kind: "too-long", message: said };
  return { kind: "broken", message: `A request to ${name} failed: ${said}` };
}
