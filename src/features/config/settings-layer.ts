import * as z from "zod";
import {
  EFFECTS,
  looksLikeRule,
  ruleProblem,
  TOOL_NAMES,
  toolNamedBy,
  whyIgnored,
} from "../../kernel/permissions/rules.js";
import { EFFORTS, settingsSchema, type Settings } from "../../kernel/setup/settings.js";
import type { Hook } from "../../kernel/setup/hooks.js";
import type { InstructionFile, RuleText } from "../../kernel/setup/setup.js";
import type { PermissionMode } from "../../protocol/agent.js";
import type { ConfigReader, ConfigSource, KeyPath } from "./config-reader.js";
import { modelNamed } from "./definition-file.js";
import { Fields, flag, oneOf, table, text, texts, variables } from "./field-schemas.js";
import { parsePluginChoices, type PluginChoices } from "./find-plugins.js";
import { parseHookPolicy, parseHooks, type HookPolicy } from "./hook-config.js";
import { parseServerLists, type ServerLists } from "./mcp-servers.js";
import { parseSkillPolicy, type SkillPolicy } from "./skill-file.js";
import { noWorkflows } from "./workflow-files.js";

/** One setting from one file. Whether it needs trust depends on the value that it would replace. */
export interface SettingValue {
  key: keyof Settings;
  value: unknown;
  source: ConfigSource;
  at: KeyPath;
}

/** What one of Claude Code's settings files says. */
export interface SettingsLayer {
  source: ConfigSource;
  values: SettingValue[];
  rules: RuleText[];
  additionalDirectories: string[];
  env: Record<string, string>;
  hooks: Hook[];
  hookPolicy: HookPolicy;
  skillPolicy: SkillPolicy;
  pluginChoices: PluginChoices;
  /** Instructions that an administrator has written into the settings. */
  instructions?: InstructionFile;
  /** Patterns of the instruction files to leave out. */
  instructionExcludes: string[];
  disabledServers: string[];
  serverLists: ServerLists;
  bypassForbidden: boolean;
  managedRulesOnly: boolean;
}

export function parseSkeinSettings(fields: Fields, base: string, reader: ConfigReader): SettingValue[] {
  fields.strict("version", z.literal(1, "this Skein reads version 1"));
  const values = (Object.keys(settingsSchema.shape) as (keyof Settings)[]).flatMap((key) => {
    let value =
      key === "permissionMode" ? fields.mode(key) : fields.strict(key, asMeant(settingsSchema.shape[key]));
    if (key === "certificates" || key === "pluginDirs")
      value = (value as string[] | undefined)?.map((path) => reader.resolve(base, path));
    return value === undefined ? [] : [{ key, value, source: fields.source, at: fields.at(key) }];
  });
  if (fields.raw("permissions") !== undefined) {
    fields.source.refuse(
      "Permission rules belong in .claude/settings.json. Move them there.",
      fields.at("permissions"),
    );
  }
  fields.reportUnread(["$schema"], "warning");
  return values;
}

/** Accepts "5" for 5, and treats a blank as unset, because a blank `checkCommand` would pass every check. */
function asMeant(schema: z.ZodType): z.ZodType {
  const quoted = z
    .string()
    .regex(/^(\d+(\.\d+)?|true|false)$/)
    .transform((written): unknown => JSON.parse(written));
  const blank = z.literal("").transform(() => undefined);
  return z.unknown().transform((value, context) => {
    const trimmed = typeof value === "string" ? value.trim() : value;
    const parsed = z.union([blank, schema, quoted.pipe(schema)]).safeParse(trimmed);
    for (const issue of parsed.success ? [] : (schema.safeParse(value).error?.issues ?? []))
      context.addIssue({ ...issue });
    return parsed.data;
  });
}

