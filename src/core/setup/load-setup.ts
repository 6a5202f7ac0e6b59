import { basename } from "node:path";
import { loadDefinitions } from "./definition-file.js";
import { loadInstructions } from "./instructions.js";
import { loadSettings, type SettingsInputs } from "./load-settings.js";
import type { Reading } from "./reading.js";
import { loadServers } from "./server-config.js";
import type { Setup } from "./setup.js";
import { loadSkills } from "./skill-file.js";

export async function loadSetup(
  reading: Reading,
  inputs: SettingsInputs,
  processEnv: Record<string, string | undefined>,
): Promise<Setup> {
  const { settings, layers } = await loadSettings(reading, inputs);
  const env = Object.fromEntries(layers.flatMap((layer) => Object.entries(layer.env)));
  const [definitions, instructions, skills, servers] = await Promise.all([
    loadDefinitions(reading, { ...processEnv, ...env }),
    loadInstructions(reading),
    loadSkills(reading),
    loadServers(reading, { ...processEnv, ...env }),
  ]);

  const managedRulesOnly = layers.some((layer) => layer.managedRulesOnly);
  const hookSwitch = layers.findLast(({ hooksOff }) => hooksOff !== undefined);
  // Only an administrator turns off an administrator's hooks.
  const managedHooksOff = hookSwitch?.hooksOff === true && hookSwitch.source.scope === "managed";
  const otherHooksOff = hookSwitch?.hooksOff === true || layers.some((layer) => layer.managedHooksOnly);
  const disabled = layers.flatMap((layer) => layer.disabledServers);

  return {
    settings,
    definitions: otherHooksOff
      ? definitions.map((definition) => ({ ...definition, hooks: [] }))
      : definitions,
    rules: layers.flatMap(({ rules, source }) =>
      rules.filter(({ effect }) => effect !== "allow" || !managedRulesOnly || source.scope === "managed"),
    ),
    additionalDirectories: [...new Set(layers.flatMap((layer) => layer.additionalDirectories))],
    instructions,
    problems: inFileOrder(reading.problems),
    trusted: reading.trusted,
    withheld: inFileOrder(reading.withheld),
    env,
    bypassForbidden: layers.some((layer) => layer.bypassForbidden),
    managedRulesOnly,
    skills,
    hooks: layers.flatMap(({ hooks, source }) =>
      (source.scope === "managed" ? managedHooksOff : otherHooksOff) ? [] : hooks,
    ),
    servers: servers.filter(({ name, file }) => !(disabled.includes(name) && basename(file) === ".mcp.json")),
  };
}

/** Files are read side by side, so findings arrive in any order, and some twice. */
function inFileOrder<Finding extends { file: string; line?: number }>(findings: Finding[]): Finding[] {
  const distinct = new Map(findings.map((finding) => [JSON.stringify(finding), finding]));
  return [...distinct.values()].sort((a, b) =>
    a.file === b.file ? (a.line ?? 0) - (b.line ?? 0) : a.file < b.file ? -1 : 1,
  );
}
