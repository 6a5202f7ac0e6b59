/** `skein init`, and the same in the editor: finds a project's check and set-up, tries them, and saves them. */
import { join } from "node:path";
import { shellEnvironment } from "../../kernel/setup/providers.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { ProjectOptions } from "../../kernel/setup/setup.js";
import { UsageError } from "../../platform/errors.js";
import { Git } from "../../platform/git/git.js";
import { findRepository } from "../../platform/git/repository.js";
import { addIncludes, foldersOf, projectSettingsFile, readSetup, saveSettings } from "../config/index.js";
import type { FoundCommands } from "./find-commands.js";
import { commandsOfProject } from "./read-project.js";
import { runTrial, type InitReport } from "./try-commands.js";
export { type InitReport } from "./try-commands.js";
export { checkFromScripts } from "./read-project.js";

const KEYS = ["checkCommand", "worktreeSetup"] as const;
type Chosen = Pick<Settings, (typeof KEYS)[number]>;

export interface ProjectTrial {
  /** What `run` will try. Nothing has run yet. */
  found: FoundCommands;
  /** Runs the project's own commands with the user's rights, outside the sandbox. */
  run(watch: { onStep: (text: string) => void; signal: AbortSignal }): Promise<InitReport>;
  /** What `save` would write, one line per change. Empty if everything is already saved. */
  changes(report: InitReport): string[];
  /** Returns the files that it changed. */
  save(report: InitReport): Promise<string[]>;
}

/** A command in `chosen`, or else in the settings, is tried in place of those that Skein would find. */
export async function prepareInit(project: ProjectOptions, chosen: Chosen = {}): Promise<ProjectTrial> {
  const { cwd, env = process.env } = project;
  const { settings, trusted, rules } = await readSetup(project);
  const { settings: ifTrusted } = await readSetup({ ...project, trust: true });
  const withheld = KEYS.find((key) => chosen[key] === undefined && settings[key] !== ifTrusted[key]);
  if (withheld) {
    throw new UsageError(
      `This folder is not trusted, and its settings have a ${withheld}: ${ifTrusted[withheld]}\nTo try it, run skein trust, or add --trust.`,
    );
  }
  const { top } = await findRepository(new Git(cwd, shellEnvironment(env, settings)));
  const [check, setup] = KEYS.map((key) => chosen[key] ?? settings[key]);
  const detected = await commandsOfProject(cwd, top);
  const found = check
    ? { ...detected, parts: [{ command: check, isEssential: true }], skipped: [] }
    : detected;
  const folders = foldersOf(cwd, env);
  const newSettings = (report: InitReport): [string, string][] =>
    KEYS.flatMap((key) => (report[key] && report[key] !== settings[key] ? [[key, report[key]]] : []));

  return {
    found,
    run: (watch) =>
      runTrial(project, { settings: { ...settings, worktreeSetup: setup }, rules }, found, watch),

    changes: (report) => [
      ...newSettings(report).map(([key, value]) => `${key}: ${value}`),
      ...report.include.map((path) => `.worktreeinclude: ${path}`),
    ],

    async save(report) {
      const [values, includeFile] = [newSettings(report), join(top, ".worktreeinclude")];
      if (values.length > 0) await saveSettings(folders, values, trusted);
      if (report.include.length > 0) await addIncludes(folders, includeFile, report.include, trusted);
      return [
        ...(values.length > 0 ? [projectSettingsFile(folders.project)] : []),
        ...(report.include.length > 0 ? [includeFile] : []),
      ];
    },
  };
}
