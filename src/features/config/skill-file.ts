import { basename, dirname, join, relative, sep } from "node:path";
import * as z from "zod";
import { ruleProblem, TOOL_NAMES, toolNamedBy, whyIgnored } from "../../kernel/permissions/rules.js";
import { DEFAULT_TYPE } from "../../kernel/session/dispatch-rules.js";
import { fillPlaceholders, pluginPlaceholders, type Plugin } from "../../kernel/setup/plugin.js";
import { EFFORTS } from "../../kernel/setup/settings.js";
import { SKILL_COMMAND, type Skill } from "../../kernel/setup/skill.js";
import { oneLine } from "../../platform/text.js";
import type { ConfigReader, Scope } from "./config-reader.js";
import { modelNamed } from "./definition-file.js";
import { flag, globs, oneOf, text, texts, type Fields } from "./field-schemas.js";
import { parseHooks } from "./hook-config.js";
import { fieldsOf, isMarkdown, loadEach, overriding, parseFrontMatter } from "./markdown-file.js";

const HARMLESS = ["license", "metadata", "version", "author", "compatibility", "tags"];
const KEYS = [
  ...["name", "description", "when_to_use", "argument-hint", "arguments", "disable-model-invocation"],
  ...["user-invocable", "allowed-tools", "disallowed-tools", "model", "effort", "context", "agent"],
  ...["background", "hooks", "paths", "shell"],
];
/** YAML reads `[file]` as a list, but its author means it as text. */
const hint = z.union([text, z.array(z.string()).transform((items) => `[${items.join(", ")}]`)]);
/** A name of digits alone would hide the argument at that position. */
const argumentNames = texts.transform((items) => items.join(" ").match(/(?<![\w-])[A-Za-z_][\w-]*/g) ?? []);

interface SkillOrigin {
  kind: Skill["kind"];
  scope: Scope;
  plugin?: Plugin;
  /** The subfolder of the project that holds the skill's `.claude`. */
  subfolder?: string;
}

/** Of two with one name, a skill beats a command, and an administrator's beats the user's, which beats the project's. */
export async function loadSkills(reader: ConfigReader): Promise<Skill[]> {
  const folders = reader.claudeFolders();
  const weakestFirst = [
    ...folders.slice(1),
    ...folders.slice(0, 1),
    { folder: join(reader.folders.managed, ".claude"), scope: "managed" } as const,
  ];
  const groups = (["command", "skill"] as const).flatMap((kind) =>
    weakestFirst.map(({ folder, scope }) =>
      loadSkillFolder(join(folder, `${kind}s`), { kind, scope }, reader),
    ),
  );
  return overriding((await Promise.all(groups)).flat());
}

/** Loads the commands below a folder, or the skills of its subfolders. */
export async function loadSkillFolder(
  root: string,
  origin: SkillOrigin,
  reader: ConfigReader,
): Promise<Skill[]> {
  const isSkill = origin.kind === "skill";
  const listed = await reader.list(root, isSkill ? 1 : 8);
  const files = listed.filter((file) =>
    isSkill ? isSkillFile(file) && dirname(file) !== root : isMarkdown(file),
  );
  const nameOf = (file: string): string =>
    isSkill ? basename(dirname(file)) : relative(root, file).slice(0, -3).replaceAll(sep, ":");
  return loadEach(files, reader, (file) => loadSkill(file, nameOf(file), origin, reader));
}

export function isSkillFile(file: string): boolean {
  return /^skill\.md$/i.test(basename(file));
}

