import { dirname, join } from "node:path";
import type { Fields } from "./fields.js";
import { parseJson } from "./json-file.js";
import { applyChoices, applyFlags } from "./merge-settings.js";
import { unreadable, type Reading, type Scope } from "./reading.js";
import { parseClaudeSettings, parseSkeinSettings, type Choice, type Layer } from "./settings-layer.js";
import { defaultSettings, type Settings } from "../../kernel/setup/settings.js";
import type { RuleText } from "../../kernel/setup/setup.js";

export interface SettingsInputs {
  flags: Partial<Settings>;
  /** By folder: the allow rules and settings that the user saved through Skein there. */
  approved: Map<string, string[]>;
  /** The deny and ask rules of the flags. */
  restrictions: RuleText[];
  /** The last readable text of each settings file. Loading keeps it up to date. */
  lastGood: Map<string, string>;
  /** An unreadable file is then a problem, and its last good text holds. Otherwise it is thrown. */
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
  reading: Reading,
  { flags, approved, lastGood, isReload }: SettingsInputs,
): Promise<{ settings: Settings; layers: Layer[] }> {
  const { project, above, skeinHome, claudeHome, managed } = reading.folders;

  async function load<T>(file: string, scope: Scope, parse: (fields: Fields) => T): Promise<T> {
    try {
      const text = (await reading.files.read(file, reading.maxBytes))?.text ?? "";
      const parsed = parse(parseJson(file, text, scope, reading));
      lastGood.set(file, text);
      return parsed;
    } catch (error) {
      if (!isReload) throw unreadable(file, error);
      const { problem } = unreadable(file, error);
      const meanwhile = lastGood.has(file) ? " Until then, its last good text holds." : "";
      reading.problems.push({ ...problem, message: problem.message + meanwhile });
      return parse(parseJson(file, lastGood.get(file) ?? "", scope, reading));
    }
  }
  const skein = (folder: string, scope: Scope, base: string): Promise<Choice[]> =>
    load(join(folder, "settings.json"), scope, (fields) => parseSkeinSettings(fields, base, reading));
  const claude = (file: string, scope: Scope, base: string, saved: string[] = []): Promise<Layer> =>
    load(file, scope, (fields) => parseClaudeSettings(fields, base, saved, reading));

  // Skein's own files come first, since they set how large the others may be.
  const [skeinUser, skeinProject, dropIns] = await Promise.all([
    skein(skeinHome, "user", skeinHome),
    join(project, ".skein") === skeinHome ? [] : skein(join(project, ".skein"), "project", project),
    reading.files.list(join(managed, "managed-settings.d"), 0),
  ]);
  const limits = [...skeinUser, ...(reading.trusted ? skeinProject : [])];
  reading.maxBytes = applyFlags(applyChoices(defaultSettings, limits), flags).maxConfigBytes;

  const managedFiles = [
    join(managed, "managed-settings.json"),
    ...dropIns.filter((file) => file.endsWith(".json")),
  ];
  const [user, shared, local, administrator] = await Promise.all([
    claude(join(claudeHome, "settings.json"), "user", claudeHome),
    Promise.all(
      reading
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
  const choicesOf = (layers: Layer[]): Choice[] => layers.flatMap(({ choices }) => choices);
  const own = skeinProject.map((choice) =>
    approved.get(project)?.includes(approvalOf(choice.key, choice.value))
      ? { ...choice, source: { ...choice.source, admits: () => true } }
      : choice,
  );
  const belowFlags = [...user.choices, ...skeinUser, ...choicesOf(shared), ...own, ...choicesOf(local)];
  const flagged = applyFlags(applyChoices(defaultSettings, belowFlags), flags);
  const layers = [user, ...shared, ...local, ...administrator];
  return {
    settings: withoutForbiddenBypass(applyChoices(flagged, choicesOf(administrator)), layers),
    layers,
  };
}

function withoutForbiddenBypass(settings: Settings, layers: Layer[]): Settings {
  const forbidder = layers.findLast(({ bypassForbidden }) => bypassForbidden);
  if (!forbidder || settings.permissionMode !== "bypassPermissions") return settings;
  const at = ["permissions", "disableBypassPermissionsMode"];
  forbidder.source.report("warning", "This file forbids bypassPermissions, so the mode is default.", at);
  return { ...settings, permissionMode: "default" };
}
