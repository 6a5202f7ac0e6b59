import { isDeepStrictEqual } from "node:util";
import { MODES_STRICTEST_FIRST, type PermissionMode } from "../../protocol/agent.js";
import { UsageError } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { isRecord } from "./fields.js";
import type { Choice } from "./settings-layer.js";
import { settingsSchema, type Settings } from "../../kernel/setup/settings.js";

type Key = keyof Settings;

/** These two lists are all that a project may set without trust, so a new setting starts out safe. */
const FREE: Key[] = ["model", "mode", "effort", "forks", "background", "sparseCheckout"];
const LOWERABLE: Key[] = ["maxCostUsd", "maxTokens", "maxConcurrent", "maxAgents", "maxDepth", "forkTurns"];

function needsTrust(settings: Settings, { key, value }: Choice): boolean {
  if (FREE.includes(key) || isDeepStrictEqual(value, settings[key])) return false;
  if (LOWERABLE.includes(key)) return Number(value) > Number(settings[key]);
  if (key !== "permissionMode") return true;
  return (
    MODES_STRICTEST_FIRST.indexOf(value as PermissionMode) >
    MODES_STRICTEST_FIRST.indexOf(settings.permissionMode)
  );
}

/** A later choice beats an earlier one. Lists and tables merge. */
export function applyChoices(start: Settings, choices: Choice[]): Settings {
  return choices.reduce((settings, choice) => {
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

export function applyFlags(settings: Settings, flags: Partial<Settings>): Settings {
  const given = Object.entries(flags).filter(([, value]) => value !== undefined);
  const changes = given.map(([key, value]) => [key, merged(settings[key as Key], value)] as const);
  const parsed = settingsSchema.strict().safeParse({ ...settings, ...Object.fromEntries(changes) });
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path, message }) => `${path.join(".")} (${message})`.trim());
  throw new UsageError(`A setting has a wrong value: ${faults.join(", ")}.`);
}
