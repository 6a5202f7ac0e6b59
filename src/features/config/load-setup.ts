import { basename, join, relative, sep } from "node:path";
import { compileRules, governs, nameOf } from "../../kernel/permissions/rules.js";
import type { Hook } from "../../kernel/setup/hooks.js";
import type { InstructionFile, McpServer, RuleText, Setup } from "../../kernel/setup/setup.js";
import type { Skill } from "../../kernel/setup/skill.js";
import type { Environment } from "../../platform/environment.js";
import { isInside } from "../../platform/paths.js";
import { gateDisk } from "../permissions/index.js";
import { ConfigReader } from "./config-reader.js";
import { loadDefinitions } from "./definition-file.js";
import { withExternalAgents } from "./external-agents.js";
import { flag } from "./field-schemas.js";
import { findPlugins } from "./find-plugins.js";
import { foldersFromTop } from "./folders.js";
import { loadInstructions, loadSubfolderInstructions } from "./instructions.js";
import { loadSettings, type SettingsInputs } from "./load-settings.js";
import { overriding } from "./markdown-file.js";
import { loadServers, matchesUrl, whyBlocked } from "./mcp-servers.js";
import { loadPlugins, usualConfigPaths } from "./plugin-parts.js";
import { checkReferences } from "./references.js";
import type { SettingsLayer } from "./settings-layer.js";
import { loadSkillFolder, loadSkills, underPolicies } from "./skill-file.js";
import { readTrust } from "./trust-store.js";
import { listWorkflowFiles, noWorkflows } from "./workflow-files.js";

/** Completes a set-up with the instructions and skills of some of the project's subfolders. Each is read once. */
export type WithSubfolders = (folders: string[]) => Promise<Setup>;

