import { basename, join } from "node:path";
import { compileRules, governs, nameOf } from "../../kernel/permissions/rules.js";
import type { McpServer, RuleText, Setup } from "../../kernel/setup/setup.js";
import { gateDisk } from "../permissions/index.js";
import type { ConfigReader } from "./config-reader.js";
import { loadDefinitions } from "./definition-file.js";
import { withExternalAgents } from "./external-agents.js";
import { loadInstructions } from "./instructions.js";
import { loadSettings, type SettingsInputs } from "./load-settings.js";
import { loadServers, whyBlocked } from "./mcp-servers.js";
import { loadSkills } from "./skill-file.js";
import { listWorkflowFiles } from "./workflow-files.js";

export async function loadSetup(
  reader: ConfigReader,
  inputs: SettingsInputs,
  processEnv: Record<string, string | undefined>,
): Promise<Setup> {
  const { settings, layers } = await loadSettings(reader, inputs, processEnv);
  const env = Object.fromEntries(layers.flatMap((layer) => Object.entries(layer.env)));
  reader.ruleHiding = await hidingRules(
    [...inputs.restrictions, ...layers.flatMap(({ rules }) => rules)],
    reader,
  );
  const [definitions, instructions, skills, workflowFiles, servers] = await Promise.all([
    loadDefinitions(reader, { ...processEnv, ...env }).then((own) =>
      withExternalAgents(own, settings, { ...processEnv, ...env }, reader),
    ),
    loadInstructions(reader),
    loadSkills(reader),
    listWorkflowFiles(reader),
    loadServers(reader, { ...processEnv, ...env }),
  ]);

  const managedRulesOnly = layers.some((layer) => layer.managedRulesOnly);
  const hookSwitch = layers.findLast(({ hooksOff }) => hooksOff !== undefined);
  // Only an administrator turns off an administrator's hooks.
  const managedHooksOff = hookSwitch?.hooksOff === true && hookSwitch.source.scope === "managed";
  const otherHooksOff = hookSwitch?.hooksOff === true || layers.some((layer) => layer.managedHooksOnly);
  const disabled = layers.flatMap((layer) => layer.disabledServers);
  const lists = layers.map(({ serverLists }) => serverLists);
  const outside = layers.filter(({ source }) => source.scope !== "project");
  const listEnv = {
    ...Object.fromEntries(outside.flatMap((layer) => Object.entries(layer.env))),
    ...processEnv,
  };
  const mayRun = (server: McpServer): boolean => {
    const why = whyBlocked(server, lists, listEnv);
    if (why !== undefined)
      reader.warn(server.file, undefined, `The MCP server ${server.name} is not used: ${why}.`);
    return why === undefined;
  };

  return {
    settings,
    definitions: definitions.map((definition) => ({
      ...definition,
      hooks: otherHooksOff ? [] : definition.hooks,
      privateServers: definition.privateServers?.filter(mayRun),
    })),
    servers: servers
      .filter(({ name, file }) => !(disabled.includes(name) && basename(file) === ".mcp.json"))
      .filter(mayRun),
    rules: layers.flatMap(({ rules, source }) =>
      rules.filter(({ effect }) => effect !== "allow" || !managedRulesOnly || source.scope === "managed"),
    ),
    additionalDirectories: [...new Set(layers.flatMap((layer) => layer.additionalDirectories))],
    instructions,
    trusted: reader.trusted,
    withheld: inFileOrder(reader.withheld),
    env,
    bypassForbidden: layers.some((layer) => layer.bypassForbidden),
    managedRulesOnly,
    skills,
    plugins: [],
    workflowFiles,
    hooks: layers.flatMap(({ hooks, source }) =>
      (source.scope === "managed" ? managedHooksOff : otherHooksOff) ? [] : hooks,
    ),
    configPaths: [...configPathsOf(reader), ...definitions.flatMap(({ file }) => file ?? [])],
    problems: inFileOrder(reader.problems),
  };
}

function configPathsOf(reader: ConfigReader): string[] {
  const { project, above, userHome, skeinHome } = reader.folders;
  const inClaudeFolder = ["settings.json", "settings.local.json", ".claude.json", "agents"];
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
