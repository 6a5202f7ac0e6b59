import * as vscode from "vscode";
import type { InitReport } from "../../core/init/try-commands.js";
import type { ProjectTrial } from "../../engine/parts/init.js";
import type { Documents } from "../documents.js";
import { loadEngine } from "../engine.js";
import { inert, Refusal } from "../reporter.js";
import type { Project } from "./project.js";

const TITLE = "Skein: Set Up This Project";

/** Undefined if the user cancels. */
function runWithProgress(trial: ProjectTrial): Thenable<InitReport | undefined> {
  const options = { location: vscode.ProgressLocation.Notification, title: "Skein", cancellable: true };
  return vscode.window.withProgress(options, (progress, token) => {
    const cancel = new AbortController();
    token.onCancellationRequested(() => cancel.abort());
    const onStep = (text: string): void => progress.report({ message: inert(`${text}…`) });
    return trial.run({ signal: cancel.signal, onStep }).catch((error: unknown) => {
      if (!cancel.signal.aborted) throw error;
      return undefined;
    });
  });
}

/** The editor's `skein init`. */
export async function initProject(project: Project, documents: Documents): Promise<void> {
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
    title: TITLE,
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

  // The trial can take minutes, so its result comes as a notification, which takes no keys from other work.
  const changes = report.status === "ready" ? trial.changes(report) : [];
  const details = [
    report.summary,
    ...report.notes,
    changes.length > 0 && `To save:\n${changes.join("\n")}`,
    report.failure?.output,
  ];
  const showDetails = (): Promise<void> =>
    documents.show("Project set-up.log", details.filter(Boolean).join("\n\n"));
  if (report.status !== "ready") {
    if (await vscode.window.showErrorMessage(inert(report.summary), "Show Details")) await showDetails();
    return;
  }
  const ending = changes.length > 0 ? "Save this set-up?" : "Your settings need no change.";
  const text = inert([report.summary, ...report.notes, ending].join(" ").replaceAll("`", '"'));
  if (!(await vscode.window.showInformationMessage(text, ...(changes.length > 0 ? ["Save"] : [])))) return;

  const [first] = await trial.save(report);
  if (first) await vscode.window.showTextDocument(vscode.Uri.file(first));
  const fromEditor = options.settings?.checkCommand;
  if (fromEditor && fromEditor !== report.checkCommand)
    throw new Refusal(
      "The check is saved, but the editor's setting skein.checkCommand beats it. Clear that setting.",
    );
}
