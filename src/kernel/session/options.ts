import type { PermissionMode } from "../../protocol/agent.js";
import type { SessionConfig } from "../../protocol/events.js";
import { resolveModel } from "../budget/models.js";
import { UsageError } from "../../platform/errors.js";
import type { Settings } from "../setup/settings.js";
import type { Setup } from "../setup/setup.js";

/** What a front end says outright, as flags do. */
export interface Wishes extends Partial<Pick<SessionConfig, "allow" | "ask" | "deny" | "label">> {
  settings?: Partial<Settings>;
}

export function newTerms(
  cwd: string,
  settings: Settings,
  aliases: Record<string, string>,
  wishes: Wishes,
): SessionConfig {
  const { mode, model, permissionMode, maxCostUsd, maxConcurrent } = settings;
  const { allow = [], ask = [], deny = [], label } = wishes;
  return {
    cwd,
    mode,
    model: resolveModel(model, aliases),
    aliases,
    permissionMode,
    maxCostUsd,
    maxConcurrent,
    allow,
    ask,
    deny,
    label,
  };
}

/** A resumed session keeps its terms, but for those given anew. Its mode and model are part of its history. */
export function resumedTerms(
  stored: SessionConfig,
  { settings = {}, allow = [], ask = [], deny = [] }: Wishes,
): SessionConfig {
  const { cwd, mode, model, aliases, label } = stored;
  const merged = (old: string[], added: string[]): string[] => [...new Set([...old, ...added])];
  return {
    cwd,
    mode,
    model,
    aliases,
    label,
    permissionMode: settings.permissionMode ?? stored.permissionMode,
    maxCostUsd: settings.maxCostUsd ?? stored.maxCostUsd,
    maxConcurrent: settings.maxConcurrent ?? stored.maxConcurrent,
    allow: merged(stored.allow, allow),
    ask: merged(stored.ask, ask),
    deny: merged(stored.deny, deny),
  };
}

export function checkMode(mode: PermissionMode, { bypassForbidden }: Setup): void {
  if (mode === "bypassPermissions" && bypassForbidden)
    throw new UsageError("Your settings forbid bypassPermissions. Choose another permission mode.");
}
