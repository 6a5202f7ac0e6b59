import * as z from "zod";
import { oneLine } from "../../platform/text.js";
import { argumentList, Fields, isRecord, oneOf, spelledLike, table, text } from "./field-schemas.js";
import type { KeyPath, ConfigSource } from "./config-reader.js";
import { HOOK_EVENTS, type Hook, type HookEvent, type Problem } from "../../kernel/setup/setup.js";

const DEFAULT_SECONDS = 600;
/** UserPromptSubmit hooks get a shorter timeout, because the user's message waits for them. */
const PROMPT_SECONDS = 30;

/** The `hooks` field of a settings file or a definition. */
export function parseHooks(fields: Fields): Hook[] {
  const events = fields.optional("hooks", table) ?? {};
  return Object.entries(events).flatMap(([name, groups]) => {
    const at = [...fields.at("hooks"), name];
    const event = spelledLike(HOOK_EVENTS, name);
    if (event)
      return [groups].flat().flatMap((group, n) => parseGroup(event, group, fields.source, [...at, n]));
    fields.source.report("info", `Skein has no ${name} event, so these hooks never run.`, at);
    return [];
  });
}

function parseGroup(event: HookEvent, group: unknown, source: ConfigSource, at: KeyPath): Hook[] {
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
  return group.hooks.flatMap((value: unknown, index) => {
    const where = [...at, "hooks", index];
    const fields = new Fields(isRecord(value) ? value : {}, source, where);
    const type = fields.optional("type", text.toLowerCase()) ?? "command";
    if (type !== "command")
      return skip(`Skein runs hooks of the type command, not ${type}.`, where, "warning");
    const command = fields.optional("command", text);
    if (command === undefined) return skip("it has no command.", where);
    // Without its arguments, `bash` would run the call's input as a script.
    const { success, data: args } = argumentList.optional().safeParse(fields.raw("args"));
    if (!success) return skip('its "args" must be a list of texts.', fields.at("args"));
    const shell = fields.optional("shell", oneOf(["bash", "powershell"]));
    const usual = event === "UserPromptSubmit" ? PROMPT_SECONDS : DEFAULT_SECONDS;
    const timeoutMs = (fields.optional("timeout", z.coerce.number().positive()) ?? usual) * 1000;
    const condition = fields.optional("if", text);
    fields.reportUnread(["statusMessage", "description"]);
    const line = oneLine([command, ...(args ?? [])].join(" "), 2000);
    if (!source.admits(`a ${event} hook that runs: ${line}`, where)) return [];
    const { file, folder } = source;
    return [{ event, matcher, condition, command, args, shell, timeoutMs, file, folder }];
  });
}

function isRegExp(pattern: string): boolean {
  try {
    return Boolean(new RegExp(pattern));
  } catch {
    return false;
  }
}
