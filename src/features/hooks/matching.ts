import type { Hook, HookEvent, Setup } from "../../kernel/setup/setup.js";
import type { AgentSpec } from "../../protocol/agent.js";
import { OLD_NAMES } from "../config/index.js";

/** Plain names, alone or parted by `|` or commas, match exactly. Anything else is a regular expression. */
export function matches(matcher: string, subject: string): boolean {
  if (matcher.trim() === "") return true;
  const names = [subject, ...[...OLD_NAMES].flatMap(([old, now]) => (now === subject ? [old] : []))];
  if (/[^\w\s|,-]/.test(matcher)) return names.some((name) => new RegExp(matcher).test(name));
  const listed = matcher.split(/[|,]/).map((name) => name.trim());
  return listed.some(
    (name) => names.includes(name) || (name.startsWith("mcp__") && subject.startsWith(`${name}__`)),
  );
}

/** The settings' hooks and the agent's own. An event with no `subject` has nothing to match, so all run. */
export function hooksFor(
  setup: Setup,
  event: HookEvent,
  agent: AgentSpec | undefined,
  subject?: string,
): Hook[] {
  const definition = agent?.parentId
    ? setup.definitions.find(({ name }) => name === agent.agentType)
    : undefined;
  // To a definition's author, its agent's end is "Stop".
  const own = (definition?.hooks ?? []).map((hook): Hook =>
    hook.event === "Stop" ? { ...hook, event: "SubagentStop" } : hook,
  );
  return [...setup.hooks, ...own].filter(
    (hook) => hook.event === event && (subject === undefined || matches(hook.matcher, subject)),
  );
}
