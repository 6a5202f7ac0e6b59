import { resolve } from "node:path";
import { PermissionChecker } from "../../kernel/permissions/checker.js";
import type { Decision } from "../../kernel/permissions/decide.js";
import {
  parseRule,
  READING_TOOLS,
  TOOL_NAMES,
  toolNamedBy,
  WRITING_TOOLS,
} from "../../kernel/permissions/rules.js";
import { shellEnvironment } from "../../kernel/setup/providers.js";
import type { Setup } from "../../kernel/setup/setup.js";
import type { Access } from "../../kernel/tools/access.js";
import { UsageError } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { SessionConfig } from "../../protocol/events.js";
import { emptyTree } from "../../protocol/tree.js";
import { lookupsIn } from "./lookups.js";

/** What a tool would touch, given only its command, path, URL or agent type. */
export function accessesOf(tool: string, input: string, cwd: string): Access[] {
  if (READING_TOOLS.includes(tool) || tool === "Diagnostics")
    return [{ kind: "read", path: resolve(cwd, input) }];
  if (WRITING_TOOLS.includes(tool)) return [{ kind: "write", path: resolve(cwd, input) }];
  const [, server, name] = /^mcp__(.+?)__(.+)$/.exec(tool) ?? [];
  if (server && name) return [{ kind: "mcp", server, tool: name }];
  switch (tool) {
    case "Bash":
      return [{ kind: "shell", command: input, dialect: "bash" }];
    case "PowerShell":
      return [{ kind: "shell", command: input, dialect: "powershell" }];
    case "WebFetch":
      if (!URL.canParse(input)) throw new UsageError(`"${input}" is not a URL. Write it with https://.`);
      return [{ kind: "fetch", url: input }];
    case "WebSearch":
      return [{ kind: "search" }];
    case "Agent":
      return [{ kind: "dispatch", agentType: input }];
    case "Skill":
      return [{ kind: "skill", name: input }];
    case "EnterWorktree":
      return [{ kind: "worktree" }];
    case "Land":
      return [{ kind: "land", paths: [] }];
  }
  // Skein's other tools access nothing that permission rules cover.
  if (TOOL_NAMES.includes(tool)) return [];
  throw new UsageError(
    `There is no tool named "${tool}". Try Bash, PowerShell, Read, Grep, Glob, Edit, Write, WebFetch, WebSearch, ` +
      "Agent, Skill, Land or mcp__SERVER__TOOL.",
  );
}

export interface CheckOptions extends Pick<
  SessionConfig,
  "cwd" | "allow" | "ask" | "deny" | "permissionMode"
> {
  setup: Setup;
  userHome: string;
  skeinHome: string;
}

/**
 * The gate's decision for a coordinator call. `input` is the command, path, URL or agent type; `fields` is the full
 * tool input.
 */
export async function checkCall(
  { setup, userHome, skeinHome, ...terms }: CheckOptions,
  tool: string,
  input: string,
  fields?: unknown,
): Promise<Pick<Decision, "decision" | "reason">> {
  for (const rule of [...terms.allow, ...terms.ask, ...terms.deny]) parseRule(rule);
  const checker = new PermissionChecker({
    checkout: undefined,
    userHome,
    skeinHome,
    ...lookupsIn(shellEnvironment(process.env, setup.settings)),
  });
  const name = toolNamedBy(tool);
  const subject = /^(Bash|PowerShell)$/.test(name) ? input : input.replace(/^~(?=$|\/)/, () => userHome);
  const needsConsent = setup.definitions.some(
    (one) => one.program && one.name.toLowerCase() === input.toLowerCase(),
  );
  const accesses = accessesOf(name, subject, terms.cwd).map((access) =>
    access.kind === "dispatch" ? { ...access, needsConsent } : access,
  );
  const call = await checker.examine(name, accesses, terms.cwd);
  const { decision, reason } = await checker.decide(
    { ...call, input: fields },
    await checker.rightsOf({ ...emptyTree, ...terms }, setup, COORDINATOR),
  );
  return { decision, reason };
}
