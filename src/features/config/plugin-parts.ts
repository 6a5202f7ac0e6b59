import { basename, dirname, join, relative, resolve, sep } from "node:path";
import * as z from "zod";
import type { Hook } from "../../kernel/setup/hooks.js";
import {
  optionVariable,
  pluginEnvironment,
  pluginPlaceholders,
  type Plugin,
} from "../../kernel/setup/plugin.js";
import type { Definition, McpServer, WorkflowFile } from "../../kernel/setup/setup.js";
import type { Skill } from "../../kernel/setup/skill.js";
import type { Environment } from "../../platform/environment.js";
import { isInside } from "../../platform/paths.js";
import type { ConfigReader, KeyPath } from "./config-reader.js";
import { loadDefinition } from "./definition-file.js";
import { Fields, flag, isRecord, table, text } from "./field-schemas.js";
import { MANIFEST, type FoundPlugin } from "./find-plugins.js";
import { parseHooks } from "./hook-config.js";
import { parseJson } from "./json-file.js";
import { isMarkdown, loadEach, overriding } from "./markdown-file.js";
import { parseServer } from "./mcp-servers.js";
import { isSkillFile, loadSkill, loadSkillFolder } from "./skill-file.js";
import { isScript } from "./workflow-files.js";

export interface PluginParts {
  plugin: Plugin;
  isManaged: boolean;
  definitions: Definition[];
  skills: Skill[];
  hooks: Hook[];
  servers: McpServer[];
  workflowFiles: WorkflowFile[];
  /** The files and folders that give it rights or commands. */
  configPaths: string[];
}

const ABOUT_THE_PLUGIN = [
  ...["$schema", "displayName", "description", "author", "homepage", "repository", "license", "keywords"],
  ...["metadata", "category", "tags", "defaultEnabled"],
];

/** The parts that Skein has no use for: the manifest's key, the usual path, and what to call them. */
const OTHER_PARTS = [
  ["lspServers", ".lsp.json", "language servers"],
  ["outputStyles", "output-styles", "output styles"],
  ["themes", "themes", "themes"],
  ["monitors", "monitors", "monitors"],
  ["channels", undefined, "channels"],
  ["settings", "settings.json", "settings"],
] as const;

const userConfig = z.record(
  z.string(),
  z.object({ default: z.unknown().optional(), sensitive: flag.optional(), required: flag.optional() }),
);
const dependencies = z.array(z.union([text, z.object({ name: text }).transform(({ name }) => name)]));

/** A path that a manifest or a marketplace gives, or what it holds in place of a file. */
interface Declared {
  value: unknown;
  fields: Fields;
  at: KeyPath;
}

export function loadPlugins(
  found: FoundPlugin[],
  reader: ConfigReader,
  env: Environment,
): Promise<PluginParts[]> {
  for (const { manifest } of found) {
    for (const needed of manifest?.optional("dependencies", dependencies) ?? []) {
      if (found.some(({ name, id }) => [name, id, id.split("@", 1)[0]].includes(needed))) continue;
      manifest?.source.report("warning", `This plugin needs the plugin ${needed}, which is not enabled.`, [
        "dependencies",
      ]);
    }
  }
  return Promise.all(found.map((one) => new PluginReader(one, reader, env).load()));
}

/** Where a plugin's parts are unless it says otherwise. A new file in any of them takes effect at once. */
export function usualConfigPaths(root: string): string[] {
  const folders = ["agents", "commands", "skills", "workflows", "bin"];
  return [MANIFEST, join("hooks", "hooks.json"), ".mcp.json", "SKILL.md", ...folders].map((name) =>
    join(root, name),
  );
}

function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

/** Reads the parts of one plugin. A part that cannot be read is reported, and the others still load. */
class PluginReader {
  private readonly plugin: Plugin;
  private readonly configPaths: string[];

  constructor(
    private readonly found: FoundPlugin,
    private readonly reader: ConfigReader,
    private readonly env: Environment,
  ) {
    const { name, id, root, manifest } = found;
    // A marketplace's entry can hold hooks and servers too.
    this.configPaths = [...usualConfigPaths(root), ...(found.entry ? [found.entry.source.file] : [])];
    this.plugin = {
      name,
      id,
      version: manifest?.optional("version", text),
      root,
      dataDir: join(reader.folders.skeinHome, "plugins", id.replace(/[^\w-]/g, "-")),
      ...this.options(),
    };
  }

