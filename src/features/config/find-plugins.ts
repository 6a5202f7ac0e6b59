import { basename, join, resolve } from "node:path";
import * as z from "zod";
import type { Environment } from "../../platform/environment.js";
import { realPathOrSelf, type ConfigReader, type ConfigSource, type KeyPath } from "./config-reader.js";
import { Fields, flag, isRecord, table, text } from "./field-schemas.js";
import { parseJson } from "./json-file.js";

/** A marketplace's list can hold thousands of plugins. */
const LIST_BYTES = 32 * 1024 * 1024;
export const MANIFEST = join(".claude-plugin", "plugin.json");

/** A plugin that is enabled, before its parts are read. */
export interface FoundPlugin {
  name: string;
  id: string;
  root: string;
  manifest?: Fields;
  /** Its entry in its marketplace's list, which may name parts too. */
  entry?: Fields;
  /** The values that settings give its `userConfig`. */
  options: Record<string, unknown>;
  /** An administrator has enabled it. */
  isManaged: boolean;
}

/** What one settings file says about plugins. */
export interface PluginChoices {
  source: ConfigSource;
  enabled: { id: string; isOn: boolean; at: KeyPath }[];
  options: Record<string, Record<string, unknown>>;
  foldersForbidden: boolean;
}

/** A list of versions turns a plugin on, as `true` does. */
const switches = z.record(z.string(), z.union([flag, z.array(z.string()).transform(() => true)]));
const configs = z.record(
  z.string(),
  z.object({ options: table.default({}) }).transform(({ options }) => options),
);

export function parsePluginChoices(fields: Fields): PluginChoices {
  const { source } = fields;
  // To ignore an unreadable list could turn on a plugin that it turns off.
  const enabled = Object.entries(fields.strict("enabledPlugins", switches) ?? {});
  return {
    source,
    enabled: enabled.map(([id, isOn]) => ({ id, isOn, at: [...fields.at("enabledPlugins"), id] })),
    // These values reach hooks and servers, so a repository cannot supply them.
    options: source.scope === "project" ? {} : (fields.optional("pluginConfigs", configs) ?? {}),
    foldersForbidden: source.scope === "managed" && fields.strict("disableSideloadFlags", flag) === true,
  };
}

type Switch = PluginChoices["enabled"][number] & { source: ConfigSource };
type Place = Pick<FoundPlugin, "name" | "id" | "root" | "manifest" | "entry">;

const installation = z.object({
  installPath: text,
  scope: z.string().default("user"),
  projectPath: z.string().optional(),
  entryDeclarations: table.optional(),
});
/** The first version of the file has one installation for each plugin, and the second a list. */
const installedList = z.object({
  plugins: z.record(z.string(), z.preprocess((one) => [one].flat(), z.array(installation)).catch([])),
});
const marketplaceList = z.record(
  z.string(),
  z
    .object({ installLocation: text, source: z.object({ source: z.string() }) })
    .optional()
    .catch(undefined),
);
const catalogue = z.object({
  plugins: z.array(table.catch({})),
  metadata: z.object({ pluginRoot: z.string().optional() }).optional().catch(undefined),
});

