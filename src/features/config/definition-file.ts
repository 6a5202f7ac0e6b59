import { basename, join } from "node:path";
import * as z from "zod";
import { fillPlaceholders, pluginPlaceholders, type Plugin } from "../../kernel/setup/plugin.js";
import { EFFORTS } from "../../kernel/setup/settings.js";
import type { Definition } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import { head, oneLine } from "../../platform/text.js";
import type { ConfigReader } from "./config-reader.js";
import { flag, isRecord, oneOf, spelledLike, table, text, type Fields } from "./field-schemas.js";
import { parseHooks } from "./hook-config.js";
import { fieldsOf, isMarkdown, loadEach, overriding, parseFrontMatter, type Entry } from "./markdown-file.js";
import { parseServer } from "./mcp-servers.js";
import { allowedTools, apiName, disallowedTools, itemsOf } from "./tool-list.js";

/** The last two keys are common typos for the first. Ignoring them would give the agent every tool. */
const TOOL_KEYS = ["tools", "allowedTools", "tool"];
const KEYS = [
  ...TOOL_KEYS,
  ...["name", "description", "disallowedTools", "model", "permissionMode", "maxTurns", "effort"],
  ...["background", "isolation", "skills", "mcpServers", "hooks", "memory", "color", "initialPrompt"],
  "omitClaudeMd",
];
/** Matches front matter that is not at the top, as in a file that starts with a code fence or a title. */
const LATE_FRONT_MATTER = /^(.*\n){1,3}--- *\nname:/;
/** A plugin's agent cannot have these, as in Claude Code, since they would run commands or widen its rights. */
const NOT_IN_PLUGINS = ["hooks", "mcpServers", "permissionMode"];
const MEMORY_BYTES = 25 * 1024;

export async function loadDefinitions(reader: ConfigReader, env: Environment): Promise<Definition[]> {
  const byScope = reader.claudeFolders().map(async ({ folder, scope }) => {
    const files = (await reader.list(join(folder, "agents"), 8)).filter(isMarkdown);
    return loadEach(files, reader, (file) => loadDefinition(file, scope, reader, env));
  });
  return overriding((await Promise.all(byScope)).flat());
}

/** A plugin's agent is named after the plugin and the `groups`, which are its subfolders. It needs no front matter. */
export async function loadDefinition(
  file: string,
  scope: "user" | "project",
  reader: ConfigReader,
  env: Environment,
  owner?: { plugin: Plugin; groups: string[] },
): Promise<Definition | undefined> {
  const content = (await reader.prompt(file, scope)) ?? "";
  const parsed = await parseFrontMatter(file, content, KEYS);
  if (!parsed && LATE_FRONT_MATTER.test(content)) {
    reader.warn(
      file,
      1,
      "This is no agent, since text comes before its front matter. Start the file with ---.",
    );
    return undefined;
  }
  const matter = parsed ?? (owner && content.trim() ? { entries: [], body: content.trim() } : undefined);
  if (!matter) return undefined;
  const ignored = owner ? matter.entries.filter(({ key }) => spelledLike(NOT_IN_PLUGINS, key)) : [];
  for (const { key, line } of ignored)
    reader.problems.push({
      file,
      line,
      severity: "info",
      message: `A plugin's agent cannot have "${key}", so it is ignored.`,
    });
  const fields = fieldsOf(
    file,
    matter.entries.filter((entry) => !ignored.includes(entry)),
    scope,
    reader,
  );
  const required = (key: string, schema: z.ZodType<string>, inPlugin: string): string =>
    fields.strict(key, schema) ??
    (owner ? inPlugin : fields.source.refuse(`An agent needs a "${key}" in its front matter.`, []));
  const own = required(
    "name",
    text.regex(/^.{1,100}$/, "expected one short line"),
    basename(file).slice(0, -3),
  );
  const name = owner ? [owner.plugin.name, ...owner.groups, own].join(":") : own;
  const description = required("description", text, oneLine(matter.body));
  const placeholders = owner && {
    CLAUDE_PROJECT_DIR: reader.folders.project,
    ...pluginPlaceholders(owner.plugin, "prompt"),
  };

  const mode = fields.mode("permissionMode");
  const isWider = mode === "acceptEdits" || mode === "bypassPermissions";
  const mayHaveMode =
    !isWider || fields.source.admits(`the mode ${mode} for ${name}`, fields.at("permissionMode"));
  const definition: Definition = {
    name,
    description,
    prompt: fillPlaceholders(matter.body, placeholders ?? {}),
    source: owner ? "plugin" : scope,
    file,
    // The user did not write a plugin's list, so a session does not start with a warning about it.
    ...toolsOf(
      matter.entries,
      (line, message) =>
        void reader.problems.push({ file, line, severity: owner ? "info" : "warning", message }),
    ),
    model: modelNamed(fields.optional("model", text)),
    permissionMode: mayHaveMode ? mode : undefined,
    maxTurns: fields.optional("maxTurns", z.coerce.number().int().positive()),
    effort: fields.optional("effort", oneOf(EFFORTS)),
    background: fields.optional("background", flag),
    isolation: fields.optional("isolation", oneOf(["worktree", "remote"])),
    color: fields.optional("color", text),
    omitInstructions: fields.optional("omitClaudeMd", flag),
    initialPrompt: fields.optional("initialPrompt", text),
    skills: fields.optional("skills", z.preprocess(itemsOf, z.array(z.string()))),
    hooks: parseHooks(fields),
    memory: await memoryOf(name, fields, reader),
    ...serversOf(fields, reader, env),
  };
  const { model, skills = [] } = definition;
  const { source } = fields;
  if (model) reader.references.push({ kind: "model", name: model, source, at: fields.at("model") });
  for (const skill of skills)
    reader.references.push({ kind: "skill", name: skill, source, at: fields.at("skills") });
  // In a file with no tool list, an unknown field may be a misspelt one.
  fields.reportUnread(KEYS, definition.tools === "*" ? "warning" : "info");
  return definition;
}

