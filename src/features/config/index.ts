import { access, mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { sessionRules } from "../../kernel/permissions/rules.js";
import { defaultSettings } from "../../kernel/setup/settings.js";
import type { ProjectOptions, RuleText, Setup, SetupSource } from "../../kernel/setup/setup.js";
import { Semaphore } from "../../platform/async.js";
import { codeOf, UsageError } from "../../platform/errors.js";
import { ConfigReader, DiskFiles, unreadable } from "./config-reader.js";
import { agentTemplate } from "./definition-file.js";
import { foldersOf } from "./folders.js";
import { SUBFOLDER_NAMES } from "./instructions.js";
import { loadSetup, type WithSubfolders } from "./load-setup.js";
import { revokeRule, saveRules } from "./save-settings.js";
import { changeTrust, readTrust } from "./trust-store.js";
import { ConfigWatcher } from "./watcher.js";

export { DiskFiles, UnreadableFile } from "./config-reader.js";
export { settingsJsonSchema } from "../../kernel/setup/settings.js";
export { knownAgentCommand } from "./external-agents.js";
export { foldersOf, homesOf } from "./folders.js";
export { isRecord, spelledLike } from "./field-schemas.js";
export { OLD_NAMES, apiName } from "./tool-list.js";
export { projectSettingsFile } from "./load-settings.js";

export { addIncludes, saveProvider, saveSettings } from "./save-settings.js";

export interface OpenSetup extends SetupSource {
  /** Removes one of `current.rules` from its settings file. */
  revokeRule(rule: RuleText): Promise<void>;
  /** Reads the files again now. */
  reload(): Promise<void>;
  /** Adds the instructions and skills of these subfolders of the project to `current`. */
  enter(subfolders: string[]): Promise<void>;
}

export interface SetupOptions {
  /** Reload when a file changes. */
  watch: boolean;
  /** Report an unreadable settings file as a problem instead of throwing. For display only, never for a run. */
  lenient?: boolean;
  /** Overrides the system's folder for managed settings. */
  managedFolder?: string;
}

/** Rejects with an `UnreadableFile` if a settings file cannot be read: to skip it would drop its deny rules. */
export async function openSetup(options: ProjectOptions, how: SetupOptions): Promise<OpenSetup> {
  const env = options.env ?? process.env;
  const folders = foldersOf(options.cwd, env, how.managedFolder);
  const { ask = [], deny = [] } = options;
  const restrictions = sessionRules({ cwd: folders.project, allow: [], ask, deny });
  const lastGood = new Map<string, string>();
  const listeners = new Set<() => void>();
  const turns = new Semaphore(1);
  const watcher = how.watch ? new ConfigWatcher(() => void reload()) : undefined;
  /** The subfolders that have been looked at, and those of them that hold instructions or skills. */
  const [visits, entered] = [new Map<string, Promise<void>>(), new Set<string>()];
  let withSubfolders: WithSubfolders;

  async function read(isReload: boolean): Promise<Setup> {
    const files = new DiskFiles();
    const { trusted, approved } = await readTrust(files, folders);
    const reader = new ConfigReader(files, folders, options.trust ?? trusted, defaultSettings.maxConfigBytes);
    const inputs = { flags: options.settings ?? {}, approved, restrictions, lastGood, isReload };
    const complete = await loadSetup(reader, inputs, env);
    withSubfolders = async (subfolders) => {
      const setup = await complete(subfolders);
      await watcher?.follow(files);
      return setup;
    };
    return withSubfolders([...entered]);
  }

  function publish(next: Setup): void {
    if (isDeepStrictEqual(next, current)) return;
    current = next;
    for (const listener of [...listeners]) listener();
  }

  async function visit(subfolder: string): Promise<void> {
    const found = await Promise.allSettled(SUBFOLDER_NAMES.map((name) => access(join(subfolder, name))));
    if (found.every(({ status }) => status === "rejected")) return;
    await turns.run(async () => publish(await withSubfolders([...entered.add(subfolder)])));
  }

  function reload(): Promise<void> {
    return turns.run(async () => {
      const next = await read(true).catch((error: unknown): Setup => {
        const { problem } = unreadable(folders.project, error);
        return {
          ...current,
          problems: [...current.problems.filter((old) => old.file !== problem.file), problem],
        };
      });
      publish(next);
    });
  }

  let current = await turns.run(() => read(how.lenient ?? false));
  return {
    get current() {
      return current;
    },
    onChange(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    async saveRules(rules) {
      if (current.managedRulesOnly) throw new UsageError("Your administrator allows no rules but their own.");
      await saveRules(folders, rules, current.trusted);
      await reload();
    },
    async revokeRule(rule) {
      if (!current.rules.some((held) => isDeepStrictEqual(held, rule))) {
        throw new UsageError(`No settings file has the ${rule.effect} rule ${rule.text}.`);
      }
      await revokeRule(folders, rule);
      await reload();
    },
    reload,
    async enter(subfolders) {
      // One after another, so that a folder's instructions come before those of the folders in it.
      for (const subfolder of subfolders) {
        if (!visits.has(subfolder)) visits.set(subfolder, visit(subfolder));
        await visits.get(subfolder);
      }
    },
    async close() {
      watcher?.close();
      listeners.clear();
      await turns.run(() => Promise.resolve());
    },
  };
}

/** Remembers the user's answer for this folder and those below it. */
export function trustFolder({ cwd, env = process.env }: ProjectOptions, trusted = true): Promise<void> {
  return changeTrust(foldersOf(cwd, env), (old) => ({ ...old, trusted }));
}

/** Creates an agent definition from the template and returns its path. Rejects if the file exists. */
export async function createAgentFile(
  { cwd, env = process.env }: ProjectOptions,
  name: string,
  scope: "project" | "user" = "project",
): Promise<string> {
  if (!/^[a-z0-9][\w-]{0,63}$/i.test(name)) {
    throw new UsageError("Name the agent with letters, digits and hyphens, such as code-reviewer.");
  }
  const { project, claudeHome } = foldersOf(cwd, env);
  const file = join(scope === "user" ? claudeHome : join(project, ".claude"), "agents", `${name}.md`);
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, agentTemplate(name), { flag: "wx" }).catch((error: unknown) => {
    throw codeOf(error) === "EEXIST"
      ? new UsageError(`${file} is already there. Choose another name.`)
      : error;
  });
  return file;
}

/** Reads the configuration once. If `lenient`, a broken file is listed as a problem instead of throwing. */
export async function readSetup(options: ProjectOptions, lenient = false): Promise<Setup> {
  const setup = await openSetup(options, { watch: false, lenient });
  await setup.close();
  return setup.current;
}