/** Of two plugins with one name, a folder that the user names is used, then an installed one, then one among skills. */
export async function findPlugins(
  reader: ConfigReader,
  choices: PluginChoices[],
  pluginDirs: string[],
  env: Environment,
): Promise<FoundPlugin[]> {
  const state = new Map<string, Switch>();
  for (const { source, enabled } of choices) {
    for (const choice of enabled) {
      const { id, isOn, at } = choice;
      // A plugin runs commands, and turning one off may remove a guard, so a project needs trust for either.
      const isChange = isOn !== (state.get(id)?.isOn ?? /@(inline|skills-dir)$/.test(id));
      if (!isChange || source.admits(`turning ${isOn ? "on" : "off"} the plugin ${id}`, at))
        state.set(id, { ...choice, source });
    }
  }
  const forbidder = choices.find(({ foldersForbidden }) => foldersForbidden);
  if (forbidder && pluginDirs.length > 0)
    forbidder.source.report("warning", "This file forbids --plugin-dir, so those plugins are not used.", [
      "disableSideloadFlags",
    ]);

  const wanted = [...state.values()].filter(
    ({ id, isOn }) => isOn && !/@(inline|skills-dir|builtin)$/.test(id),
  );
  const [named, installed, amongSkills] = await Promise.all([
    Promise.all((forbidder ? [] : pluginDirs).map((root) => inFolder(root, "inline", reader))),
    findInstalled(wanted, reader, env),
    findAmongSkills(reader),
  ]);
  const isManaged = (id: string): boolean => state.get(id)?.source.scope === "managed";
  const managedNames = [...state.keys()].filter(isManaged).map((id) => id.split("@", 1)[0]);
  const chosen = new Map<string, FoundPlugin>();
  for (const place of [...named, ...installed, ...amongSkills]) {
    if (!place || state.get(place.id)?.isOn === false) continue;
    const { name, id, root } = place;
    const first = chosen.get(name);
    if (managedNames.includes(name) && !isManaged(id)) {
      reader.warn(
        root,
        undefined,
        `This plugin is not used: an administrator decides on the plugin ${name}.`,
      );
    } else if (!first) {
      const options = Object.fromEntries(choices.flatMap((one) => Object.entries(one.options[id] ?? {})));
      chosen.set(name, { ...place, options, isManaged: isManaged(id) });
    } else if (!first.id.endsWith("@inline") || (id.endsWith("@inline") && first.root !== root)) {
      reader.warn(root, undefined, `This plugin is not used: the name ${name} is taken by ${first.root}.`);
    }
  }
  return [...chosen.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Reads a plugin's manifest, if it has one. A plugin whose manifest cannot be read is reported and not used. */
function inFolder(
  root: string,
  marketplace: string,
  reader: ConfigReader,
  listedAs?: string,
): Promise<Place | undefined> {
  const file = join(root, MANIFEST);
  return reader.attempt(root, async () => {
    if (!(await reader.files.isFolder(root)))
      throw new Error("There is no such folder, so this plugin is not used.");
    const found = await reader.files.read(file, reader.maxBytes);
    const manifest = found && parseJson(file, found.text, "user", reader);
    const written = manifest?.strict(
      "name",
      text.regex(/^[^\s:/\\@]+$/, "expected one word, such as my-plugin"),
    );
    const name = written ?? listedAs ?? basename(root).replace(/[\s:@]+/g, "-");
    return { name, id: `${listedAs ?? name}@${marketplace}`, root, manifest };
  });
}

async function findAmongSkills(reader: ConfigReader): Promise<(Place | undefined)[]> {
  const { claudeHome, project } = reader.folders;
  const inSkills = async (claude: string): Promise<(Place | undefined)[]> => {
    const skills = join(claude, "skills");
    const places = ((await reader.attempt(skills, () => reader.files.entries(skills))) ?? []).map(
      async (root) => {
        if (!(await reader.files.isFolder(join(root, ".claude-plugin")))) return undefined;
        const source = reader.source(
          join(root, MANIFEST),
          claude === claudeHome ? "user" : "project",
          () => 1,
        );
        return source.admits(`the plugin in ${root}`, []) ? inFolder(root, "skills-dir", reader) : undefined;
      },
    );
    return Promise.all(places);
  };
  return (await Promise.all([...new Set([claudeHome, join(project, ".claude")])].map(inSkills))).flat();
}

/** Reads Claude Code's own records of what it has installed, and never writes to them. */
async function findInstalled(
  wanted: Switch[],
  reader: ConfigReader,
  env: Environment,
): Promise<(Place | undefined)[]> {
  if (wanted.length === 0) return [];
  const { claudeHome, project, above } = reader.folders;
  const home = reader.resolve(claudeHome, env.CLAUDE_CODE_PLUGIN_CACHE_DIR || "plugins");
  const readList = <T>(file: string, schema: z.ZodType<T>): Promise<T | undefined> =>
    reader.attempt(file, async () => {
      const found = await reader.files.read(file, LIST_BYTES);
      const parsed = found && schema.safeParse(JSON.parse(found.text));
      if (parsed?.error)
        throw new Error("It is not in a form that Skein knows, so its plugins are not used.");
      return parsed?.data;
    });
  const installedFile = join(home, "installed_plugins.json");
  const [installed, marketplaces = {}, ownFolders] = await Promise.all([
    readList(installedFile, installedList),
    readList(join(home, "known_marketplaces.json"), marketplaceList),
    Promise.all([...above, project].map(realPathOrSelf)),
  ]);
  const catalogues = new Map<string, Promise<z.infer<typeof catalogue> | undefined>>();

  async function find({ id, source, at }: Switch): Promise<Place | undefined> {
    const [name = id, marketplaceName = ""] = id.split("@");
    const all = installed?.plugins[id] ?? [];
    const projects = await Promise.all(
      all.map(async ({ projectPath }) => projectPath && realPathOrSelf(projectPath)),
    );
    // A copy that was installed for another project serves too, since the settings here enable the plugin.
    const copy =
      all.find((_, index) => ownFolders.includes(projects[index] ?? "")) ??
      all.find(({ projectPath }) => projectPath === undefined) ??
      all[0];

    const marketplace = marketplaces[marketplaceName];
    const listFile = marketplace && join(marketplace.installLocation, ".claude-plugin", "marketplace.json");
    if (listFile && !catalogues.has(listFile)) catalogues.set(listFile, readList(listFile, catalogue));
    const list = await catalogues.get(listFile ?? "");
    const listed = list?.plugins.find((plugin) => plugin.name === name);
    // A marketplace that is a folder of the user's own is read in place, so that edits show without an update.
    const inPlace =
      marketplace?.source.source === "directory" && typeof listed?.source === "string"
        ? resolve(
            marketplace.installLocation,
            listed.source.startsWith(".") ? "" : (list?.metadata?.pluginRoot ?? ""),
            listed.source,
          )
        : undefined;
    const root = inPlace ?? (copy && resolve(home, copy.installPath));
    if (root === undefined) {
      source.report(
        "warning",
        `The plugin ${id} is not installed. Install it with: claude plugin install ${id}`,
        at,
      );
      return undefined;
    }
    const place = await inFolder(root, marketplaceName, reader, name);
    const entry = listed ?? copy?.entryDeclarations;
    const entrySource = reader.source((listed && listFile) ?? installedFile, "user", () => undefined);
    return place && { ...place, entry: isRecord(entry) ? new Fields(entry, entrySource, [name]) : undefined };
  }
  return Promise.all(wanted.map(find));
}
