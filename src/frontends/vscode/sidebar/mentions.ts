import { resolve } from "node:path";
import * as vscode from "vscode";
import { element } from "../../../platform/text.js";
import type { Completion } from "../../../protocol/sidebar.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";

const MENTION = /(?<=^|\s)@(?:"([^"]+)"|(\S*[^\s.,;:!?)]))/g;
const MAX_COMPLETIONS = 8;
const MAX_FILES_SEARCHED = 300;
/** A larger file is only named; the agent reads the parts that it needs. */
const MAX_ATTACHED_BYTES = 32 * 1024;

/** The completions for a word that starts with `@` or `/`. */
export async function complete(word: string, project: Project, cwd: string): Promise<Completion[]> {
  const typed = word.slice(1).toLowerCase();
  const setup = (await project.setup(cwd)).current;
  const fits = ({ name }: { name: string }): boolean => name.toLowerCase().includes(typed);
  if (word.startsWith("/")) {
    const commands = setup.skills.filter((skill) => skill.forUser && fits(skill)).slice(0, MAX_COMPLETIONS);
    return commands.map(({ name, description }) => ({
      kind: "command",
      text: `/${name}`,
      detail: description,
    }));
  }
  const agents = (await loadEngine())
    .listDefinitions(setup)
    .filter(fits)
    .slice(0, MAX_COMPLETIONS / 2);
  const files = await findFiles(cwd, typed);
  return [
    ...agents.map(({ name, description }): Completion => ({
      kind: "agent",
      text: mentionOf(name),
      detail: description,
    })),
    ...files.map((path): Completion => ({ kind: "file", text: mentionOf(path) })),
  ].slice(0, MAX_COMPLETIONS);
}

export function mentionOf(name: string): string {
  return /\s/.test(name) ? `@"${name}"` : `@${name}`;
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
  return found
    .map(({ path }) => path.slice(root.path.length + 1))
    .filter((path) => path.toLowerCase().includes(typed))
    .sort((a, b) => a.length - b.length || a.localeCompare(b));
}

/** What the model gets for each file or agent that the text mentions. Any other `@word` is just a word. */
export async function expandMentions(text: string, project: Project, cwd: string): Promise<string[]> {
  const names = new Set([...text.matchAll(MENTION)].map(([, quoted, bare]) => quoted ?? bare ?? ""));
  if (names.size === 0) return [];
  const definitions = (await loadEngine()).listDefinitions((await project.setup(cwd)).current);
  const parts = await Promise.all(
    [...names].map(async (name) =>
      definitions.some((definition) => definition.name === name)
        ? element("mentioned-agent", "The user wants this type of agent used.", { type: name })
        : attach(project, cwd, name),
    ),
  );
  return parts.filter((part) => part !== undefined);
}

async function attach(project: Project, cwd: string, path: string): Promise<string | undefined> {
  const uri = vscode.Uri.file(resolve(cwd, path));
  // A pasted log can hold `@/any/path`, so only the workspace's own files are attached.
  if (!vscode.workspace.getWorkspaceFolder(uri) || (await project.hides(cwd, uri.fsPath))) return undefined;
  try {
    if ((await vscode.workspace.fs.stat(uri)).size > MAX_ATTACHED_BYTES) return undefined;
    return element("mentioned-file", (await vscode.workspace.openTextDocument(uri)).getText(), { path });
  } catch {
    // The path is missing or is not a text file. The message still names it.
    return undefined;
  }
}
