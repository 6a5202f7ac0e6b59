import * as vscode from "vscode";
import type { EditorLink } from "../../../app/options.js";
import { languageModels } from "./language-models.js";
import { teamTerminals } from "./team-terminals.js";

const severities = ["error", "warning", "information", "hint"];

export const editorLink: EditorLink = {
  terminals: teamTerminals,
  models: languageModels,

  unsavedFiles: () =>
    [...vscode.workspace.textDocuments, ...vscode.workspace.notebookDocuments]
      .filter(({ isDirty, uri }) => isDirty && uri.scheme === "file")
      .map(({ uri }) => uri.fsPath),

  diagnostics(path) {
    const file = path === undefined ? undefined : vscode.Uri.file(path);
    const found = file
      ? [[file, vscode.languages.getDiagnostics(file)] as const]
      : vscode.languages.getDiagnostics();
    return Promise.resolve(
      found
        .filter(([uri]) => uri.scheme === "file")
        .flatMap(([uri, diagnostics]) =>
          diagnostics.map(({ range, severity, message }) => ({
            path: uri.fsPath,
            line: range.start.line + 1,
            severity: severities[severity] ?? "error",
            message,
          })),
        ),
    );
  },
};