export async function loadSkill(
  file: string,
  fileName: string,
  { kind, scope, plugin, subfolder }: SkillOrigin,
  reader: ConfigReader,
): Promise<Skill | undefined> {
  const content = await reader.prompt(file, scope);
  if (!content?.trim()) return undefined;
  const matter = await parseFrontMatter(file, content, [...KEYS, ...HARMLESS]);
  const body = matter?.body ?? content.trim();
  const fields = fieldsOf(file, matter?.entries ?? [], scope, reader);
  const isSkill = kind === "skill";
  const folder = subfolder ?? fields.source.folder ?? reader.folders.project;

  const written = isSkill ? fields.optional("name", text)?.replace(/\s+/g, "-") : undefined;
  const own = (plugin && written?.replace(`${plugin.name}:`, "")) || fileName.replace(/\s+/g, "-");
  const name = plugin ? `${plugin.name}:${own}` : own;
  const description = fields.optional("description", text);
  const firstParagraph = oneLine(body.split(/\n\s*\n|(?<=^#.*)\n/, 1)[0]?.replace(/^#+/, "") ?? "");
  const paths = isSkill ? fields.optional("paths", globs) : undefined;
  const isFork = fields.optional("context", oneOf(["fork", "inline"])) === "fork";
  const placeholders = {
    CLAUDE_SKILL_DIR: dirname(file),
    CLAUDE_PROJECT_DIR: fields.source.folder ?? reader.folders.project,
    ...pluginPlaceholders(plugin, "prompt"),
  };
  const allow = rulesOf("allowed-tools", fields, placeholders);
  const mayAllow =
    allow.length > 0 &&
    fields.source.admits(`the allow rules of /${name}: ${allow.join(", ")}`, fields.at("allowed-tools"));

  const commands = [...body.matchAll(SKILL_COMMAND)].map(([, block, inline]) => block ?? inline);
  const commandsWithheld =
    commands.length > 0 &&
    !fields.source.admits(`the commands of /${name}: ${oneLine(commands.join("; "), 2000)}`, []);

  const skill: Skill = {
    name,
    alias: written === own ? undefined : written,
    description: [description ?? firstParagraph, fields.optional("when_to_use", text)]
      .filter(Boolean)
      .join(" "),
    argumentHint: fields.optional("argument-hint", hint),
    argumentNames: fields.optional("arguments", argumentNames) ?? [],
    body,
    placeholders,
    file,
    kind,
    source: plugin ? "plugin" : scope,
    plugin,
    // A value that cannot be read was written to keep agents from the skill.
    forAgents: !(fields.optional("disable-model-invocation", flag) ?? fields.raw("disable-model-invocation")),
    forUser: fields.optional("user-invocable", flag) ?? true,
    scope: paths?.length ? { folder, globs: paths } : subfolder === undefined ? undefined : { folder },
    allow: mayAllow ? allow : [],
    deny: rulesOf("disallowed-tools", fields, placeholders),
    model: modelNamed(fields.optional("model", text)),
    effort: fields.optional("effort", oneOf(EFFORTS)),
    fork: isFork
      ? {
          agentType: fields.optional("agent", text) ?? DEFAULT_TYPE,
          background: fields.optional("background", flag) ?? true,
        }
      : undefined,
    hooks: parseHooks(fields, { plugin, isSkill: true }),
    shell: fields.optional("shell", oneOf(["bash", "powershell"])) ?? "bash",
    commandsWithheld,
  };
  if (skill.effort && !isFork) {
    const message =
      'Skein uses "effort" only with "context: fork", since a change of effort discards the prompt cache.';
    fields.source.report("info", message, fields.at("effort"));
  }
  fields.reportUnread([...KEYS, ...HARMLESS]);
  return skill;
}

/** A deny rule that is malformed is kept, and then holds for its whole tool. An allow rule is dropped. */
function rulesOf(
  key: "allowed-tools" | "disallowed-tools",
  fields: Fields,
  placeholders: Record<string, string>,
): string[] {
  const allows = key === "allowed-tools";
  // Without its list of forbidden tools, a skill would run with more than its author meant.
  const items = (allows ? fields.optional(key, texts) : fields.strict(key, texts)) ?? [];
  const rules = items
    .flatMap((item) => splitRules(item, allows))
    .map((rule) => fillPlaceholders(rule, placeholders));
  const isKnown = (rule: string): boolean =>
    TOOL_NAMES.includes(toolNamedBy(rule)) || /^(mcp__|\*)/.test(rule);
  const unknown = rules.filter((rule) => !isKnown(rule));
  if (unknown.length > 0)
    fields.source.report(
      "info",
      `Skein has no such tools, so "${key}" ignores them: ${unknown.join(", ")}.`,
      fields.at(key),
    );
  return rules.filter(isKnown).filter((rule) => {
    const fault = ruleProblem(rule) ?? whyIgnored(allows ? "allow" : "deny", rule);
    if (fault !== undefined) fields.source.report("warning", fault, fields.at(key));
    return fault === undefined || !allows;
  });
}

/** Splits a list of rules at the commas and spaces outside brackets. */
export function splitRules(list: string, allows: boolean): string[] {
  const parts: string[][] = [[""]];
  let depth = 0;
  for (const [, space, character = ""] of list.matchAll(/(\s+(?!\s*\())|(.)/gs)) {
    const words = parts.at(-1) ?? [];
    if (depth === 0 && (character === "," || space?.includes("\n"))) parts.push([""]);
    else if (depth === 0 && space) words.push("");
    else if (depth > 0 || !/["'[\]\s]/.test(character)) words.push(`${words.pop()}${space ?? character}`);
    if (character === "(") depth++;
    if (character === ")" && depth > 0) depth--;
  }
  return parts.flatMap((part) => {
    const words = part.filter((word) => word !== "" && word !== "-");
    // Spaces separate rules only if every word could be one, because "all except Bash" must not allow Bash.
    const isProse = words.some((word) => !/^([A-Z]|mcp__)/.test(word));
    return allows && isProse && words.length > 1 ? [JSON.stringify(words.join(" "))] : words;
  });
}

const OVERRIDES = ["on", "name-only", "user-invocable-only", "off"] as const;

/** What one settings file says about skills. */
export interface SkillPolicy {
  overrides: Record<string, (typeof OVERRIDES)[number]>;
  commandsOff: boolean;
}

export function parseSkillPolicy(fields: Fields): SkillPolicy {
  const overrides = fields.strict("skillOverrides", z.record(z.string(), oneOf(OVERRIDES))) ?? {};
  const isAdmitted = ([name, state]: [string, string]): boolean =>
    state === "off" ||
    fields.source.admits(`the skill ${name} as ${state}`, [...fields.at("skillOverrides"), name]);
  return {
    overrides: Object.fromEntries(Object.entries(overrides).filter(isAdmitted)),
    commandsOff: fields.strict("disableSkillShellExecution", flag) ?? false,
  };
}

/** `policies` are in order, the weakest first. */
export function underPolicies(skill: Skill, policies: SkillPolicy[]): Skill {
  const deciding = skill.plugin
    ? undefined
    : policies.findLast(({ overrides }) => Object.hasOwn(overrides, skill.name));
  const state = deciding?.overrides[skill.name] ?? "on";
  const commandsOff = skill.source !== "managed" && policies.some((policy) => policy.commandsOff);
  return {
    ...skill,
    description: state === "name-only" ? "" : skill.description,
    forAgents: skill.forAgents && (state === "on" || state === "name-only"),
    forUser: skill.forUser && state !== "off",
    shell: commandsOff ? "none" : skill.shell,
  };
}
