import { mkdirSync } from "node:fs";
import { delimiter } from "node:path";
import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import type { Environment } from "../../platform/environment.js";
import { messageOf } from "../../platform/errors.js";

/** Makes each plugin's data folder, before any of its hooks or servers can start. `features/config` reads plugins. */
export function pluginsFeature({ journal, setup }: Pick<SessionContext, "journal" | "setup">): Feature {
  const made = new Set<string>();
  const makeFolders = (): void => {
    for (const { name, dataDir } of setup.current.plugins.filter((plugin) => !made.has(plugin.dataDir))) {
      try {
        mkdirSync(dataDir, { recursive: true, mode: 0o700 });
        made.add(dataDir);
      } catch (error) {
        journal.notice("warning", `The plugin ${name} has no data folder: ${messageOf(error)}`);
      }
    }
  };
  makeFolders();
  const unsubscribe = setup.onChange(makeFolders);
  return { close: () => Promise.resolve(unsubscribe()) };
}

/** Adds plugins' programs to the end of an agent's PATH, where they cannot replace a command that a rule allows. */
export function withPluginPrograms(
  own: Environment,
  { setup, env }: Pick<SessionContext, "setup" | "env">,
): Environment {
  const folders = setup.current.plugins.flatMap(({ bin }) => bin ?? []);
  if (folders.length === 0) return own;
  const all = { ...env, ...own };
  const name = Object.keys(all).findLast((key) => key.toUpperCase() === "PATH") ?? "PATH";
  return { ...own, [name]: [all[name], ...folders].filter(Boolean).join(delimiter) };
}
