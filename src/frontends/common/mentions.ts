/** `@` mentions and `/` commands in a message box. Each front end supplies its own way to find and read files. */
import type { Definition, Skill } from "../../kernel/setup/setup.js";
import { element } from "../../platform/text.js";
import type { Completion } from "../../protocol/sidebar.js";

const MENTION = /(?<=^|\s)@(?:"([^"]+)"|(\S*[^\s.,;:!?)]))/g;
const MAX_COMPLETIONS = 8;
/** A larger file is only named; the agent reads the parts that it needs. */
export const MAX_ATTACHED_BYTES = 32 * 1024;

type Named = Pick<Definition, "name" | "description">;

interface CompletionSources {
  skills: readonly Skill[];
  workflows?: readonly Named[];
  definitions: readonly Named[];
  /** Paths from the project's folder. It may return more than those that hold `typed`, which is in lower case. */
  findFiles: (typed: string) => Promise<readonly string[]>;
}

export function mentionOf(name: string): string {
  return /\s/.test(name) ? `@"${name}"` : `@${name}`;
}

/** The completions for a word that starts with `@` or `/`. */
export async function completionsFor(word: string, sources: CompletionSources): Promise<Completion[]> {
  const typed = word.slice(1).toLowerCase();
  const fits = ({ name }: { name: string }): boolean => name.toLowerCase().includes(typed);
  if (word.startsWith("/")) {
    const commands = [...sources.skills.filter(({ forUser }) => forUser), ...(sources.workflows ?? [])]
      .filter(fits)
      .slice(0, MAX_COMPLETIONS);
    return commands.map(({ name, description }) => ({
      kind: "command",
      text: `/${name}`,
      detail: description,
    }));
  }
  const agents = sources.definitions.filter(fits).slice(0, MAX_COMPLETIONS / 2);
  const files = (await sources.findFiles(typed))
    .filter((path) => path.toLowerCase().includes(typed))
    .sort((a, b) => a.length - b.length || (a < b ? -1 : 1))
    .slice(0, MAX_COMPLETIONS - agents.length);
  return [
    ...agents.map(({ name, description }): Completion => ({
      kind: "agent",
      text: mentionOf(name),
      detail: description,
    })),
    ...files.map((path): Completion => ({ kind: "file", text: mentionOf(path) })),
  ];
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
      return content === undefined ? [] : element("mentioned-file", content, { path: name });
    }),
  );
  return parts.flat();
}
