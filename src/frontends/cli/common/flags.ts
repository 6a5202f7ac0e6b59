import { statSync } from "node:fs";
import { resolve } from "node:path";
import { InvalidArgumentError, Option } from "commander";
import type { ProjectOptions } from "../../../kernel/setup/setup.js";
import type { Mode, PermissionMode } from "../../../protocol/agent.js";
import { parseDollars } from "../../../protocol/format.js";
import type { Terminal } from "../screen/output.js";

/** The flags that every command takes. */
export interface Flags {
  cwd?: string;
  json?: boolean;
  /** Only for a conversation: true for the latest session, or an id. */
  continue?: true | string;
  model?: string;
  live?: boolean;
  mode?: Mode;
  permissionMode?: PermissionMode;
  allow?: string[];
  ask?: string[];
  deny?: string[];
  trust?: boolean;
  allowUpload?: boolean;
  maxCost?: number;
  maxConcurrent?: number;
  baseUrl?: string;
  pluginDir?: string[];
}

/** What every command is given. */
export interface CommandContext<Own = object> extends Terminal {
  flags: Flags & Own;
  args: string[];
}

const MODES: Mode[] = ["lead", "delegate"];
const PERMISSION_MODES: PermissionMode[] = ["default", "acceptEdits", "plan", "dontAsk", "bypassPermissions"];
const UNIT_MS: Record<string, number> = { m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

function refuse(advice: string): never {
  throw new InvalidArgumentError(advice);
}

/** Parses an age such as 7d into milliseconds. */
export function age(text: string): number {
  const [, count, unit = ""] = /^(\d+)([a-z])$/.exec(text.toLowerCase()) ?? [];
  return Number(count) * (UNIT_MS[unit] ?? refuse("Give a number and a unit, such as 30m, 12h, 7d or 4w."));
}

function folder(text: string): string {
  const isFolder = text !== "" && statSync(text, { throwIfNoEntry: false })?.isDirectory();
  return isFolder ? resolve(text) : refuse("Give a folder that exists.");
}

/** A flag with its value left out would otherwise swallow the next flag, and a `--deny` would be lost. */
export function word(text: string): string {
  return text.trim() && !text.startsWith("-") ? text : refuse("This flag needs a value.");
}

export function count(text: string): number {
  return /^[1-9]\d{0,8}$/.test(text) ? Number(text) : refuse("Give a whole number above 0.");
}

/** A list with commas between its names. The flag may be repeated. */
export function names(text: string, earlier: string[] = []): string[] {
  const given = word(text)
    .split(/[\s,]+/)
    .filter(Boolean);
  return given.length > 0 ? [...earlier, ...given] : refuse("Give names with commas between them.");
}

const rules = (text: string, earlier: string[] = []): string[] => [...earlier, word(text)];

export function sharedFlags(): Option[] {
  return [
    new Option("--cwd <dir>", "the project's folder (default: this one)").argParser(folder),
    new Option("--json", "print JSON, and never prompt"),
    new Option("--model <model>", "opus, sonnet, haiku, fable, an id, or PROVIDER:MODEL").argParser(word),
    new Option("--mode <mode>", "whether the coordinator works too, or only dispatches").choices(MODES),
    new Option("--permission-mode <mode>", "what needs asking").choices(PERMISSION_MODES),
    new Option("--allow <rule>", 'allow calls that match, such as "Bash(npm test)" (repeatable)').argParser(
      rules,
    ),
    new Option("--ask <rule>", "ask before calls that match (repeatable)").argParser(rules),
    new Option("--deny <rule>", "deny calls that match (repeatable)").argParser(rules),
    new Option("--trust", "trust this folder's allow rules, hooks and MCP servers for this run"),
    new Option("--plugin-dir <dir>", "use the plugin in this folder (repeatable)").argParser(
      (text, earlier: string[] = []) => [...earlier, folder(text)],
    ),
    new Option("--allow-upload", "consent to upload the code for remote agents"),
    new Option("--max-cost <usd>", "the cost cap of the whole session").argParser(
      (text) => parseDollars(text) ?? refuse("Give an amount in dollars above 0, such as 5 or 0.50."),
    ),
    new Option("--max-concurrent <n>", "how many agents run at once").argParser(count),
    new Option("--base-url <url>", "an endpoint that serves the Messages API").argParser((text) =>
      URL.canParse(text) && /^https?:\/\//i.test(text)
        ? text
        : refuse("Give an address that starts with http:// or https://."),
    ),
  ];
}

export function projectOptions(flags: Flags): ProjectOptions {
  const { cwd = process.cwd(), model, mode, permissionMode, maxCost, maxConcurrent, baseUrl } = flags;
  const given = Object.entries({
    model,
    mode,
    permissionMode,
    maxCostUsd: maxCost,
    maxConcurrent,
    baseUrl,
    pluginDirs: flags.pluginDir,
  });
  const settings = Object.fromEntries(given.filter(([, value]) => value !== undefined));
  const { allow, ask, deny, trust } = flags;
  // The flag replaces the shell's base URL, so the shell's key goes with it. A key in a settings file does not.
  const env =
    baseUrl && process.env.ANTHROPIC_BASE_URL ? { ...process.env, ANTHROPIC_BASE_URL: baseUrl } : process.env;
  return { cwd, env, settings, allow, ask, deny, trust };
}
