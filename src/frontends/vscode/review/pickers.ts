/** The questions that a landing and a pull request both ask. Each resolves to nothing if the user cancels. */
import { basename } from "node:path";
import * as vscode from "vscode";
import { someOf } from "../../../protocol/landing.js";
import { choiceOfWork, unlandedWork } from "../../../protocol/review.js";
import type { CommandTarget } from "../../../protocol/sidebar.js";
import type { Tree } from "../../../protocol/tree.js";
import type { EditorSession } from "../session/editor-session.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { escapeLinks, Refusal } from "../window/reporter.js";
import { isInWorktree } from "./open-reviews.js";

/** Asks whose finished work to take, and has the user save their own edits in it. */
export async function pickBranches(
  session: EditorSession,
  { agentId, branch }: CommandTarget,
  title: string,
): Promise<string[]> {
  const { tree } = session;
  const ready = unlandedWork(tree).filter(
    (work) =>
      work.isReady && (agentId ?? work.agentId) === work.agentId && (branch ?? work.branch) === work.branch,
  );
  if (ready.length === 0) throw new Refusal("No agent has finished work to land.");
  const items = ready.map((work) => ({ ...choiceOfWork(tree, work), description: work.branch }));
  const picked =
    items.length === 1 ? items : await vscode.window.showQuickPick(items, { title, canPickMany: true });
  const branches = items.filter((item) => picked?.includes(item)).map(({ description }) => description);
  return (await saveEditsIn(branches)) ? branches : [];
}

async function saveEditsIn(branches: string[]): Promise<boolean> {
  const unsaved = [...vscode.workspace.textDocuments, ...vscode.workspace.notebookDocuments].filter(
    ({ isDirty, uri }) => isDirty && branches.some((branch) => isInWorktree(uri, branch)),
  );
  if (unsaved.length === 0) return true;
  const answer = await vscode.window.showWarningMessage(
    `You have unsaved edits to ${someOf(unsaved.map(({ uri }) => basename(uri.fsPath)))} in an agent's worktree.`,
    { modal: true, detail: "Once they are saved, they are part of its work and land with it." },
    "Save and Go On",
  );
  return (
    answer !== undefined && (await Promise.all(unsaved.map((document) => document.save()))).every(Boolean)
  );
}

/** The check that the user last landed with, or else the project's. */
export async function usualCheck({ landing, cwd }: Tree, project: Project): Promise<string> {
  return landing.check ?? (await (await loadEngine()).suggestCheck(project.options(cwd))) ?? "";
}

export function describeCheck(check: string): string {
  return check
    ? `First runs ${check} on the merged result.`
    : "No check is set, so the result is unverified.";
}

export async function askForCheck(check: string): Promise<string | undefined> {
  const prompt = "A command that must pass before anything lands. Leave it empty for none.";
  return (await vscode.window.showInputBox({ title: "The check", prompt, value: check }))?.trim();
}

export async function askForBranch(
  project: Project,
  cwd: string,
  value?: string,
): Promise<string | undefined> {
  const { branchNameProblem } = await loadEngine();
  const validateInput = async (name: string): Promise<string | undefined> => {
    const problem = name.trim()
      ? await branchNameProblem(project.options(cwd), name.trim())
      : "Name the branch.";
    return problem && escapeLinks(problem);
  };
  return (await vscode.window.showInputBox({ title: "The new branch", value, validateInput }))?.trim();
}
