import { resolve, sep } from "node:path";
import * as vscode from "vscode";
import { bestMatches, nameIn } from "../../../protocol/completions.js";
import type { Completion } from "../../../protocol/sidebar.js";
import type { SavedWorkflow } from "../../../protocol/workflow.js";
import {
  cached,
  completionsFor,
  contextFor,
  MAX_ATTACHED_BYTES,
  MAX_COMPLETIONS,
  mentionOf,
} from "../../common/mentions.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";

/** The lists that are slow to make, for one folder. */
interface Lists {
  files: () => Promise<string[]>;
  workflows: () => Promise<SavedWorkflow[]>;
}

/**
 * Returns the function that completes a word that starts with `@` or `/`. It is given the session's folder, or all
 * the window's if the user has yet to choose. Paths are then absolute, since a relative one could be in any of them.
 */
export function completer(project: Project): (word: string, folders: string[]) => Promise<Completion[]> {
  const lists = new Map<string, Lists>();
  async function completeIn(cwd: string, word: string): Promise<Completion[]> {
    const { listDefinitions, listFiles, listWorkflows } = await loadEngine();
    const setup = (await project.setup(cwd)).current;
    const { files, workflows } = lists.get(cwd) ?? {
      files: cached(() => listFiles({ cwd })),
      workflows: cached(async () => (await listWorkflows((await project.setup(cwd)).current)).workflows),
    };
    lists.set(cwd, { files, workflows });
    return completionsFor(word, {
      cwd,
      skills: setup.skills,
      workflows: word.startsWith("/") ? await workflows() : [],
      definitions: listDefinitions(setup),
      findFiles: files,
    });
  }
  async function withAbsolutePaths(cwd: string, word: string): Promise<Completion[]> {
    const prefix = `${cwd.replaceAll(sep, "/")}/`;
    return (await completeIn(cwd, word.replace(prefix, ""))).map((one) =>
      one.kind === "file" || one.kind === "folder"
        ? { ...one, text: mentionOf(prefix + nameIn(one.text)) }
        : one,
    );
  }
  return async (word, folders) => {
    const complete = folders.length > 1 ? withAbsolutePaths : completeIn;
    const all = (await Promise.all(folders.map((cwd) => complete(cwd, word)))).flat();
    const distinct = [...new Map(all.map((one) => [one.text, one])).values()];
    return bestMatches(distinct, ({ text }) => nameIn(text), nameIn(word)).slice(0, MAX_COMPLETIONS);
  };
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
