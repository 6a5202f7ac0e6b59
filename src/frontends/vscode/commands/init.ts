import * as vscode from "vscode";
import type { InitReport, ProjectTrial } from "../../../features/init/index.js";
import { someOf } from "../../../protocol/landing.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { escapeLinks, Refusal, type Reporter } from "../window/reporter.js";

/** Resolves to undefined if the user cancels. */
function runWithProgress(trial: ProjectTrial): Thenable<InitReport | undefined> {
  const options = { location: vscode.ProgressLocation.Notification, title: "Skein", cancellable: true };
  return vscode.window.withProgress(options, (progress, token) => {
    const cancel = new AbortController();
    token.onCancellationRequested(() => cancel.abort());
    const onStep = (text: string): void => progress.report({ message: escapeLinks(`${text}…`) });
    return trial.run({ signal: cancel.signal, onStep }).catch((error: unknown) => {
      if (!cancel.signal.aborted) throw error;
      return undefined;
    });
  });
}

/**
 * Shows the result, and returns whether the user wants `changes` saved. The trial can take minutes, so its result
 * comes as a notification, which does not take the keyboard from other work.
 */
async function confirmReport(report: InitReport, changes: string[], reporter: Reporter): Promise<boolean> {
  const { status, summary, notes, failure } = report;
  const details = [
    summary,
    ...notes,
    changes.length > 0 && `To save:\n${changes.join("\n")}`,
    failure?.output,
  ];
  const showDetails = (): Promise<void> =>
    reporter.showText("Project set-up.log", details.filter(Boolean).join("\n\n"));
  // A notification cannot show code spans.
  const plain = (...sentences: string[]): string => escapeLinks(sentences.join(" ").replaceAll("`", '"'));

  if (status !== "ready") {
    if (await vscode.window.showErrorMessage(plain(summary), "Show Details")) await showDetails();
    return false;
  }
  if (changes.length === 0) {
    void vscode.window.showInformationMessage(plain(summary, ...notes, "Your settings need no change."));
    return false;
  }
  const copying = report.include.length > 0 ? `, and copy ${someOf(report.include)} into each worktree` : "";
  const question = plain(summary, ...notes, `Save this set-up${copying}?`);
  for (;;) {
    const choice = await vscode.window.showInformationMessage(question, "Save", "Show Details");
    if (choice !== "Show Details") return choice === "Save";
    // Any button closes the notification, so the question is asked again beside the details.
    await showDetails();
  }
}

/** The editor's `skein init`. */
export async function initProject(project: Project, reporter: Reporter): Promise<void> {
  if (!vscode.workspace.isTrusted)
    throw new Refusal("Setting up runs this folder's own scripts. Trust the folder first.", {
      "Manage Trust": "manageTrust",
    });
  const cwd = await project.pickFolder();
  if (cwd === undefined) return;
  const { prepareInit } = await loadEngine();
  const options = project.options(cwd);
  const detected = await prepareInit(options);
  const suggestion = detected.found.parts.map(({ command }) => command).join(" && ");
  const check = await vscode.window.showInputBox({
    title: "Skein: Set Up This Project",
    prompt: "The command that tests this project. Skein tries it in your checkout and in a scratch worktree.",
    placeHolder: "For example: npm test",
    value: suggestion,
    ignoreFocusOut: true,
    validateInput: (text) => (text.trim() ? undefined : "Name a command."),
  });
  if (check === undefined) return;
  const trial =
    check.trim() === suggestion ? detected : await prepareInit(options, { checkCommand: check.trim() });
  const report = await runWithProgress(trial);
  if (!report) return;

  const changes = report.status === "ready" ? trial.changes(report) : [];
  if (!(await confirmReport(report, changes, reporter))) return;

  const [first] = await trial.save(report);
  if (first) await vscode.window.showTextDocument(vscode.Uri.file(first));
  const fromEditor = options.settings?.checkCommand;
  if (fromEditor && fromEditor !== report.checkCommand)
    throw new Refusal(
      "The check is saved, but the editor's setting skein.checkCommand beats it. Clear that setting.",
    );
}