export async function loadSetup(
  reader: ConfigReader,
  inputs: SettingsInputs,
  processEnv: Environment,
): Promise<WithSubfolders> {
  const { settings, layers } = await loadSettings(reader, inputs, processEnv);
  const env = Object.fromEntries(layers.flatMap((layer) => Object.entries(layer.env)));
  const wholeEnv = { ...processEnv, ...env };
  reader.ruleHiding = await hidingRules(
    [...inputs.restrictions, ...layers.flatMap(({ rules }) => rules)],
    reader,
  );
  const excludes = layers.flatMap(({ instructionExcludes }) => instructionExcludes);
  const choices = layers.map(({ pluginChoices }) => pluginChoices);
  const loadingPlugins = findPlugins(reader, choices, settings.pluginDirs, wholeEnv).then((found) =>
    loadPlugins(found, reader, wholeEnv),
  );
  const [ownDefinitions, ownInstructions, ownSkills, ownWorkflows, plugins, servers] = await Promise.all([
    loadDefinitions(reader, wholeEnv).then((own) => withExternalAgents(own, settings, wholeEnv, reader)),
    loadInstructions(reader, excludes),
    loadSkills(reader),
    listWorkflowFiles(reader),
    loadingPlugins,
    loadServers(
      reader,
      wholeEnv,
      loadingPlugins.then((all) => all.flatMap((parts) => parts.servers)),
    ),
  ]);

  const managedRulesOnly = layers.some((layer) => layer.managedRulesOnly);
  const disabled = layers.flatMap((layer) => layer.disabledServers);
  const mayRun = serverFilter(layers, processEnv, reader);
  const permitted = hookFilter(layers, reader);
  const skillPolicies = layers.map(({ skillPolicy }) => skillPolicy);
  const managedPlugins = plugins.filter(({ isManaged }) => isManaged).map(({ plugin }) => plugin);
  const admitSkill = (skill: Skill): Skill => {
    const isManaged = skill.source === "managed" || managedPlugins.some((plugin) => plugin === skill.plugin);
    return { ...underPolicies(skill, skillPolicies), hooks: permitted(skill.hooks, isManaged) };
  };
  const definitions = overriding([...plugins.flatMap((parts) => parts.definitions), ...ownDefinitions]);
  const instructionFiles = [...layers.flatMap(({ instructions }) => instructions ?? []), ...ownInstructions];
  // The plugins that Claude Code has installed are protected as a whole.
  const pluginPaths = [
    ...plugins.flatMap(({ configPaths }) => configPaths),
    // A plugin that is missing or broken now is loaded as soon as its files are there.
    ...settings.pluginDirs.flatMap(usualConfigPaths),
  ];
  const installed = join(reader.folders.claudeHome, "plugins");

  const setup: Omit<Setup, "problems" | "withheld"> = {
    settings,
    definitions: definitions.map((definition) => ({
      ...definition,
      hooks: permitted(definition.hooks ?? [], false),
      privateServers: definition.privateServers?.filter(mayRun),
    })),
    servers: servers
      .filter(({ name, file }) => !(disabled.includes(name) && basename(file) === ".mcp.json"))
      .filter(mayRun),
    rules: [
      ...layers.flatMap(({ rules, source }) =>
        rules.filter(({ effect }) => effect !== "allow" || !managedRulesOnly || source.scope === "managed"),
      ),
      ...(flag.safeParse(wholeEnv.CLAUDE_CODE_DISABLE_WORKFLOWS).data
        ? [noWorkflows("CLAUDE_CODE_DISABLE_WORKFLOWS")]
        : []),
    ],
    additionalDirectories: [...new Set(layers.flatMap((layer) => layer.additionalDirectories))],
    instructions: instructionFiles.flatMap(({ text, scope }) => (scope ? [] : text)).join("\n\n"),
    instructionFiles,
    trusted: reader.trusted,
    env,
    bypassForbidden: layers.some((layer) => layer.bypassForbidden),
    managedRulesOnly,
    skills: overriding([...plugins.flatMap(({ skills }) => skills), ...ownSkills]).map(admitSkill),
    plugins: plugins.map(({ plugin }) => plugin),
    workflowFiles: [...plugins.flatMap(({ workflowFiles }) => workflowFiles), ...ownWorkflows],
    hooks: [
      ...layers.flatMap(({ hooks, source }) => permitted(hooks, source.scope === "managed")),
      ...plugins.flatMap(({ hooks, isManaged }) => permitted(hooks, isManaged)),
    ],
    configPaths: [
      ...configPathsOf(reader),
      ...[...definitions.flatMap(({ file }) => file ?? []), ...pluginPaths].filter(
        (path) => !isInside(installed, path),
      ),
    ],
  };

  checkReferences(reader.references, setup);

  const subfolders = new Map<string, Promise<[InstructionFile[], Skill[]]>>();
  const loadSubfolder = (subfolder: string): Promise<[InstructionFile[], Skill[]]> => {
    const origin = { kind: "skill", scope: "project", subfolder } as const;
    const loading =
      subfolders.get(subfolder) ??
      underOwnTrust(subfolder, reader, (own) =>
        Promise.all([
          loadSubfolderInstructions(subfolder, instructionFiles, excludes, own),
          loadSkillFolder(join(subfolder, ".claude", "skills"), origin, own),
        ]),
      );
    subfolders.set(subfolder, loading);
    return loading;
  };
  return async (folders) => {
    const added = await Promise.all(folders.map(loadSubfolder));
    const skills = [...setup.skills];
    for (const skill of added.flatMap(([, own]) => own))
      skills.push(admitSkill(qualified(skill, skills, reader.folders.project)));
    return {
      ...setup,
      skills,
      instructionFiles: [...instructionFiles, ...added.flatMap(([files]) => files)],
      withheld: inFileOrder(reader.withheld),
      problems: inFileOrder(reader.problems),
    };
  };
}

/** Trust in the project does not cover a repository inside it, which an agent may just have cloned. */
async function underOwnTrust<T>(
  subfolder: string,
  reader: ConfigReader,
  load: (reader: ConfigReader) => Promise<T>,
): Promise<T> {
  const { files, folders, maxBytes } = reader;
  const [top] = foldersFromTop(subfolder, folders.userHome) ?? [];
  if (!reader.trusted || top === undefined || isInside(top, folders.project)) return load(reader);
  const { trusted } = await readTrust(files, { ...folders, project: subfolder, above: [] });
  const own = new ConfigReader(files, folders, trusted, maxBytes);
  own.ruleHiding = reader.ruleHiding;
  const loaded = await load(own);
  reader.problems.push(...own.problems);
  for (const { file, line, what } of own.withheld)
    reader.warn(
      file,
      line,
      `Withheld until you run "skein trust" in ${top}, a repository of its own: ${what}`,
    );
  return loaded;
}

