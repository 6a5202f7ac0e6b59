import * as z from "zod";
import { HOOK_EVENTS, type Hook, type HookAction, type HookEvent } from "../../kernel/setup/hooks.js";
import type { Plugin } from "../../kernel/setup/plugin.js";
import type { Problem } from "../../kernel/setup/setup.js";
import { oneLine } from "../../platform/text.js";
import type { ConfigSource, KeyPath } from "./config-reader.js";
import {
  argumentList,
  Fields,
  flag,
  isRecord,
  oneOf,
  spelledLike,
  table,
  text,
  texts,
  variables,
} from "./field-schemas.js";

/** Claude Code's events that Skein leaves out, each with the reason. */
const OTHER_EVENTS = new Map([
  ["Setup", "it has no --init or --maintenance"],
  ["PermissionDenied", "it has no auto mode"],
  ["MessageDisplay", "it shows what the model wrote"],
  ["ConfigChange", "a changed setting always takes effect"],
  ["CwdChanged", "cd lasts for one command"],
  ["DirectoryAdded", "it has no /add-dir"],
  ["FileChanged", "it watches no files for hooks"],
  ["WorktreeCreate", "it makes worktrees itself; see the worktreeSetup setting"],
  ["WorktreeRemove", "it removes worktrees itself"],
  ["Elicitation", "MCP servers cannot ask the user for input"],
  ["ElicitationResult", "MCP servers cannot ask the user for input"],
]);

