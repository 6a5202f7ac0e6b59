import { namesOneFolder } from "../../kernel/permissions/path-pattern.js";
import { FILE_TOOLS, parseRule } from "../../kernel/permissions/rules.js";
import type { ToolCall } from "../../kernel/session/feature.js";
import type { Hook, HookEvent } from "../../kernel/setup/hooks.js";
import { emptySetup, type Setup } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import type { AgentSpec } from "../../protocol/agent.js";
import type { Tree } from "../../protocol/tree.js";
import { homesOf, isRecord, OLD_NAMES } from "../config/index.js";
import { checkCall } from "../permissions/index.js";

/** Plain names, alone or separated by `|` or commas, match exactly. Anything else is a regular expression. */
export function matches(matcher: string, subject: string): boolean {
  if (matcher.trim() === "") return true;
  const names = [subject, ...[...OLD_NAMES].flatMap(([old, now]) => (now === subject ? [old] : []))];
  if (/[^\w\s|,-]/.test(matcher)) return names.some((name) => new RegExp(matcher).test(name));
  const listed = matcher.split(/[|,]/).map((name) => name.trim());
  return listed.some(
    (name) => names.includes(name) || (name.startsWith("mcp__") && subject.startsWith(`${name}__`)),
  );
}

/**
 * The hooks of settings, plugins and the skills used so far, and the agent's own. An event with no `subject` has nothing
 * to match, so all of its hooks run.
 */
export function hooksFor(
  setup: Setup,
  tree: Tree,
  event: HookEvent,
  agent: AgentSpec | undefined,
  subject?: string,
): Hook[] {
  const definition = agent?.parentId
    ? setup.definitions.find(({ name }) => name === agent.agentType)
    : undefined;
  // In a definition, "Stop" means the end of that definition's agent.
  const own = (definition?.hooks ?? []).map((hook): Hook =>
    hook.event === "Stop" ? { ...hook, event: "SubagentStop" } : hook,
  );
  const used =
    tree.skills.length === 0
      ? []
      : setup.skills.filter(
          (skill) => skill.hooks.length > 0 && tree.skills.some(({ name }) => name === skill.name),
        );
  return [...setup.hooks, ...used.flatMap(({ hooks }) => hooks), ...own].filter(
    (hook) => hook.event === event && (subject === undefined || matches(hook.matcher, subject)),
  );
}

/** The input fields that permission rules are matched against. */
const SUBJECTS = ["command", "file_path", "notebook_path", "path", "url", "subagent_type", "skill"];

/**
 * Whether a call meets a hook's `if`, or undefined if that is unclear. The condition is tried as a deny rule, which
 * matches any part of the call, and as an allow rule, which must match all of it.
 */
export async function meetsRule(
  condition: string,
  { tool, input }: ToolCall,
  cwd: string,
  env: Environment,
): Promise<boolean | undefined> {
  // Unlike in a deny rule, `Edit(src/**)` in a condition matches only the top-level `src` folder.
  const { tool: named, pattern = "" } = parseRule(condition);
  const isPath = FILE_TOOLS.includes(named);
  const rule = isPath && namesOneFolder(pattern) ? `${named}(./${pattern})` : condition;
  const fields = isRecord(input) ? input : {};
  const subject = SUBJECTS.map((key) => fields[key]).find((value) => typeof value === "string") ?? "";
  const terms = { setup: emptySetup, cwd, ...homesOf(env), allow: [], ask: [], deny: [] };
  const [inPart, inWhole] = await Promise.all([
    checkCall({ ...terms, deny: [rule], permissionMode: "bypassPermissions" }, tool, subject, input),
    checkCall({ ...terms, allow: [rule], permissionMode: "dontAsk" }, tool, subject),
  ]);
  if (inPart.decision === "allow") return false;
  // Claude Code runs a hook with `Edit(…)` for no Write call. Skein runs it, since it may be a guard, but takes no consent.
  const isSameTool = !isPath || named === tool;
  return isSameTool && inPart.decision === "deny" && inWhole.decision === "allow" ? true : undefined;
}