  async load(): Promise<PluginParts> {
    const { plugin, found, reader } = this;
    const present = (await reader.attempt(plugin.root, () => reader.files.entries(plugin.root))) ?? [];
    const has = (name: string): boolean => present.includes(join(plugin.root, name));
    const [definitions, commands, skills, hooks, servers, workflowFiles] = await Promise.all([
      this.definitions(),
      this.commands(),
      this.skills(present),
      this.hooks(),
      this.servers(),
      this.workflows(),
    ]);
    if (has("bin")) plugin.bin = join(plugin.root, "bin");

    const experimental = found.manifest?.optional("experimental", table) ?? {};
    const others = OTHER_PARTS.filter(
      ([key, path]) =>
        this.declared(key).length > 0 || key in experimental || (path !== undefined && has(path)),
    );
    const parts = [definitions, commands, skills, hooks, servers, workflowFiles].flat();
    if (others.length > 0) {
      const message = `Skein does not use the ${others.map(([, , what]) => what).join(" or ")} of the plugin ${plugin.name}.`;
      reader.problems.push({ file: found.manifest?.source.file ?? plugin.root, severity: "info", message });
    } else if (parts.length === 0 && !plugin.bin && plugin.id.endsWith("@inline")) {
      const advice = "Name the folder that holds its agents, commands, skills or hooks folder.";
      reader.warn(plugin.root, undefined, `This plugin has nothing that Skein can use. ${advice}`);
    }
    found.manifest?.reportUnread(ABOUT_THE_PLUGIN);
    const all = overriding([...commands, ...skills]);
    const configPaths = [...this.configPaths, ...[...all, ...workflowFiles].map(({ file }) => file)];
    return {
      plugin,
      isManaged: found.isManaged,
      definitions,
      skills: all,
      hooks,
      servers,
      workflowFiles,
      configPaths,
    };
  }

  private options(): Pick<Plugin, "options" | "sensitive"> {
    const { manifest, options: given, id } = this.found;
    const declared = Object.entries(manifest?.optional("userConfig", userConfig) ?? {});
    const options: Record<string, string> = {};
    for (const [key, option] of declared) {
      // Claude Code keeps sensitive values among its own credentials, which Skein does not read.
      const value = this.env[optionVariable(key)] ?? given[key] ?? option.default;
      if (value !== undefined) options[key] = [value].flat().map(asText).join(",");
      else if (option.required || option.sensitive) {
        const where = option.sensitive
          ? ""
          : `, or pluginConfigs["${id}"].options.${key} in your own settings`;
        const message = `The option ${key} has no value. Set ${optionVariable(key)}${where}.`;
        manifest?.source.report(option.required ? "warning" : "info", message, ["userConfig", key]);
      }
    }
    return { options, sensitive: declared.flatMap(([key, { sensitive }]) => (sensitive ? key : [])) };
  }

  private declared(key: string): Declared[] {
    return [this.found.manifest, this.found.entry].flatMap((fields) =>
      fields ? [fields.raw(key) ?? []].flat().map((value) => ({ value, fields, at: fields.at(key) })) : [],
    );
  }

  /** A declared path that exists in the plugin's folder. Any other is reported. */
  private async pathOf({ value, fields, at }: Declared): Promise<string | undefined> {
    const { root } = this.plugin;
    const skip = (why: string): undefined =>
      void fields.source.report("warning", `"${at.join(".")}" ${why}`, at);
    if (typeof value !== "string") return skip('must hold paths, such as "./extras".');
    const path = resolve(root, value.replace("${CLAUDE_PLUGIN_ROOT}", "."));
    if (!isInside(root, path)) return skip(`names ${value}, which is outside the plugin, so it is not used.`);
    // The plugin's whole folder may be the project that agents work on.
    if (path !== root) this.configPaths.push(path);
    return (await this.reader.files.exists(path)) ? path : skip(`names ${value}, which does not exist.`);
  }

  /** The paths that are declared for a kind of part, or else its usual one. */
  private async pathsOf(key: string, usual?: string): Promise<string[]> {
    const declared = this.declared(key);
    if (declared.length === 0) return usual === undefined ? [] : [join(this.plugin.root, usual)];
    const paths = await Promise.all(declared.map((one) => this.pathOf(one)));
    return [...new Set(paths.filter((path) => path !== undefined))];
  }

  private async definitions(): Promise<Definition[]> {
    const { plugin, reader, env } = this;
    const groups = new Map<string, string[]>();
    for (const path of await this.pathsOf("agents", "agents")) {
      const files = isMarkdown(path) ? [path] : (await reader.list(path, 8)).filter(isMarkdown);
      for (const file of files)
        groups.set(file, file === path ? [] : relative(path, file).split(sep).slice(0, -1));
    }
    return loadEach([...groups.keys()], reader, (file) =>
      loadDefinition(file, "user", reader, env, { plugin, groups: groups.get(file) ?? [] }),
    );
  }

