import { messageOf, UsageError } from "../../platform/errors.js";
import type { SessionConfig } from "../../protocol/events.js";
import type { RuleText } from "../setup/setup.js";
import type { Disk } from "./operations.js";
import { compilePath, namesOneFolder, type Anchors, type PathPattern } from "./path-pattern.js";

/** A parsed rule, without its effect. With no pattern it covers every use of the tool. */
export interface Rule {
  tool: string;
  pattern?: string;
}

export const READING_TOOLS = ["Read", "Grep", "Glob"];
export const WRITING_TOOLS = ["Edit", "Write", "NotebookEdit"];
export const FILE_TOOLS = [...READING_TOOLS, ...WRITING_TOOLS];
const WITH_PATTERNS = [...FILE_TOOLS, "Bash", "PowerShell", "WebFetch", "Agent", "Skill", "Workflow"];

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

/** Whether the text has the shape of a rule, for any tool. */
export function looksLikeRule(text: string): boolean {
  return /^[A-Z]\w*(\(.*\)|:\S.*)$/s.test(text.trim());
}

/** For a malformed rule, throws a `UsageError` that shows the correct form. */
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
  const parameter = parameterOf(pattern)?.name;
  if (!WITH_PATTERNS.includes(tool) && parameter === undefined)
    throw malformed(`Only these take a pattern: ${WITH_PATTERNS.join(", ")}.`);
  if (tool !== "WebFetch" || parameter === "prompt") return { tool, pattern };
  const host = /^domain:\s*([^\s/]+)$/i.exec(pattern)?.[1];
  if (host === undefined) throw malformed("Name a host: WebFetch(domain:example.com).");
  return { tool, pattern: host };
}

/** A pattern such as `model:opus`, read as one field of a call's input and a pattern for its value. */
export function parameterOf(pattern: string): { name: string; value: string } | undefined {
  const [, name, value] = /^([\w-]+)\s*:\s*(.+)$/s.exec(pattern) ?? [];
  return name === undefined || value === undefined ? undefined : { name, value };
}

/** The input field that each tool's ordinary pattern is about. A `name:value` rule never matches this field. */
export const MAIN_FIELDS = new Map([
  ...["Bash", "PowerShell"].map((tool) => [tool, "command"] as const),
  ...["Read", "Edit", "Write"].map((tool) => [tool, "file_path"] as const),
  ...["Grep", "Glob"].map((tool) => [tool, "path"] as const),
  ["NotebookEdit", "notebook_path"],
  ["WebFetch", "url"],
]);

/** Why a well-formed rule has no effect, if it has none. */
export function whyIgnored(effect: "allow" | "ask" | "deny", text: string): string | undefined {
  const { tool, pattern = "" } = parseRule(text);
  if (effect === "allow" && tool.includes("*") && !/^mcp__[^*]+__/.test(tool))
    return `The allow rule "${text}" allows nothing. A wildcard may stand only for a tool of one server: mcp__SERVER__*.`;
  const parameter = parameterOf(pattern);
  if (!parameter || parameter.name !== MAIN_FIELDS.get(tool) || parameter.value === "*") return undefined;
  return `The ${effect} rule "${text}" has no effect. Write ${tool}(${parameter.value}).`;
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

export type Effect = RuleText["effect"];

/** A rule that is ready to match. */
export interface CompiledRule extends Rule, RuleText {
  path?: PathPattern;
}

export const EFFECTS = ["deny", "ask", "allow"] as const;

/** The rules that flags and answers have given a session. */
export function sessionRules(terms: Pick<SessionConfig, Effect | "cwd">): RuleText[] {
  return EFFECTS.flatMap((effect) =>
    terms[effect].map((text) => ({ effect, text, source: "this session", base: terms.cwd })),
  );
}

export async function compileRules(
  texts: RuleText[],
  anchors: Omit<Anchors, "base">,
  disk: Pick<Disk, "realPath" | "exists">,
): Promise<CompiledRule[]> {
  const compile = async (written: RuleText): Promise<CompiledRule[]> => {
    const restricts = written.effect !== "allow";
    // A malformed rule's intent is unknown, so an allow rule is dropped and a deny or ask rule covers its whole tool.
    if (ruleProblem(written.text)) return restricts ? [{ ...written, tool: toolNamedBy(written.text) }] : [];
    if (whyIgnored(written.effect, written.text)) return [];
    const rule = { ...written, ...parseRule(written.text) };
    const { pattern, base, folder } = rule;
    if (pattern === undefined || !FILE_TOOLS.includes(rule.tool)) return [rule];
    const own = { ...anchors, base };
    // A settings file above the session's folder was written for its own folder, so its restrictions apply from both.
    const starts =
      folder === undefined ? [own] : [{ ...anchors, cwd: folder, base: folder }, ...(restricts ? [own] : [])];
    // The top-level folder may be a symlink, and only the `./` form of the pattern follows it.
    const forms = restricts && namesOneFolder(pattern) ? [`./${pattern}`, pattern] : [pattern];
    const paths = starts.flatMap((start) => forms.map((form) => compilePath(form, start, restricts, disk)));
    return (await Promise.all(paths)).map((path) => ({ ...rule, path }));
  };
  return (await Promise.all(texts.map(compile))).flat();
}

/**
 * Whether a rule is about reads, or writes. `Read` covers every reading tool and `Edit` every writing tool. A deny or
 * ask rule with a path covers them all too, whichever tool it names.
 */
export function governs(rule: CompiledRule, kind: "read" | "write", tool?: string): boolean {
  const family = kind === "read" ? READING_TOOLS : WRITING_TOOLS;
  if (!family.includes(rule.tool)) return false;
  return (
    rule.tool === family[0] || rule.tool === tool || (rule.effect !== "allow" && rule.path !== undefined)
  );
}

/** Like `governs`, except that a deny rule on reading a path also forbids writing it. */
export function bearsOn(rule: CompiledRule, kind: "read" | "write", tool?: string): boolean {
  return (
    governs(rule, kind, tool) || (rule.effect === "deny" && rule.path !== undefined && governs(rule, "read"))
  );
}

export function nameOf({ effect, text, source }: RuleText): string {
  return `${effect} rule ${text} (from ${source})`;
}

/** The tools that a definition or rule may name, apart from those of MCP servers. */
export const TOOL_NAMES = [
  ...["Read", "Write", "Edit", "NotebookEdit", "Glob", "Grep", "Diagnostics", "Bash", "PowerShell"],
  ...["WebSearch", "WebFetch", "TodoWrite", "Skill", "ToolSearch", "StructuredOutput", "AskUserQuestion"],
  ...["EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "Land", "Workflow"],
  ...["ListMcpResourcesTool", "ReadMcpResourceTool"],
  ...["Agent", "SendMessage", "TaskOutput", "TaskStop"],
  ...["TeamCreate", "TeamDelete", "TaskCreate", "TaskUpdate", "TaskList"],
];
