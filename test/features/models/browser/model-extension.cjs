// An extension that offers the editor a language model. It passes each request on to a Chat Completions server.
const vscode = require("vscode");

const textOf = (parts) =>
  parts.flatMap((part) => (part instanceof vscode.LanguageModelTextPart ? part.value : [])).join("\n");

function toChat({ role, content }) {
  const results = content.filter((part) => part instanceof vscode.LanguageModelToolResultPart);
  if (results.length > 0)
    return results.map((part) => ({
      role: "tool",
      tool_call_id: part.callId,
      content: textOf(part.content),
    }));
  if (role === vscode.LanguageModelChatMessageRole.User)
    return { role: "user", content: content.map((part) => ({ type: "text", text: part.value })) };
  const calls = content
    .filter((part) => part instanceof vscode.LanguageModelToolCallPart)
    .map(({ callId, name, input }) => ({
      id: callId,
      type: "function",
      function: { name, arguments: JSON.stringify(input) },
    }));
  return {
    role: "assistant",
    content: textOf(content) || null,
    ...(calls.length > 0 && { tool_calls: calls }),
  };
}

exports.activate = () => {
  const url = vscode.workspace.getConfiguration("testModels").get("url");
  const model = (id, toolCalling) => ({
    id,
    name: id,
    family: id,
    version: "1",
    maxInputTokens: 64_000,
    maxOutputTokens: 8000,
    capabilities: { toolCalling },
  });
  vscode.lm.registerLanguageModelChatProvider("test-vendor", {
    // The other tests' windows have this extension too, and must find no model.
    provideLanguageModelChatInformation: () => (url ? [model("scribe", true), model("talker", false)] : []),
    provideTokenCount: (_model, text) => Math.ceil(text.length / 4),
    async provideLanguageModelChatResponse({ id }, messages, { tools }, progress) {
      const response = await fetch(`${url}/v1/chat/completions`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({
          model: id,
          messages: messages.flatMap(toChat),
          tools: tools.map(({ name, description, inputSchema }) => ({
            type: "function",
            function: { name, description, parameters: inputSchema },
          })),
        }),
      });
      const body = await response.json();
      if (response.status === 403) throw vscode.LanguageModelError.Blocked(body.error.message);
      if (!response.ok) throw new Error(body.error.message);
      const { content, tool_calls: calls = [] } = body.choices[0].message;
      if (content) progress.report(new vscode.LanguageModelTextPart(content));
      for (const call of calls) {
        const { name, arguments: input } = call.function;
        progress.report(new vscode.LanguageModelToolCallPart(call.id, name, JSON.parse(input)));
      }
    },
  });
};