/** A subfolder's skill whose name is taken gets the folder's path before it, as in `apps/web:deploy`. */
function qualified(skill: Skill, others: Skill[], project: string): Skill {
  if (!others.some(({ name }) => name === skill.name)) return skill;
  const folder = relative(project, skill.scope?.folder ?? project).replaceAll(sep, "/");
  return { ...skill, name: `${folder}:${skill.name}`, description: `For ${folder}: ${skill.description}` };
}

function serverFilter(
  layers: SettingsLayer[],
  processEnv: Environment,
  reader: ConfigReader,
): (server: McpServer) => boolean {
  const lists = layers.map(({ serverLists }) => serverLists);
  const outside = layers.filter(({ source }) => source.scope !== "project");
  const listEnv = {
    ...Object.fromEntries(outside.flatMap((layer) => Object.entries(layer.env))),
    ...processEnv,
  };
  return (server) => {
    const why = whyBlocked(server, lists, listEnv);
    if (why === undefined) return true;
    const message = `The MCP server ${server.name} is not used: ${why}.`;
    reader.problems.push({ file: server.file, severity: "warning", message, server: server.name });
    return false;
  };
}

/** Applies the settings that turn hooks off, or limit where HTTP hooks post and what they send. */
function hookFilter(
  layers: SettingsLayer[],
  reader: ConfigReader,
): (hooks: Hook[], isManaged: boolean) => Hook[] {
  const policies = layers.map(({ hookPolicy }) => hookPolicy);
  const deciding = layers.findLast(({ hookPolicy }) => hookPolicy.off !== undefined);
  // Only an administrator turns off an administrator's hooks.
  const managedOff = deciding?.hookPolicy.off === true && deciding.source.scope === "managed";
  const othersOff = deciding?.hookPolicy.off === true || policies.some(({ managedOnly }) => managedOnly);
  const merged = (key: "urls" | "variables"): string[] | undefined =>
    policies.some((policy) => policy[key]) ? policies.flatMap((policy) => policy[key] ?? []) : undefined;
  const [urls, variables] = [merged("urls"), merged("variables")];

  const limited = (hook: Hook): Hook[] => {
    const { action } = hook;
    if (action.type !== "http") return [hook];
    if (urls && !urls.some((pattern) => matchesUrl(pattern, action.url))) {
      reader.warn(
        hook.file,
        undefined,
        `A ${hook.event} hook never runs: allowedHttpHookUrls leaves out its url.`,
      );
      return [];
    }
    const allowedEnvVars = action.allowedEnvVars.filter((name) => variables?.includes(name) ?? true);
    return [{ ...hook, action: { ...action, allowedEnvVars } }];
  };
  return (hooks, isManaged) => ((isManaged ? managedOff : othersOff) ? [] : hooks.flatMap(limited));
}

function configPathsOf(reader: ConfigReader): string[] {
  const { project, above, userHome, skeinHome } = reader.folders;
  const inClaudeFolder = [
    "settings.json",
    "settings.local.json",
    ".claude.json",
    "agents",
    "skills",
    "commands",
    "plugins",
  ];
  return [
    ...reader.claudeFolders().flatMap(({ folder }) => inClaudeFolder.map((name) => join(folder, name))),
    ...[...above, project].map((folder) => join(folder, ".mcp.json")),
    ...[".skein/settings.json", ".vscode/mcp.json", ".vscode/settings.json"].map((name) =>
      join(project, name),
    ),
    join(skeinHome, "settings.json"),
    join(userHome, ".claude.json"),
  ];
}

async function hidingRules(
  texts: RuleText[],
  { folders }: ConfigReader,
): Promise<ConfigReader["ruleHiding"]> {
  const restrictions = texts.filter(({ effect }) => effect !== "allow");
  const anchors = { cwd: folders.project, home: folders.userHome };
  const rules = await compileRules(restrictions, anchors, gateDisk);
  return (path) => rules.filter((rule) => governs(rule, "read") && rule.path?.matches(path)).map(nameOf)[0];
}

/** Sorts and deduplicates findings, which arrive in any order because files are read in parallel. */
function inFileOrder<Finding extends { file: string; line?: number }>(findings: Finding[]): Finding[] {
  const distinct = new Map(findings.map((finding) => [JSON.stringify(finding), finding]));
  return [...distinct.values()].sort((a, b) =>
    a.file === b.file ? (a.line ?? 0) - (b.line ?? 0) : a.file < b.file ? -1 : 1,
  );
}
