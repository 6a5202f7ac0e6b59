/** A plugin that is in use. Its agents, skills, hooks, servers and workflows are in the `Setup` with all the others. */
export interface Plugin {
  /** The prefix of its parts' names, as in `NAME:reviewer`. */
  name: string;
  /** Its key in `enabledPlugins`: `NAME@MARKETPLACE`. */
  id: string;
  version?: string;
  root: string;
  /** Where it may keep files from one version to the next. */
  dataDir: string;
  /** The values of its `userConfig`. */
  options: Record<string, string>;
  /** The options that must not reach a prompt. */
  sensitive: string[];
  /** The folder of programs that it adds to the PATH of agents' commands. */
  bin?: string;
}

/** The environment variables that a plugin's hooks and servers get. */
export function pluginEnvironment({ root, dataDir, options }: Plugin): Record<string, string> {
  const own = Object.entries(options).map(([key, value]) => [optionVariable(key), value] as const);
  return { CLAUDE_PLUGIN_ROOT: root, CLAUDE_PLUGIN_DATA: dataDir, ...Object.fromEntries(own) };
}

export function optionVariable(key: string): string {
  return `CLAUDE_PLUGIN_OPTION_${key.replace(/\W/g, "_").toUpperCase()}`;
}

/** What each `${NAME}` stands for in a plugin's files. Text for a model gets no sensitive option. */
export function pluginPlaceholders(
  plugin: Plugin | undefined,
  use: "prompt" | "program",
): Record<string, string> {
  if (!plugin) return {};
  const options = Object.entries(plugin.options)
    .filter(([key]) => use === "program" || !plugin.sensitive.includes(key))
    .map(([key, value]) => [`user_config.${key}`, value] as const);
  return {
    CLAUDE_PLUGIN_ROOT: plugin.root,
    CLAUDE_PLUGIN_DATA: plugin.dataDir,
    ...Object.fromEntries(options),
  };
}

/** Replaces each `${NAME}` that has a value, in one pass. Others stay as they are written. */
export function fillPlaceholders(text: string, values: Record<string, string>): string {
  return text.replace(/\$\{([\w.]+)\}/g, (whole, name: string) =>
    Object.hasOwn(values, name) ? (values[name] ?? whole) : whole,
  );
}