/** The events whose outcome a model's yes or no can decide. */
const PROMPT_EVENTS: HookEvent[] = [
  ...["PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "Stop", "SubagentStop"],
  ...["TaskCreated", "TaskCompleted", "TeammateIdle", "UserPromptSubmit", "UserPromptExpansion"],
] as HookEvent[];

/** The user waits for these events, so their hooks get less time. */
const SHORT_SECONDS: Partial<Record<HookEvent, number>> = { UserPromptSubmit: 30, SessionEnd: 1.5 };
const DEFAULT_SECONDS = 600;
const PROMPT_SECONDS = 30;

interface Owner {
  plugin?: Plugin;
  isSkill?: boolean;
}

/** The `hooks` field of a settings file, a definition, a skill or a plugin. */
export function parseHooks(fields: Fields, owner: Owner = {}): Hook[] {
  const { source } = fields;
  return Object.entries(fields.optional("hooks", table) ?? {}).flatMap(([name, groups]) => {
    const at = [...fields.at("hooks"), name];
    const event = spelledLike(HOOK_EVENTS, name);
    if (event)
      return [groups].flat().flatMap((group, n) => parseGroup(event, group, source, [...at, n], owner));
    const why = OTHER_EVENTS.get(name);
    if (why) source.report("info", `Skein never runs ${name} hooks: ${why}.`, at);
    else source.report("warning", `There is no ${name} event, so these hooks never run.`, at);
    return [];
  });
}

function parseGroup(
  event: HookEvent,
  group: unknown,
  source: ConfigSource,
  at: KeyPath,
  owner: Owner,
): Hook[] {
  const skip = (reason: string, where: KeyPath, severity: Problem["severity"] = "error"): Hook[] => {
    source.report(severity, `This ${event} hook never runs: ${reason}`, where);
    return [];
  };
  if (!isRecord(group) || !Array.isArray(group.hooks)) {
    return skip('write it as {"matcher": "…", "hooks": [{"type": "command", "command": "…"}]}.', at);
  }
  const matcher = group.matcher === "*" ? "" : (group.matcher ?? "");
  if (typeof matcher !== "string" || !isRegExp(matcher)) {
    return skip("its matcher is not a regular expression.", [...at, "matcher"]);
  }
  return group.hooks.flatMap((value: unknown, index): Hook[] => {
    const where = [...at, "hooks", index];
    const fields = new Fields(isRecord(value) ? value : {}, source, where);
    const type = fields.optional("type", text.toLowerCase()) ?? "command";
    const isKnown = ["command", "http", "mcp_tool", "prompt"].includes(type);
    if (!isKnown) {
      const meanwhile = event === "PreToolUse" ? " The calls that it guards ask you instead." : "";
      skip(`Skein runs command, http, mcp_tool and prompt hooks, not ${type}.${meanwhile}`, where, "warning");
      if (event !== "PreToolUse") return [];
    }
    const action = isKnown ? parseAction(type, event, fields, owner) : ({ type: "ask" } as const);
    if (typeof action === "string") return skip(action, where);

    const usual = action.type === "prompt" ? PROMPT_SECONDS : (SHORT_SECONDS[event] ?? DEFAULT_SECONDS);
    const hook: Hook = {
      event,
      matcher,
      action,
      condition: fields.optional("if", text),
      timeoutMs: (fields.optional("timeout", z.coerce.number().positive()) ?? usual) * 1000,
      statusMessage: fields.optional("statusMessage", text),
      once: fields.optional("once", flag) && owner.isSkill,
      folder: source.folder,
      plugin: owner.plugin,
      file: source.file,
    };
    if (isKnown) fields.reportUnread(["description", "rewakeSummary"]);
    return action.type === "ask" || source.admits(`a ${event} hook that ${effectOf(action)}`, where)
      ? [hook]
      : [];
  });
}

/** Returns the reason if the hook cannot run. */
function parseAction(type: string, event: HookEvent, fields: Fields, { plugin }: Owner): HookAction | string {
  if (type === "http") {
    const url = z.url({ protocol: /^https?$/ }).safeParse(fields.raw("url")).data;
    if (url === undefined) return 'it needs a "url" that starts with http:// or https://.';
    const headers = fields.optional("headers", variables) ?? {};
    return { type, url, headers, allowedEnvVars: fields.optional("allowedEnvVars", texts) ?? [] };
  }
  if (type === "mcp_tool") {
    const [server, tool] = [fields.optional("server", text), fields.optional("tool", text)];
    if (server === undefined || tool === undefined) return 'it needs a "server" and a "tool".';
    return { type, server, tool, input: fields.optional("input", table) ?? {} };
  }
  if (type === "prompt") {
    const [prompt, model] = [fields.optional("prompt", text), fields.optional("model", text)];
    if (prompt === undefined) return "it has no prompt.";
    if (!PROMPT_EVENTS.includes(event)) return "a model's answer decides nothing at this event.";
    return { type, prompt, model, continueOnBlock: fields.optional("continueOnBlock", flag) ?? false };
  }
  const command = fields.optional("command", text);
  if (command === undefined) return "it has no command.";
  // Without its arguments, `bash` would run the call's input as a script.
  const { success, data: args } = argumentList.optional().safeParse(fields.raw("args"));
  if (!success) return 'its "args" must be a list of texts.';
  if (plugin && !args && command.includes("${user_config."))
    return 'a shell would run the value of ${user_config.KEY}. Use "args", or $CLAUDE_PLUGIN_OPTION_KEY.';
  const [isAsync, rewakes] = [fields.optional("async", flag), fields.optional("asyncRewake", flag)];
  return {
    type: "command",
    command,
    args,
    shell: fields.optional("shell", oneOf(["bash", "powershell"])),
    background: rewakes ? "rewake" : isAsync ? "quiet" : undefined,
    rewakeMessage: fields.optional("rewakeMessage", text),
  };
}

/** What the user agrees to by trusting the folder. */
function effectOf(action: Exclude<HookAction, { type: "ask" }>): string {
  switch (action.type) {
    case "command":
      return `runs: ${oneLine([action.command, ...(action.args ?? [])].join(" "), 2000)}`;
    case "http":
      return `posts to ${oneLine(action.url, 2000)}`;
    case "mcp_tool":
      return `calls ${oneLine(action.tool)} of the MCP server ${oneLine(action.server)}`;
    case "prompt":
      return `asks a model: ${oneLine(action.prompt)}`;
  }
}

function isRegExp(pattern: string): boolean {
  try {
    return Boolean(new RegExp(pattern));
  } catch {
    return false;
  }
}

/** What one settings file says about which hooks may run. */
export interface HookPolicy {
  off?: boolean;
  managedOnly: boolean;
  /** Absent: the file sets no such list. An empty one allows nothing. */
  urls?: string[];
  variables?: string[];
}

export function parseHookPolicy(fields: Fields): HookPolicy {
  const { source } = fields;
  // A project's value could lift a limit that the user has set.
  const trusted = <T>(name: string, value: T | undefined): T | undefined =>
    value !== undefined && source.admits(`the setting ${name}`, fields.at(name)) ? value : undefined;
  return {
    off: trusted("disableAllHooks", fields.optional("disableAllHooks", flag)),
    managedOnly: source.scope === "managed" && fields.strict("allowManagedHooksOnly", flag) === true,
    urls: trusted("allowedHttpHookUrls", fields.strict("allowedHttpHookUrls", texts)),
    variables: trusted("httpHookAllowedEnvVars", fields.strict("httpHookAllowedEnvVars", texts)),
  };
}