/** Normalises a model alias or id. Returns undefined for the names that mean "inherit". */
export function modelNamed(written: string | undefined): string | undefined {
  const name = written?.replace(/\[1m\]$/i, "");
  if (name === undefined || spelledLike(["inherit", "default"], name)) return undefined;
  return spelledLike(["opusplan"], name)
    ? "opus"
    : (spelledLike(["opus", "sonnet", "haiku", "fable"], name) ?? name);
}

/** If the file has several tool lists, the agent gets only the tools that all of them allow. */
function toolsOf(
  entries: Entry[],
  report: (line: number, message: string) => void,
): Pick<Definition, "tools" | "disallowedTools"> {
  let tools: Definition["tools"] = "*";
  const disallowed: string[] = [];
  for (const { key, value, line } of entries) {
    const warn = (message: string): void => report(line, message);
    if (spelledLike(TOOL_KEYS, key)) {
      const { tools: listed, dropped } = allowedTools(value);
      if (listed !== "*") tools = tools === "*" ? listed : listed.filter((tool) => tools.includes(tool));
      if (dropped.length > 0) warn(`Skein has no such tools, and leaves them out: ${dropped.join(", ")}.`);
      if (dropped.some((name) => name.includes("("))) {
        warn("A tool list takes whole tools. Name the tool alone, and narrow it with permission rules.");
      }
      if (tools.length === 0) warn('This agent has no tools. Name some, or write "*" for all.');
    } else if (spelledLike(["disallowedTools"], key)) {
      const { tools: listed, dropped } = disallowedTools(value);
      if (listed === "*") tools = [];
      else disallowed.push(...listed);
      if (listed === "*") warn(`"${key}" is not a list of tools' names, so this agent has no tools.`);
      else if (dropped.length > 0) warn(`Skein has no such tools to take away: ${dropped.join(", ")}.`);
    }
  }
  return { tools, disallowedTools: disallowed };
}

/** An item is the name of a shared server, or maps a name to a server of the agent's own. */
function serversOf(
  fields: Fields,
  reader: ConfigReader,
  env: Environment,
): Pick<Definition, "requiredServers" | "privateServers"> {
  // Invalid YAML arrives as plain text, whose pieces must not be mistaken for server names.
  const shared = z.string().refine((name) => !/:(\s|$)/.test(name), "check its YAML, and indent with spaces");
  const list = z.preprocess((value) => itemsOf(value) ?? [value].flat(), z.array(z.union([shared, table])));
  const items = fields.optional("mcpServers", list) ?? [];
  const own = items.filter((item) => isRecord(item)).flatMap((item) => Object.entries(item));
  const at = fields.at("mcpServers");
  return {
    requiredServers: items.filter((item) => typeof item === "string"),
    privateServers: own.flatMap(
      ([name, value]) => parseServer(name, value, fields.source, [...at, name], reader, env) ?? [],
    ),
  };
}

async function memoryOf(name: string, fields: Fields, reader: ConfigReader): Promise<Definition["memory"]> {
  const kind = fields.optional("memory", oneOf(["user", "project", "local"]));
  if (!kind) return undefined;
  if (kind === "user" && !fields.source.admits(`your own notes for ${name}`, fields.at("memory")))
    return undefined;
  const root =
    kind === "user"
      ? reader.folders.claudeHome
      : join(fields.source.folder ?? reader.folders.project, ".claude");
  const folder = kind === "local" ? "agent-memory-local" : "agent-memory";
  const file = join(root, folder, apiName(name), "MEMORY.md");
  const notes = await reader.attempt(file, () => reader.prompt(file, kind === "user" ? "user" : "project"));
  return { file, text: head(notes ?? "", MEMORY_BYTES) };
}

/** The starting text of a new agent definition. It is valid without any edits. */
export function agentTemplate(name: string): string {
  return `---
name: ${JSON.stringify(name)}
description: Say when the coordinator should choose this agent.
# Leave this line out to give it every tool.
tools: Read, Grep, Glob
# opus, sonnet, haiku, fable, an id, or inherit.
model: inherit
# isolation: worktree
# background: true
# maxTurns: 30
---

Say what this agent does, how it should work, and what its report must hold.
It starts with this text and its brief, and knows nothing of the conversation.
`;
}
