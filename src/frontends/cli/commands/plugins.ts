import { readSetup } from "../../../features/config/index.js";
import { projectOptions, type CommandContext } from "../common/flags.js";
import { printTable } from "../screen/layout.js";
import { printProblems } from "./agents.js";

const PARTS = ["agents", "commands", "skills", "hooks", "workflows", "servers"] as const;

export async function plugins({ flags, out }: CommandContext): Promise<void> {
  const setup = await readSetup(projectOptions(flags), true);
  const plugins = setup.plugins.map(({ name, id, version, root }) => {
    const named = (parts: { name: string }[], prefix = `${name}:`): string[] =>
      parts.flatMap((part) => (part.name.startsWith(prefix) ? part.name : []));
    const skills = setup.skills.filter(({ plugin }) => plugin?.id === id);
    return {
      ...{ name, id, version: version ?? null, root },
      agents: named(setup.definitions.filter(({ source }) => source === "plugin")),
      commands: named(skills.filter(({ kind }) => kind === "command")),
      skills: named(skills.filter(({ kind }) => kind === "skill")),
      hooks: setup.hooks.flatMap(({ plugin, event }) => (plugin?.id === id ? event : [])),
      workflows: setup.workflowFiles.flatMap(({ plugin, file }) => (plugin === name ? file : [])),
      servers: named(setup.servers, `plugin:${name}:`),
    };
  });
  const withheld = setup.withheld.filter(({ what }) => / plugin|pluginDirs/.test(what));
  if (flags.json) return out.json({ plugins, withheld, problems: setup.problems });
  if (plugins.length === 0)
    out.say("No plugin is in use. Install one with Claude Code, or give --plugin-dir.");
  else {
    const rows = plugins.map((one) => [
      one.id,
      one.version ?? "",
      ...PARTS.map((part) => String(one[part].length || "-")),
    ]);
    printTable(out, ["PLUGIN", "VERSION", ...PARTS.map((part) => part.toUpperCase())], rows);
  }
  if (withheld.length > 0) out.say('\nWaiting for "skein trust"', "bold");
  for (const { file, what } of withheld) out.say(`${file}: ${what}`);
  printProblems(out, setup.problems);
}
