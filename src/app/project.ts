import { realpath, stat } from "node:fs/promises";
import { homesOf, openSetup, readSetup, type OpenSetup } from "../features/config/index.js";
import { shellEnvironment } from "../kernel/setup/providers.js";
import type { ProjectOptions, Setup } from "../kernel/setup/setup.js";
import { withoutKeys, type Environment } from "../platform/environment.js";
import { UsageError } from "../platform/errors.js";
import { Git } from "../platform/git/git.js";
import type { SessionOptions } from "./options.js";

/** A folder with its configuration. If it was opened with `watch`, its `setup` must be closed. */
export interface Project {
  cwd: string;
  /** For child processes. It holds no provider's key, and loses any that the settings name later. */
  env: Environment;
  userHome: string;
  skeinHome: string;
  setup: OpenSetup;
  /** Removes a cloud's general credentials from `env`, because it now serves a model. */
  withholdCredentials(provider: string): void;
}

export async function isFolder(path: string): Promise<boolean> {
  return stat(path).then(
    (stats) => stats.isDirectory(),
    () => false,
  );
}

/** Git outside a session. Only the settings say which variables hold the keys of the user's own providers. */
export async function openGit(options: ProjectOptions, setup?: Setup): Promise<Git> {
  const { settings } = setup ?? (await readSetup(options, true));
  return new Git(options.cwd, shellEnvironment(options.env ?? process.env, settings));
}

export async function openProject(options: SessionOptions, watch = false): Promise<Project> {
  if (!(await isFolder(options.cwd)))
    throw new UsageError(`There is no folder ${options.cwd}. Choose one that exists.`);
  const cwd = await realpath(options.cwd);
  const own = options.env ?? process.env;
  const setup = await openSetup({ ...options, cwd }, { watch });
  const env = shellEnvironment({ ...own, ...setup.current.env }, setup.current.settings);
  const keepOnly = (kept: Environment): void => {
    for (const name of Object.keys(env)) if (!(name in kept)) delete env[name];
  };
  setup.onChange(() => keepOnly(shellEnvironment(env, setup.current.settings)));
  const withholdCredentials = (provider: string): void => keepOnly(withoutKeys(env, provider));
  return { cwd, env, ...homesOf(own), setup, withholdCredentials };
}
