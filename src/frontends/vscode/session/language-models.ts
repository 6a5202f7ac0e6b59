/** The calls to `vscode.lm`. The engine builds the requests and reads the replies. */
import * as vscode from "vscode";
import type { EditorModels, EditorPart } from "../../../providers/editor/index.js";

/** Newer editors have these. The oldest one that Skein supports does not. */
type Model = vscode.LanguageModelChat & {
  capabilities?: { supportsImageToText?: boolean; supportsToolCalling?: boolean };
};
const { LanguageModelDataPart: DataPart } = vscode as {
  LanguageModelDataPart?: new (data: Uint8Array, mimeType: string) => vscode.LanguageModelTextPart;
};

const JUSTIFICATION = "Skein's agents will use this model for the task that you dispatched.";

/** Selecting models makes every extension fetch its list, so the answer is kept until the editor reports a change. */
let selected: Promise<Map<string, Model>> | undefined;
/** Requests use the models that were found last, and do not wait for a new list. */
let known = new Map<string, Model>();

export function watchLanguageModels(): vscode.Disposable {
  return vscode.lm.onDidChangeChatModels(() => (selected = undefined));
}

async function select(): Promise<Map<string, Model>> {
  const found: Model[] = await Promise.resolve(vscode.lm.selectChatModels()).catch(() => []);
  const isShared = ({ id }: Model): boolean => found.filter((other) => other.id === id).length > 1;
  known = new Map(found.map((model) => [isShared(model) ? `${model.vendor}/${model.id}` : model.id, model]));
  if (found.length === 0) selected = undefined;
  return known;
}

async function modelNamed(id: string): Promise<Model> {
  const model = known.get(id) ?? (await (selected ??= select())).get(id);
  if (!model) throw vscode.LanguageModelError.NotFound(id);
  return model;
}

function toEditor(part: EditorPart): vscode.LanguageModelChatMessage["content"][number] {
  switch (part.type) {
    case "text":
      return new vscode.LanguageModelTextPart(part.text);
    case "call":
      return new vscode.LanguageModelToolCallPart(part.id, part.name, part.input);
    case "result":
      return new vscode.LanguageModelToolResultPart(part.id, [new vscode.LanguageModelTextPart(part.text)]);
    case "image":
      return DataPart
        ? new DataPart(Buffer.from(part.source.data, "base64"), part.source.media_type)
        : new vscode.LanguageModelTextPart("[An image is left out.]");
  }
}

export const languageModels: EditorModels = {
  list: async () =>
    [...(await (selected ??= select()))].map(([id, { maxInputTokens, capabilities }]) => ({
      id,
      contextTokens: maxInputTokens > 0 ? maxInputTokens : undefined,
      tools: capabilities?.supportsToolCalling,
      images: DataPart !== undefined && capabilities?.supportsImageToText === true,
    })),

  async *send({ model, messages, tools, maxTokens }, signal) {
    const { User, Assistant } = vscode.LanguageModelChatMessageRole;
    const cancellation = new vscode.CancellationTokenSource();
    signal.addEventListener("abort", () => cancellation.cancel(), { once: true });
    const chat = await modelNamed(model);
    signal.throwIfAborted();
    const response = await chat.sendRequest(
      messages.map(
        ({ role, parts }) =>
          new vscode.LanguageModelChatMessage(role === "user" ? User : Assistant, parts.map(toEditor)),
      ),
      { tools, justification: JUSTIFICATION, modelOptions: { max_tokens: maxTokens } },
      cancellation.token,
    );
    for await (const part of response.stream) {
      if (part instanceof vscode.LanguageModelTextPart) yield { type: "text", text: part.value };
      else if (part instanceof vscode.LanguageModelToolCallPart)
        yield { type: "call", id: part.callId, name: part.name, input: part.input };
    }
  },

  countTokens: async (model, text) => (await modelNamed(model)).countTokens(text),
};
