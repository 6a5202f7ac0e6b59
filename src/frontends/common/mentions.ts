/** `@` mentions and `/` commands in a message box. Each front end supplies its own way to find and read files. */
import { readdir } from "node:fs/promises";
import { resolve } from "node:path";
import type { Definition } from "../../kernel/setup/setup.js";
import type { Skill } from "../../kernel/setup/skill.js";
import { isInside } from "../../platform/paths.js";
import { element, verbatim } from "../../platform/text.js";
import { bestMatches, nameIn } from "../../protocol/completions.js";
import type { Completion } from "../../protocol/sidebar.js";

const MENTION = /(?<=^|\s)@(?:"([^"]+)"|(\S*[^\s.,;:!?)]))/g;
export const MAX_COMPLETIONS = 8;
/** A larger file is only named; the agent reads the parts that it needs. */
export const MAX_ATTACHED_BYTES = 32 * 1024;

type Named = Pick<Definition, "name" | "description">;

interface CompletionSources {
  skills: readonly Skill[];
  workflows?: readonly Named[];
  definitions: readonly Named[];
  cwd: string;
  /** The files that git does not ignore, as paths from `cwd`. */
  findFiles: () => Promise<readonly string[]>;
}

/** The project is read again after this long, and not at each key. */
const FRESH_MS = 5000;

export function cached<T>(read: () => Promise<T>): () => Promise<T> {
  let last: { at: number; value: Promise<T> } | undefined;
  return () => {
    if (!last || performance.now() - last.at > FRESH_MS) last = { at: performance.now(), value: read() };
    return last.value;
  };
}

/** A name is quoted if it has a space, or ends as a sentence might go on. */
export function mentionOf(name: string): string {
  return /\s|[.,;:!?)]$/.test(name) ? `@"${name}"` : `@${name}`;
}

/** The completions for a word that starts with `@` or `/`. An exact match comes first. */
export async function completionsFor(word: string, sources: CompletionSources): Promise<Completion[]> {
  const typed = nameIn(word);
  const fitting = (named: readonly Named[]): Named[] => bestMatches(named, ({ name }) => name, typed);
  if (word.startsWith("/")) {
    const skills = sources.skills.filter(({ forUser }) => forUser);
    const workflows = sources.workflows?.filter(({ name }) => !skills.some((skill) => skill.name === name));
    return fitting([...skills, ...(workflows ?? [])])
      .slice(0, MAX_COMPLETIONS)
      .map(({ name, description }) => ({ kind: "command", text: `/${name}`, detail: description }));
  }
  const agents = fitting(sources.definitions)
    .slice(0, MAX_COMPLETIONS / 2)
    .map(({ name, description }): Completion => ({
      kind: "agent",
      text: mentionOf(name),
      detail: description,
    }));
  const [files, beside] = await Promise.all([sources.findFiles(), entriesBeside(sources.cwd, typed)]);
  const tracked = withFolders(files);
  // What git ignores is offered last, and only from the folder being typed, or build output would fill the list.
  const ignored = beside.filter((path) => !tracked.has(path));
  const byLength = (paths: Iterable<string>): string[] =>
    bestMatches([...paths], String, typed).sort((a, b) => a.length - b.length || (a < b ? -1 : 1));
  const paths = bestMatches([...byLength(tracked), ...byLength(ignored)], String, typed)
    .slice(0, MAX_COMPLETIONS)
    .map((path): Completion => ({
      kind: path.endsWith("/") ? "folder" : "file",
      text: mentionOf(path),
      ...(!tracked.has(path) && !path.endsWith("/") && { detail: "ignored by git" }),
    }));
  return bestMatches([...agents, ...paths], ({ text }) => nameIn(text), typed).slice(0, MAX_COMPLETIONS);
}

/** A folder's path ends with a slash. */
function withFolders(files: readonly string[]): Set<string> {
  const paths = new Set(files);
  for (const file of files)
    for (let end = file.lastIndexOf("/"); end > 0; end = file.lastIndexOf("/", end - 1)) {
      const folder = file.slice(0, end + 1);
      if (paths.has(folder)) break;
      paths.add(folder);
    }
  return paths;
}

/** The folder that `typed` is in, and all that it holds, if that is inside the project. */
async function entriesBeside(cwd: string, typed: string): Promise<string[]> {
  const folder = typed.slice(0, typed.lastIndexOf("/") + 1);
  const path = resolve(cwd, folder);
  const entries = isInside(cwd, path) ? await readdir(path, { withFileTypes: true }).catch(() => []) : [];
  const names = entries
    .filter(({ name }) => name !== ".git")
    .map((one) => one.name + (one.isDirectory() ? "/" : ""));
  return [...(folder && names.length > 0 ? [folder] : []), ...names.map((name) => folder + name)];
}

interface Position {
  line: number;
  character: number;
}

/** The lines of a selection, counted from 1. One that ends at the start of a line has nothing of that line. */
export function selectedLines({ start, end }: { start: Position; end: Position }): string {
  const last = end.character === 0 && end.line > start.line ? end.line : end.line + 1;
  return last === start.line + 1 ? `${last}` : `${start.line + 1}-${last}`;
}

/**
 * What the model gets for each file or agent that the text mentions. Any other `@word` is just a word.
 * `read` gives undefined for a file that is not to be attached.
 */
export async function contextFor(
  text: string,
  definitions: () => Promise<readonly Named[]>,
  read: (path: string) => Promise<string | undefined>,
): Promise<string[]> {
  const names = new Set([...text.matchAll(MENTION)].map(([, quoted, bare]) => quoted ?? bare ?? ""));
  if (names.size === 0) return [];
  const agents = await definitions();
  const parts = await Promise.all(
    [...names].map(async (name) => {
      if (agents.some((agent) => agent.name === name))
        return element("mentioned-agent", "The user wants this type of agent used.", { type: name });
      const content = await read(name);
      return content === undefined ? [] : verbatim("mentioned-file", content, { path: name });
    }),
  );
  return parts.flat();
}
