import { dirname } from "node:path";
import { SKILL_COMMAND, type Skill } from "../../kernel/setup/skill.js";
import { oneLine } from "../../platform/text.js";
import { shellArgument } from "./shell-argument.js";

const DESCRIPTION_BYTES = 1536;
/** The list is in every agent's first message, so with many skills their descriptions are shortened to fit this. */
const LIST_BYTES = 24_000;
const SHORTEST_DESCRIPTION = 40;

const ESCAPE = String.raw`((?<!\\)\\)?`;

/** A skill's text in order: what goes to the model as it is, and the commands whose output goes in their place. */
export type SkillPart = string | SkillCommand;

export interface SkillCommand {
  command: string;
  hasArguments: boolean;
  /** An argument could not be quoted for its place, so the command must not run. */
  isUnsafe: boolean;
}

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
  type Write = (value: string, words: string[], at: number) => string;
  const fill = (text: string, write: Write = (value) => value): string =>
    text.replace(pattern, (whole, ...found: unknown[]) => {
      const [variable, escape, index, position, name] = found as (string | undefined)[];
      if (variable !== undefined)
        return Object.hasOwn(values, variable) ? (values[variable] ?? whole) : whole;
      if (escape !== undefined) return whole.slice(1);
      const at = name === undefined ? (index ?? position) : argumentNames.indexOf(name);
      const value = at === undefined ? args : (words[Number(at)] ?? (name && ""));
      if (value === undefined) return whole;
      isUsed = true;
      return value && write(value, at === undefined ? words : [value], Number(found.at(-2)));
    });
  const commandOf = (text: string): SkillCommand => {
    const seen = { hasArguments: false, isUnsafe: false };
    const command = fill(text, (value, asWords, at) => {
      const written = shellArgument(value, asWords, text.slice(0, at), skill.shell !== "powershell");
      seen.hasArguments = true;
      seen.isUnsafe ||= written === undefined;
      return written ?? value;
    });
    return { command: command.trim(), ...seen };
  };

  const parts: SkillPart[] = [];
  let end = 0;
  for (const { 0: whole, 1: block, 2: inline, index } of body.matchAll(SKILL_COMMAND)) {
    parts.push(fill(body.slice(end, index)), commandOf(block ?? inline ?? ""));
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
