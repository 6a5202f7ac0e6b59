import { findSkill, type Skill } from "../../kernel/setup/skill.js";
import { UsageError } from "../../platform/errors.js";
import { someOf } from "../../protocol/landing.js";

/** The most skills that one message can start with. */
const MOST_STACKED = 6;
const COMMAND = /^\s*\/(\S+)(?:\s+(.*))?$/s;

/** The skills that a user's message starts with, and the text after them, which each gets as its arguments. */
export function parseCommand(text: string, all: Skill[]): { skills: Skill[]; args: string } | undefined {
  const [, name, rest = ""] = COMMAND.exec(text) ?? [];
  if (name === undefined) return undefined;
  const commands = all.filter(({ forUser }) => forUser);
  const first = findSkill(commands, name);
  if (!first) {
    if (all.some((skill) => skill.name === name))
      throw new UsageError(
        `You cannot run /${name}: its user-invocable field or the skillOverrides setting says so.`,
      );
    // "/tmp is full" is a task, not a misspelt command. An MCP server's prompt is another feature's.
    if (rest.trim() !== "" || name.includes("/") || name.startsWith("mcp__")) return undefined;
    const choices = someOf(
      commands.map((known) => `/${known.name}`),
      30,
    );
    const advice = choices === "" ? `Write it in .claude/commands/${name}.md.` : `There are: ${choices}.`;
    throw new UsageError(`There is no command /${name}. ${advice}`);
  }
  const found = { skills: [first], args: rest.trim() };
  while (!first.fork && found.skills.length < MOST_STACKED) {
    const [, nextName = "", after = ""] = COMMAND.exec(found.args) ?? [];
    const next = findSkill(commands, nextName);
    if (!next || next.fork) break;
    found.skills.push(next);
    found.args = after;
  }
  return found;
}
