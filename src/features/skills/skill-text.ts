import { dirname } from "node:path";
import { oneLine } from "../../platform/text.js";
import type { Skill } from "../../kernel/setup/setup.js";

/** Finds a skill by name. A command in a subfolder is also found by its file's name, if that is unique. */
export function findSkill(skills: Skill[], written: string): Skill | undefined {
  const name = written.replace(/^\//, "").toLowerCase();
  const nested = skills.filter((skill) => skill.name.toLowerCase().endsWith(`:${name}`));
  return (
    skills.find((skill) => skill.name.toLowerCase() === name) ?? (nested.length === 1 ? nested[0] : undefined)
  );
}

/** Returns a skill's text with its arguments filled in. Arguments are inserted literally, never expanded again. */
export function skillText({ name, kind, body, file }: Skill, args = ""): string {
  const words = [...args.matchAll(/"([^"]*)"|'([^']*)'|(\S+)/g)].map(
    (word) => word[1] ?? word[2] ?? word[3] ?? "",
  );
  // Files number their arguments from 0 or from 1. Only a file that counts from 0 has a $0.
  const first = /\$0(?![\d.]\d)/.test(body) ? 0 : 1;
  let isUsed = false;
  const filled = body.replace(
    /\$ARGUMENTS(?:\[(\d+)\])?|\$(\d)(?![.,]?\d)|\$\{CLAUDE_SKILL_DIR\}/g,
    (whole, index?: string, position?: string) => {
      if (whole.startsWith("${")) return dirname(file);
      const word = words[Number(index ?? Number(position) - first)];
      if (position !== undefined && word === undefined) return whole;
      isUsed = true;
      return whole === "$ARGUMENTS" ? args : (word ?? "");
    },
  );
  return [
    kind === "skill" ? `The skill ${name}, whose files are in ${dirname(file)}:` : `The command /${name}:`,
    filled,
    args !== "" && !isUsed && `Arguments: ${args}`,
    /(^|\s)!`[^`]+`/.test(body) &&
      "A command written as !`command` above has not been run. Run it first, for its output.",
  ]
    .filter(Boolean)
    .join("\n\n");
}

export function skillList(skills: Skill[]): string {
  const lines = skills.map(({ name, description }) => `- ${name}: ${oneLine(description, 600)}`);
  return `Skills. When one fits your task, load it with the Skill tool before you begin:\n${lines.join("\n")}`;
}
