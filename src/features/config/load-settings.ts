import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { isClaudeProvider } from "../../kernel/setup/providers.js";
import { defaultSettings, settingsSchema, type Settings } from "../../kernel/setup/settings.js";
import type { RuleText } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import { UsageError } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { MODES_STRICTEST_FIRST, type PermissionMode } from "../../protocol/agent.js";
import { unreadable, type ConfigReader, type Scope } from "./config-reader.js";
import { modelNamed } from "./definition-file.js";
import { isRecord, type Fields } from "./field-schemas.js";
import { parseJson } from "./json-file.js";
import {
  parseClaudeSettings,
  parseSkeinSettings,
  type SettingsLayer,
  type SettingValue,
} from "./settings-layer.js";

export interface SettingsInputs {
  flags: Partial<Settings>;
  /** By folder: the allow rules and settings that the user saved through Skein there. */
  approved: Map<string, string[]>;
  /** The deny and ask rules of the flags. */
  restrictions: RuleText[];
  /** The last readable text of each settings file. Loading keeps it up to date. */
  lastGood: Map<string, string>;
  /** On a reload, an unreadable file is reported and its last good text is used. On the first load it throws. */
  isReload: boolean;
}

export function localSettingsFile(project: string): string {
  return join(project, ".claude", "settings.local.json");
}

export function projectSettingsFile(project: string): string {
  return join(project, ".skein", "settings.json");
}

/** How the trust store lists a setting that the user saved. Exactly that value then needs no trust. */
export function approvalOf(key: string, value: unknown): string {
  return `setting ${key}: ${JSON.stringify(value)}`;
}

/** `layers` are Claude Code's files, the weakest first. */
export async function loadSettings(
  reader: ConfigReader,
  { flags, approved, lastGood, isReload }: SettingsInputs,
  shell: Environment,
): Promise<{ settings: Settings; layers: SettingsLayer[] }> {
  const { project, above, skeinHome, claudeHome, managed } = reader.folders;

  async function load<T>(file: string, scope: Scope, parse: (fields: Fields) => T): Promise<T> {
    try {
      const text = (await reader.files.read(file, reader.maxBytes))?.text ?? "";
      const parsed = parse(parseJson(file, text, scope, reader));
      lastGood.set(file, text);
      return parsed;
    } catch (error) {
      if (!isReload) throw unreadable(file, error);
      const { problem } = unreadable(file, error);
      const meanwhile = lastGood.has(file) ? " Until then, its last good text holds." : "";
      reader.problems.push({ ...problem, message: problem.message + meanwhile });
      return parse(parseJson(file, lastGood.get(file) ?? "", scope, reader));
    }
  }
  const skein = (folder: string, scope: Scope, base: string): Promise<SettingValue[]> =>
    load(join(folder, "settings.json"), scope, (fields) => parseSkeinSettings(fields, base, reader));
  const claude = (file: string, scope: Scope, base: string, saved: string[] = []): Promise<SettingsLayer> =>
    load(file, scope, (fields) => parseClaudeSettings(fields, base, saved, reader));

  // Skein's own files come first, since they set how large the others may be.
  const [skeinUser, skeinProject, dropIns] = await Promise.all([
    skein(skeinHome, "user", skeinHome),
    join(project, ".skein") === skeinHome ? [] : skein(join(project, ".skein"), "project", project),
    reader.files.list(join(managed, "managed-settings.d"), 0),
  ]);
  const limits = [...skeinUser, ...(reader.trusted ? skeinProject : [])];
  reader.maxBytes = applyFlags(applyValues(defaultSettings, limits), flags).maxConfigBytes;

  const managedFiles = [
    join(managed, "managed-settings.json"),
    ...dropIns.filter((file) => file.endsWith(".json")),
  ];
  const [user, shared, local, administrator] = await Promise.all([
    claude(join(claudeHome, "settings.json"), "user", claudeHome),
    Promise.all(
      reader
        .claudeFolders()
        .slice(1)
        .map(({ folder }) => claude(join(folder, "settings.json"), "project", dirname(folder))),
    ),
    Promise.all(
      [...above, project].map((folder) =>
        claude(localSettingsFile(folder), "project", project, approved.get(folder)),
      ),
    ),
    Promise.all(managedFiles.map((file) => claude(file, "managed", project))),
  ]);
  const valuesOf = (layers: SettingsLayer[]): SettingValue[] => layers.flatMap(({ values }) => values);
  const own = skeinProject.map((choice) =>
    approved.get(project)?.includes(approvalOf(choice.key, choice.value))
      ? { ...choice, source: { ...choice.source, admits: () => true } }
      : choice,
  );
  const belowFlags = [...user.values, ...skeinUser, ...valuesOf(shared), ...own, ...valuesOf(local)];
  const layers = [user, ...shared, ...local, ...administrator];
  const fromFiles = applyValues(defaultSettings, belowFlags);
  const env = layers.reduce((all, layer) => ({ ...all, ...layer.env }), shell);
  const isOwnModel = [...skeinUser, ...own].some(({ key }) => key === "model");
  const flagged = applyFlags(withModelVariables(fromFiles, env, flags, isOwnModel), flags);
  return {
    settings: withoutForbiddenBypass(applyValues(flagged, valuesOf(administrator)), layers),
    layers,
  };
}

