import * as vscode from "vscode";
import type { EditorSession } from "./editor-session.js";
import { sessionMarkdown } from "./session-markdown.js";

/** Opens the session as a Markdown document. */
export async function exportSession({ tree, engine }: EditorSession): Promise<void> {
  const content = await sessionMarkdown(tree, async (agentId) => (await engine.transcript(agentId)).entries);
  const document = await vscode.workspace.openTextDocument({ language: "markdown", content });
  await vscode.window.showTextDocument(document);
}
