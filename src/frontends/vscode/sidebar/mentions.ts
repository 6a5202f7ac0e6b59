import { resolve } from "node:path";
import * as vscode from "vscode";
import type { Completion } from "../../../protocol/sidebar.js";
import { completionsFor, contextFor, MAX_ATTACHED_BYTES } from "../../common/mentions.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";

const MAX_FILES_SEARCHED = 300;

/** The completions for a word that starts with `@` or `/`. */
export async function complete(word: string, project: Project, cwd: string): Promise<Completion[]> {
  const setup = (await project.setup(cwd)).current;
  const definitions = (await loadEngine()).listDefinitions(setup);
  return completionsFor(word, {
    skills: setup.skills,
    definitions,
    findFiles: (typed) => findFiles(cwd, typed),
  });
}

async function findFiles(cwd: string, typed: string): Promise<string[]> {
  const name = typed.slice(typed.lastIndexOf("/") + 1);
  const anyCase = name.replace(/[^]/g, (letter) =>
    /[a-z]/.test(letter) ? `[${letter}${letter.toUpperCase()}]` : /[\w.-]/.test(letter) ? letter : "?",
  );
  const root = vscode.Uri.file(cwd);
  const pattern = new vscode.RelativePattern(root, name ? `**/*${anyCase}*` : "**/*");
  const found = await vscode.workspace.findFiles(
    pattern,
    "**/{node_modules,.git,.venv}/**",
    MAX_FILES_SEARCHED,
  );
  return found.map(({ path }) => path.slice(root.path.length + 1));
}

/** What the model gets for each file or agent that the text mentions. */
export function expandMentions(text: string, project: Project, cwd: string): Promise<string[]> {
  return contextFor(
    text,
    async () => (await loadEngine()).listDefinitions((await project.setup(cwd)).current),
    (path) => attach(project, cwd, path),
  );
}

async function attach(project: Project, cwd: string, path: string): Promise<string | undefined> {
  const uri = vscode.Uri.file(resolve(cwd, path));
  // A pasted log can hold `@/any/path`, so only the workspace's own files are attached.
  if (!vscode.workspace.getWorkspaceFolder(uri) || (await project.hides(cwd, uri.fsPath))) return undefined;
  try {
    if ((await vscode.workspace.fs.stat(uri)).size > MAX_ATTACHED_BYTES) return undefined;
    return (await vscode.workspace.openTextDocument(uri)).getText();
  } catch {
    // The path is missing or is not a text file. The message still names it.
    return undefined;
  }
}