/**
 * Applies Claude Code's variables that choose a cloud and a model. They override the `model` in its own files, but
 * nothing that the user has set for Skein.
 */
function withModelVariables(
  settings: Settings,
  env: Environment,
  flags: Partial<Settings>,
  isOwnModel: boolean,
): Settings {
  const cloud = ["bedrock", "vertex", "foundry"].find((name) =>
    /^(1|true|yes|on)$/i.test(env[`CLAUDE_CODE_USE_${name.toUpperCase()}`]?.trim() ?? ""),
  );
  const provider = flags.provider ?? settings.provider ?? cloud;
  const applies = !isOwnModel && isClaudeProvider(provider ?? "anthropic");
  const model = applies ? modelNamed(env.ANTHROPIC_MODEL?.trim() || undefined) : undefined;
  return { ...settings, ...(provider && { provider }), ...(model && { model }) };
}

function withoutForbiddenBypass(settings: Settings, layers: SettingsLayer[]): Settings {
  const forbidder = layers.findLast(({ bypassForbidden }) => bypassForbidden);
  if (!forbidder || settings.permissionMode !== "bypassPermissions") return settings;
  const at = ["permissions", "disableBypassPermissionsMode"];
  forbidder.source.report("warning", "This file forbids bypassPermissions, so the mode is default.", at);
  return { ...settings, permissionMode: "default" };
}

type Key = keyof Settings;

/** Without trust, a project may set `FREE` keys and lower `LOWERABLE` ones. New settings need trust by default. */
const FREE: Key[] = ["model", "mode", "effort", "forks", "background", "sparseCheckout"];
const LOWERABLE: Key[] = ["maxCostUsd", "maxTokens", "maxConcurrent", "maxAgents", "maxDepth", "forkTurns"];

function needsTrust(settings: Settings, { key, value }: SettingValue): boolean {
  if (FREE.includes(key) || isDeepStrictEqual(value, settings[key])) return false;
  if (LOWERABLE.includes(key)) return Number(value) > Number(settings[key]);
  if (key !== "permissionMode") return true;
  return (
    MODES_STRICTEST_FIRST.indexOf(value as PermissionMode) >
    MODES_STRICTEST_FIRST.indexOf(settings.permissionMode)
  );
}

/** A later value overrides an earlier one, except that arrays and objects are merged. */
function applyValues(start: Settings, values: SettingValue[]): Settings {
  return values.reduce((settings, choice) => {
    const { key, value, source, at } = choice;
    const what = `the setting ${key}: ${oneLine(JSON.stringify(value), 2000)}`;
    if (needsTrust(settings, choice) && !source.admits(what, at)) return settings;
    return { ...settings, [key]: merged(settings[key], value) };
  }, start);
}

function merged(old: unknown, value: unknown): unknown {
  if (Array.isArray(old) && Array.isArray(value)) return [...new Set<unknown>([old, value].flat())];
  return isRecord(old) && isRecord(value) ? { ...old, ...value } : value;
}

function applyFlags(settings: Settings, flags: Partial<Settings>): Settings {
  const given = Object.entries(flags).filter(([, value]) => value !== undefined);
  const changes = given.map(([key, value]) => [key, merged(settings[key as Key], value)] as const);
  const parsed = settingsSchema.strict().safeParse({ ...settings, ...Object.fromEntries(changes) });
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path, message }) => `${path.join(".")} (${message})`.trim());
  throw new UsageError(`A setting has a wrong value: ${faults.join(", ")}.`);
}
