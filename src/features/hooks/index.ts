import { namesOneFolder } from "../../kernel/permissions/path-pattern.js";
import { parseRule, READING_TOOLS, WRITING_TOOLS } from "../../kernel/permissions/rules.js";
import type { Feature, ToolCall } from "../../kernel/session/feature.js";
import { emptySetup, type Hook } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import { runCommand, type CommandOptions } from "../../platform/process/run-command.js";
import { quoteWord } from "../../platform/process/shells.js";
import { homesOf, isRecord } from "../config/index.js";
import { checkCall } from "../permissions/index.js";
import { Hooks, type HookPorts } from "./hooks.js";

/** The fields of a call's input that rules are about. */
const SUBJECTS = ["command", "file_path", "notebook_path", "path", "url", "subagent_type", "skill"];

export interface HookParts extends Omit<HookPorts, "run" | "meets"> {
  env: Environment;
}

export function hooksFeature({ journal, setup, inboxes, sessionId, cwd: project, env }: HookParts): Feature {
  const run: HookPorts["run"] = (hook, cwd, stdin, signal) =>
    runCommand({
      ...commandOf(hook, hook.folder ?? project),
      cwd,
      stdin,
      timeoutMs: hook.timeoutMs,
      signal,
      env: { ...env, CLAUDE_PROJECT_DIR: hook.folder ?? project },
      provider: setup.current.settings.provider,
      keepLeftovers: true,
    });
  const meets: HookPorts["meets"] = (condition, call, { cwd }) =>
    meetsRule(condition, call, cwd, env).catch(() => undefined);
  const hooks = new Hooks({ journal, setup, inboxes, sessionId, cwd: project, run, meets });
  return {
    prompts: hooks,
    calls: hooks,
    agents: hooks,
    start: () => hooks.start(),
    close: () => hooks.close(),
  };
}

/** With `args`, the shell that starts the process group only hands over to the program, and reads nothing as syntax. */
function commandOf(
  { command, args, shell }: Hook,
  project: string,
): Pick<CommandOptions, "command" | "dialect"> {
  if (!args) return { command, dialect: shell };
  const words = [command, ...args].map((word) => word.replaceAll("${CLAUDE_PROJECT_DIR}", () => project));
  return { command: `exec -- ${words.map(quoteWord).join(" ")}` };
}

/** Asks the gate what the rule alone would do: as a deny rule it finds any part, as an allow rule the whole. */
async function meetsRule(
  condition: string,
  { tool, input }: ToolCall,
  cwd: string,
  env: Environment,
): Promise<boolean | undefined> {
  // Unlike a deny rule, a condition such as `Edit(src/**)` means only the folder at the top.
  const { tool: named, pattern = "" } = parseRule(condition);
  const isPath = [...READING_TOOLS, ...WRITING_TOOLS].includes(named);
  const rule = isPath && namesOneFolder(pattern) ? `${named}(./${pattern})` : condition;
  const fields = isRecord(input) ? input : {};
  const subject = SUBJECTS.map((key) => fields[key]).find((value) => typeof value === "string") ?? "";
  const terms = { setup: emptySetup, cwd, ...homesOf(env), allow: [], ask: [], deny: [] };
  const [inPart, inWhole] = await Promise.all([
    checkCall({ ...terms, deny: [rule], permissionMode: "bypassPermissions" }, tool, subject, input),
    checkCall({ ...terms, allow: [rule], permissionMode: "dontAsk" }, tool, subject),
  ]);
  if (inPart.decision === "allow") return false;
  return inPart.decision === "deny" && inWhole.decision === "allow" ? true : undefined;
}
