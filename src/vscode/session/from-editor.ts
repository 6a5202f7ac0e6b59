import * as vscode from "vscode";
import { element } from "../../core/text.js";
import type { Draft } from "../../protocol/sidebar.js";
import type { Commands } from "../commands.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import { mentionOf } from "./mentions.js";

interface Fix {
  document: vscode.TextDocument;
  diagnostic: vscode.Diagnostic;
}

function excerpt(document: vscode.TextDocument, range: vscode.Range): Draft["attachments"][number] {
  const path = vscode.workspace.asRelativePath(document.uri, false);
  const [first, last] = [range.start.line + 1, range.end.line + 1];
  const lines = first === last ? `${first}` : `${first}-${last}`;
  return { label: `${path}:${lines}`, text: element("selection", document.getText(range), { path, lines }) };
}

/** Menu entries that start a message. The user finishes it, and sends it, in the sidebar. */
export function editorCommands(sidebar: Sidebar): Commands<never> {
  const mention = (uri: vscode.Uri | undefined): Promise<void> =>
    sidebar.compose({ text: uri ? `${mentionOf(vscode.workspace.asRelativePath(uri, false))} ` : "" });
  return {
    addSelection() {
      const editor = vscode.window.activeTextEditor;
      if (!editor || editor.selection.isEmpty) return mention(editor?.document.uri);
      return sidebar.compose({ attachments: [excerpt(editor.document, editor.selection)] });
    },
    addFile: (uri: unknown) => mention(uri instanceof vscode.Uri ? uri : vscode.window.activeTextEditor?.document.uri),
    fixProblem({ document, diagnostic: { range, message } }: Fix) {
      const lines = document.lineAt(range.start.line).range.union(document.lineAt(range.end.line).range);
      return sidebar.compose({ text: `Fix this problem: ${message}`, attachments: [excerpt(document, lines)] });
    },
  };
}

export function offerQuickFix(): vscode.Disposable {
  const title = "Fix with Skein";
  const kind = vscode.CodeActionKind.QuickFix;
  return vscode.languages.registerCodeActionsProvider(
    { scheme: "file" },
    {
      provideCodeActions(document, _range, { diagnostics }) {
        const diagnostic = diagnostics.find(({ severity }) => severity <= vscode.DiagnosticSeverity.Warning);
        if (!diagnostic) return [];
        const command = { title, command: "skein.fixProblem", arguments: [{ document, diagnostic } satisfies Fix] };
        return [Object.assign(new vscode.CodeAction(title, kind), { command, diagnostics: [diagnostic] })];
      },
    },
    { providedCodeActionKinds: [kind] },
  );
}