/** `approved` are the allow rules that the user saved from a prompt, which need no trust. */
export function parseClaudeSettings(
  fields: Fields,
  base: string,
  approved: string[],
  reader: ConfigReader,
): SettingsLayer {
  const { source } = fields;
  const permissions = new Fields(fields.strict("permissions", table) ?? {}, source, fields.at("permissions"));
  for (const effect of EFFECTS) {
    if (fields.raw(effect) !== undefined)
      source.refuse(`Move "${effect}" inside "permissions".`, fields.at(effect));
  }
  const choice = (key: keyof Settings, value: unknown, at: KeyPath): SettingValue[] =>
    value === undefined ? [] : [{ key, value, source, at }];
  const mode: PermissionMode | undefined = permissions.mode("defaultMode");
  const effort = fields.optional("effortLevel", oneOf(EFFORTS));
  const isManaged = source.scope === "managed";
  const [disables, enables] = [
    fields.strict("disableWorkflows", flag),
    fields.strict("enableWorkflows", flag),
  ];
  const instructions = isManaged ? fields.optional("claudeMd", text) : undefined;

  const layer: SettingsLayer = {
    source,
    values: [
      ...choice("permissionMode", mode, permissions.at("defaultMode")),
      ...choice("model", modelNamed(fields.optional("model", text)), fields.at("model")),
      ...choice("effort", effort, fields.at("effortLevel")),
    ],
    rules: [
      ...EFFECTS.flatMap((effect) => rulesOf(effect, permissions, base, approved)),
      ...(disables === true || enables === false ? [noWorkflows(source.file)] : []),
    ],
    additionalDirectories: (permissions.optional("additionalDirectories", texts) ?? [])
      .filter((path, n) =>
        source.admits(`access to ${path}`, [...permissions.at("additionalDirectories"), n]),
      )
      .map((path) => reader.resolve(source.folder ?? reader.folders.project, path)),
    env: Object.fromEntries(
      Object.entries(fields.optional("env", variables) ?? {}).filter(([name]) =>
        source.admits(`the variable ${name}`, [...fields.at("env"), name]),
      ),
    ),
    hooks: parseHooks(fields),
    hookPolicy: parseHookPolicy(fields),
    skillPolicy: parseSkillPolicy(fields),
    pluginChoices: parsePluginChoices(fields),
    instructions:
      instructions === undefined
        ? undefined
        : {
            file: source.file,
            realPath: source.file,
            source: "managed",
            text: `Instructions from ${source.file}:\n\n${instructions}`,
          },
    instructionExcludes: (fields.optional("claudeMdExcludes", texts) ?? []).filter((pattern, n) =>
      source.admits(`leaving out the instructions in ${pattern}`, [...fields.at("claudeMdExcludes"), n]),
    ),
    disabledServers: fields.optional("disabledMcpjsonServers", texts) ?? [],
    serverLists: parseServerLists(fields),
    bypassForbidden: [permissions, fields].some(
      (where) => where.raw("disableBypassPermissionsMode") === "disable",
    ),
    managedRulesOnly: isManaged && fields.strict("allowManagedPermissionRulesOnly", flag) === true,
  };
  permissions.reportUnread([], "warning");
  fields.reportUnread([
    "$schema",
    "description",
    "enableAllProjectMcpServers",
    "enabledMcpjsonServers",
    "extraKnownMarketplaces",
  ]);
  return layer;
}

function rulesOf(
  effect: RuleText["effect"],
  permissions: Fields,
  base: string,
  approved: string[],
): RuleText[] {
  const { source } = permissions;
  return (permissions.strict(effect, texts) ?? []).flatMap((written, index) => {
    const [rule, at] = [written.trim(), [...permissions.at(effect), index]];
    if (rule === "") return [];
    const fault = ruleProblem(rule);
    const ignored = fault === undefined ? whyIgnored(effect, rule) : undefined;
    if (ignored !== undefined) source.report("warning", ignored, at);
    else if (fault !== undefined && effect === "allow")
      source.report("warning", `${fault} It allows nothing.`, at);
    else if (!isAboutATool(rule) && effect !== "allow") {
      const message = `The ${effect} rule "${rule}" names no tool that Skein has, so it has no effect.`;
      if (fault === undefined || looksLikeRule(rule)) source.report("warning", message, at);
      else source.refuse(fault, at);
    } else if (fault !== undefined) {
      source.report("error", `${fault} Until then it holds for every use of ${toolNamedBy(rule)}.`, at);
    }
    if (effect === "allow" && !approved.includes(rule) && !source.admits(`the allow rule ${rule}`, at))
      return [];
    return [
      { effect, text: rule, source: source.file, base, ...(source.folder && { folder: source.folder }) },
    ];
  });
}

function isAboutATool(rule: string): boolean {
  const tool = toolNamedBy(rule);
  return TOOL_NAMES.includes(tool) || tool.startsWith("mcp__") || tool.includes("*");
}