  private async commands(): Promise<Skill[]> {
    const { plugin, reader } = this;
    const origin = { kind: "command", scope: "user", plugin } as const;
    const groups = (await this.pathsOf("commands", "commands")).map((path) =>
      isMarkdown(path)
        ? loadEach([path], reader, (file) => loadSkill(file, basename(file).slice(0, -3), origin, reader))
        : loadSkillFolder(path, origin, reader),
    );
    return (await Promise.all(groups)).flat();
  }

  private async skills(present: string[]): Promise<Skill[]> {
    const { plugin, reader, found } = this;
    const origin = { kind: "skill", scope: "user", plugin } as const;
    const [usual, declared] = [join(plugin.root, "skills"), await this.pathsOf("skills")];
    // Plugins that share their marketplace's top folder each pick their own from one `skills` folder.
    const source = found.entry?.raw("source") ?? found.entry?.raw("relativeSource");
    const picksSome = (source === "./" || source === ".") && declared.length > 0;
    // The SKILL.md of a plugin among the user's skills is loaded as one of those.
    const isOneSkill =
      declared.length === 0 && !present.includes(usual) && !plugin.id.endsWith("@skills-dir");
    const folders = isOneSkill
      ? present.some(isSkillFile)
        ? [plugin.root]
        : []
      : picksSome
        ? declared
        : [usual, ...declared];
    const groups = [...new Set(folders)].map(async (path) => {
      const own = isSkillFile(path) ? path : (await reader.list(path, 0)).find(isSkillFile);
      if (own === undefined) return loadSkillFolder(path, origin, reader);
      const name = dirname(own) === plugin.root ? plugin.name : basename(dirname(own));
      return loadEach([own], reader, (file) => loadSkill(file, name, origin, reader));
    });
    return (await Promise.all(groups)).flat();
  }

  private async workflows(): Promise<WorkflowFile[]> {
    const paths = await this.pathsOf("workflows", "workflows");
    const files = await Promise.all(
      paths.map(async (path) => (isScript(path) ? [path] : this.reader.list(path, 0))),
    );
    return files
      .flat()
      .filter(isScript)
      .map((file) => ({ file, source: "plugin", plugin: this.plugin.name }));
  }

  /** The usual JSON file, the files that are declared, and what is written in the declarations themselves. */
  private async documents(key: string, usual: string): Promise<Fields[]> {
    const { reader, plugin } = this;
    const declared = this.declared(key);
    const named = await Promise.all(
      declared.filter(({ value }) => !isRecord(value)).map((one) => this.pathOf(one)),
    );
    const paths = [...new Set([join(plugin.root, usual), ...named])].filter((path) => path !== undefined);
    this.configPaths.push(...paths);
    const files = paths.map((file) =>
      reader.attempt(file, async () => {
        if (/\.(mcpb|dxt)$/.test(file))
          throw new Error("Skein does not unpack MCP bundles, so this server is not used.");
        const content = await reader.files.read(file, reader.maxBytes);
        return content && parseJson(file, content.text, "user", reader);
      }),
    );
    const inline = declared.flatMap(({ value, fields, at }) =>
      isRecord(value) ? new Fields(value, fields.source, at) : [],
    );
    return [...(await Promise.all(files)).filter((fields) => fields !== undefined), ...inline];
  }

  private async hooks(): Promise<Hook[]> {
    const documents = await this.documents("hooks", join("hooks", "hooks.json"));
    return documents.flatMap((fields) => parseHooks(fields.wrappedIn("hooks"), { plugin: this.plugin }));
  }

  private async servers(): Promise<McpServer[]> {
    const { plugin, reader } = this;
    const values = { ...this.env, ...pluginPlaceholders(plugin, "program") };
    const own = { CLAUDE_PROJECT_DIR: reader.folders.project, ...pluginEnvironment(plugin) };
    const documents = (await this.documents("mcpServers", ".mcp.json")).map((one) =>
      one.wrappedIn("mcpServers"),
    );
    const servers = documents.flatMap((fields) =>
      Object.entries(fields.optional("mcpServers", table) ?? {}).flatMap(([key, value]) => {
        const at = [...fields.at("mcpServers"), key];
        return parseServer(`plugin:${plugin.name}:${key}`, value, fields.source, at, reader, values) ?? [];
      }),
    );
    return overriding(servers).map((server) => {
      if (server.type === "stdio") return { ...server, env: { ...own, ...server.env } };
      const { headersHelper } = server;
      return headersHelper
        ? { ...server, headersHelper: { ...headersHelper, cwd: plugin.root, env: own } }
        : server;
    });
  }
}
