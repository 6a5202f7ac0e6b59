import * as vscode from "vscode";
import type { Problem } from "../../../kernel/setup/setup.js";
import type { Project } from "./project.js";
import type { Reporter } from "./reporter.js";

const CONFIGURATION_FILE = /\/\.(claude|skein)\/|\/\.mcp\.json$/;
const severities = {
  error: vscode.DiagnosticSeverity.Error,
  warning: vscode.DiagnosticSeverity.Warning,
  info: vscode.DiagnosticSeverity.Information,
};

/** Shows config problems in the Problems panel, starting when Skein or a config file is first opened. */
export function showProblems(project: Project, reporter: Reporter): vscode.Disposable {
  const panel = vscode.languages.createDiagnosticCollection("skein");
  const refresh = async (): Promise<void> => {
    const sources = await Promise.all(project.folderPaths.map((cwd) => project.setup(cwd)));
    // Every folder reports the problems in the user's own files, so duplicates are dropped.
    const problems = new Map(
      sources.flatMap(({ current }) => current.problems).map((one) => [JSON.stringify(one), one]),
    );
    panel.clear();
    panel.set(
      [...problems.values()].map((problem) => [vscode.Uri.file(problem.file), [diagnosticOf(problem)]]),
    );
  };
  const update = (): void => void refresh().catch(reporter.logWarning);
  const opened = ({ uri }: vscode.TextDocument): void => {
    if (CONFIGURATION_FILE.test(uri.path)) update();
  };
  vscode.workspace.textDocuments.forEach(opened);
  let wanted = false;
  return vscode.Disposable.from(
    panel,
    project.onChange(() => (wanted ||= project.isInUse) && update()),
    vscode.workspace.onDidOpenTextDocument(opened),
  );
}

function diagnosticOf({ line = 1, message, severity }: Problem): vscode.Diagnostic {
  const range = new vscode.Range(line - 1, 0, line - 1, Number.MAX_SAFE_INTEGER);
  return Object.assign(new vscode.Diagnostic(range, message, severities[severity]), { source: "Skein" });
}
