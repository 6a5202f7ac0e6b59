import { messageOf, UsageError } from "../errors.js";

/** A rule's form, apart from its effect. Without a pattern it covers every use of the tool. */
export interface Rule {
  tool: string;
  pattern?: string;
}

export const READING_TOOLS = ["Read", "Grep", "Glob"];
export const WRITING_TOOLS = ["Edit", "Write", "NotebookEdit"];
const WITH_PATTERNS = [
  ...READING_TOOLS,
  ...WRITING_TOOLS,
  "Bash",
  "PowerShell",
  "WebFetch",
  "Agent",
  "Skill",
];

const NAMES = new Map([
  ...[...WITH_PATTERNS, "WebSearch", "Land"].map((name) => [name.toLowerCase(), name] as const),
  ["task", "Agent"],
  ["multiedit", "Edit"],
  ["ls", "Glob"],
  ["notebookread", "Read"],
]);

/** The tool that a rule's text starts with, under its present name, even if the rest is malformed. */
export function toolNamedBy(text: string): string {
  const name = /^[\w.*-]*/.exec(text.trim())?.[0] ?? "";
  // In a tool's name, a server's dots have become underscores.
  return name.startsWith("mcp__") ? name.replaceAll(".", "_") : (NAMES.get(name.toLowerCase()) ?? name);
}

/** Whether it has the shape of a rule, whichever tool it is about. */
export function looksLikeRule(text: string): boolean {
  return /^[A-Z]\w*(\(.*\)|:\S.*)$/s.test(text.trim());
}

/** Throws a `UsageError` that shows the right form. */
export function parseRule(text: string): Rule {
  const malformed = (advice: string): Error => new UsageError(`The rule "${text}" is malformed. ${advice}`);
  const parts = /^[\w.*-]+\s*(?:\((.*)\))?$/s.exec(text.trim());
  if (!parts) throw malformed("Write a tool's name, alone or with a pattern in brackets: Bash(npm test).");
  const tool = toolNamedBy(text);
  // A rule copied from a web page may have no-break spaces, and would match no command.
  const pattern = parts[1]
    ?.trim()
    .replace(/\p{Zs}/gu, (space) => (/^(Bash|PowerShell)$/.test(tool) ? " " : space));
  if (pattern === undefined || pattern === "*") return { tool };
  if (pattern === "") throw malformed(`Put a pattern in the brackets, or write ${tool} for every use.`);
  if (!WITH_PATTERNS.includes(tool))
    throw malformed(`Only these take a pattern: ${WITH_PATTERNS.join(", ")}.`);
  if (tool !== "WebFetch") return { tool, pattern };
  const host = /^domain:\s*([^\s/]+)$/i.exec(pattern)?.[1];
  if (host === undefined) throw malformed("Name a host: WebFetch(domain:example.com).");
  return { tool, pattern: host };
}

/** What is wrong with a rule, if anything. */
export function ruleProblem(text: string): string | undefined {
  try {
    parseRule(text);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}
