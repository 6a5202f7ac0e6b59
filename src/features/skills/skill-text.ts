import { dirname } from "node:path";
import type { Skill } from "../../kernel/setup/skill.js";
import { oneLine } from "../../platform/text.js";

const DESCRIPTION_BYTES = 1536;
/** The list is in every agent's first message, so with many skills their descriptions are shortened to fit this. */
const LIST_BYTES = 24_000;
const SHORTEST_DESCRIPTION = 40;

/** A fenced block that opens with three backticks and `!`, or a code span after a `!` at the start of a word. */
const COMMAND = /```![^\S\n]*\n?([^]*?)\n?```|(?<=^|\s)!`([^`]+)`/g;
const ESCAPE = String.raw`((?<!\\)\\)?`;

/** A skill's text in order: what goes to the model as it is, and the commands whose output goes in their place. */
export type SkillPart = string | { command: string };

/**
 * Fills in a skill's arguments and variables. The commands are found first, and everything is filled in one pass, so
 * that an argument never becomes a command or a placeholder.
 */
export function skillParts(skill: Skill, args: string, variables: Record<string, string> = {}): SkillPart[] {
  const { body, argumentNames } = skill;
  const values = { ...skill.placeholders, ...variables };
  const words = [...args.matchAll(/(?:"[^"]*"|'[^']*'|\S)+/g)].map(([word]) =>
    word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"),
  );
  const names = [...argumentNames].sort((a, b) => b.length - a.length).join("|") || "(?!)";
  const pattern = new RegExp(
    String.raw`\$\{([\w.]+)\}|${ESCAPE}\$(?:ARGUMENTS(?:\[(\d+)\])?|(\d+)(?!\w|\.\d)|(${names})(?![\w[]))`,
    "g",
  );
  let isUsed = false;
  const fill = (text: string): string =>
    text.replace(pattern, (whole, ...[variable, escape, index, position, name]: (string | undefined)[]) => {
      if (variable !== undefined)
        return Object.hasOwn(values, variable) ? (values[variable] ?? whole) : whole;
      if (escape !== undefined) return whole.slice(1);
      const at = index ?? position;
      const value =
        name !== undefined
          ? (words[argumentNames.indexOf(name)] ?? "")
          : at === undefined
            ? args
            : words[Number(at)];
      isUsed ||= value !== undefined;
      return value ?? whole;
    });

  const parts: SkillPart[] = [];
  let end = 0;
  for (const { 0: whole, 1: block, 2: inline, index } of body.matchAll(COMMAND)) {
    parts.push(fill(body.slice(end, index)), { command: fill(block ?? inline ?? "").trim() });
    end = index + whole.length;
  }
  parts.push(fill(body.slice(end)));
  return args !== "" && !isUsed ? [...parts, `\n\nARGUMENTS: ${args}`] : parts;
}

export function withHeading({ name, kind, file }: Skill, text: string): string {
  return `${kind === "skill" ? `The skill ${name}, whose files are in ${dirname(file)}:` : `The command /${name}:`}\n\n${text}`;
}

export function skillList(skills: Skill[]): string {
  const linesAt = (bytes: number): string =>
    skills
      .map(
        ({ name, description }) =>
          `- ${name}${description && bytes ? `: ${oneLine(description, bytes)}` : ""}`,
      )
      .join("\n");
  let bytes = DESCRIPTION_BYTES;
  while (bytes > 0 && Buffer.byteLength(linesAt(bytes)) > LIST_BYTES)
    bytes = bytes * 0.8 < SHORTEST_DESCRIPTION ? 0 : Math.floor(bytes * 0.8);
  return `Skills. When one fits your task, load it with the Skill tool before you begin:\n${linesAt(bytes)}`;
}
