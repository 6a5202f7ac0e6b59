import { resolve } from "node:path";
import { UsageError } from "../../platform/errors.js";
import type { Access } from "../../kernel/tools/access.js";
import { READING_TOOLS, WRITING_TOOLS } from "../../kernel/permissions/rules.js";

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
  if (
    /^(Task(Output|Stop|Create|Update|List)|Team(Create|Delete)|(Enter|Exit)(PlanMode|Worktree))$/.test(tool)
  )
    return [];
  if (["SendMessage", "TodoWrite", "ToolSearch", "StructuredOutput", "AskUserQuestion"].includes(tool))
    return [];
  throw new UsageError(
    `There is no tool named "${tool}". Try Bash, PowerShell, Read, Grep, Glob, Edit, Write, WebFetch, WebSearch, ` +
      "Agent, Skill, Land or mcp__SERVER__TOOL.",
  );
}
