import * as vscode from "vscode";
import { verbatim } from "../../../platform/text.js";
import type { Draft } from "../../../protocol/sidebar.js";
import { mentionOf, selectedLines } from "../../common/mentions.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import type { Project } from "../window/project.js";
import { Refusal } from "../window/reporter.js";
import type { Commands } from "./register.js";

interface Fix {
  document: vscode.TextDocument;
  diagnostic: vscode.Diagnostic;
}

/** Menu entries that start a message. The user finishes it, and sends it, in the sidebar. */
export function editorCommands(sidebar: Sidebar, project: Project): Commands<never> {
  // With several folders, a relative path could name another file in the one that the session works in.
  const pathOf = (uri: vscode.Uri): string =>
    (vscode.workspace.workspaceFolders?.length ?? 0) > 1 ? uri.fsPath : vscode.workspace.asRelativePath(uri);
  const excerpt = async (
    document: vscode.TextDocument,
    range: vscode.Range,
  ): Promise<Draft["attachments"][number]> => {
    const { uri } = document;
    const cwd = vscode.workspace.getWorkspaceFolder(uri)?.uri.fsPath ?? project.folder;
    if (cwd !== undefined && uri.scheme === "file" && (await project.hides(cwd, uri.fsPath)))
      throw new Refusal(`A deny rule hides ${pathOf(uri)} from agents, so its text was not added.`, {
        "Show Rules": "showRules",
      });
    const lines = selectedLines(range);
    return {
      label: `${vscode.workspace.asRelativePath(document.uri)}:${lines}`,
      text: verbatim("selection", document.getText(range), { path: pathOf(document.uri), lines }),
    };
  };
  const mention = (uris: vscode.Uri[]): Promise<void> =>
    sidebar.compose({ text: uris.map((uri) => `${mentionOf(pathOf(uri))} `).join("") });
  const mentionActiveFile = (): Promise<void> => {
    const uri = vscode.window.activeTextEditor?.document.uri;
    return mention(uri ? [uri] : []);
  };
  return {
    async addSelection() {
      const editor = vscode.window.activeTextEditor;
      if (!editor || editor.selection.isEmpty) return mentionActiveFile();
      return sidebar.compose({ attachments: [await excerpt(editor.document, editor.selection)] });
    },
    /** The explorer passes the file that was clicked, and then all that are selected. */
    addFile: (clicked: unknown, selected?: vscode.Uri[]) =>
      clicked instanceof vscode.Uri ? mention(selected?.length ? selected : [clicked]) : mentionActiveFile(),
    async fixProblem({ document, diagnostic: { range, message } }: Fix) {
      const lines = document.lineAt(range.start.line).range.union(document.lineAt(range.end.line).range);
      return sidebar.compose({
        text: `Fix this problem: ${message}`,
        attachments: [await excerpt(document, lines)],
      });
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
        const command = {
          title,
          command: "skein.fixProblem",
          arguments: [{ document, diagnostic } satisfies Fix],
        };
        return [Object.assign(new vscode.CodeAction(title, kind), { command, diagnostics: [diagnostic] })];
      },
    },
    { providedCodeActionKinds: [kind] },
  );
}
