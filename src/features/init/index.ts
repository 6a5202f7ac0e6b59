/** `skein init`, and the same in the editor: finds a project's check and set-up, tries them, and saves them. */
import { existsSync } from "node:fs";
import { cp, realpath } from "node:fs/promises";
import { join, relative } from "node:path";
import type { Settings } from "../../kernel/setup/settings.js";
import type { ProjectOptions, Setup } from "../../kernel/setup/setup.js";
import { UsageError } from "../../platform/errors.js";
import { changesBetween } from "../../platform/git/changes.js";
import { Git } from "../../platform/git/git.js";
import { findRepository } from "../../platform/git/repository.js";
import { someOf, type FileChange } from "../../protocol/landing.js";
import {
  addIncludes,
  foldersOf,
  homesOf,
  openSetup,
  projectSettingsFile,
  saveSettings,
} from "../config/index.js";
import { checkRunner, type Failure } from "../landing/index.js";
import { hiddenBy, ignoredIn, openWorktreeStore, type WorktreeStore } from "../worktrees/index.js";
import type { FoundCommands } from "./find-commands.js";
import { commandsOfProject } from "./read-project.js";
import { tryCommands, type InitReport, type Places } from "./try-commands.js";
export { type InitReport } from "./try-commands.js";
export { checkFromScripts } from "./read-project.js";

const KEYS = ["checkCommand", "worktreeSetup"] as const;
type Chosen = Pick<Settings, (typeof KEYS)[number]>;

export interface ProjectTrial {
  /** What `run` will try. Nothing has run yet. */
  found: FoundCommands;
  /** Runs the project's own commands with the user's rights, outside the sandbox. */
  run(watch: { onStep: (text: string) => void; signal: AbortSignal }): Promise<InitReport>;
  /** What `save` would write, a line for each. Empty if the project has it all. */
  changes(report: InitReport): string[];
  /** Returns the files that it changed. */
  save(report: InitReport): Promise<string[]>;
}

async function readSettings(project: ProjectOptions): Promise<Setup> {
  const setup = await openSetup(project, { watch: false });
  await setup.close();
  return setup.current;
}

/** A command in `chosen`, or else in the settings, is tried in place of those that Skein would find. */
export async function prepareInit(project: ProjectOptions, chosen: Chosen = {}): Promise<ProjectTrial> {
  const { cwd, env = process.env } = project;
  const { settings, trusted, rules } = await readSettings(project);
  const { settings: ifTrusted } = await readSettings({ ...project, trust: true });
  const withheld = KEYS.find((key) => chosen[key] === undefined && settings[key] !== ifTrusted[key]);
  if (withheld) {
    throw new UsageError(
      `This folder is not trusted, and its settings have a ${withheld}: ${ifTrusted[withheld]}\nTo try it, run skein trust, or add --trust.`,
    );
  }
  const { top } = await findRepository(new Git(cwd, env));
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
    async run({ onStep, signal }) {
      const isHidden = await hiddenBy(rules, cwd, env);
      const open = (worktreeSetup?: string): Promise<WorktreeStore> =>
        openWorktreeStore({
          cwd,
          env,
          skeinHome: homesOf(env).skeinHome,
          settings: () => ({ ...settings, worktreeSetup }),
          hiddenPaths: () => Promise.resolve(isHidden),
        });
      const store = await open();
      const { repository } = store;
      const snapshot = async (): Promise<string> => (await store.snapshotAround(top)).commit;
      const [before, subfolder] = [await snapshot(), relative(top, await realpath(cwd))];
      const runCheck = checkRunner(env, () => settings);
      const runIn = async (
        root: string,
        command: string,
        folder: string,
        added = {},
      ): Promise<Failure | undefined> => {
        const { exitCode, output } = await runCheck(command, join(root, folder), signal, added);
        signal.throwIfAborted();
        const local = output.replaceAll(join(root, "/"), "").trim();
        return exitCode === 0 ? undefined : { command, output: local || `Exit code ${exitCode}` };
      };

      // If a change to any Python file could go untested, the user should hear of it now, not at a landing.
      const pythonFiles = (await repository.git.fields(["ls-files", "-z", "--", "*.py"])).map(
        (path): FileChange => ({ path, status: "modified" }),
      );
      let doubt: string | undefined;
      const places: Places = {
        inCheckout(command) {
          onStep(`Running ${command} in your checkout`);
          return runIn(top, command, subfolder);
        },
        async inWorktree(command, { setup, include }) {
          const extras = [include.length > 0 && `, with ${someOf(include)}`, setup && `, after ${setup}`];
          onStep(`Running the check in a scratch worktree${extras.filter(Boolean).join("")}`);
          const scratch = await (await open(setup)).scratch(before, signal);
          const run = (one: string, folder: string): Promise<Failure | undefined> =>
            runIn(scratch.path, one, folder, scratch.environment());
          try {
            // No worktree gets a file that a rule hides, so the trial must not pass because of one.
            const filter = (path: string): boolean => !isHidden(path);
            for (const path of include)
              await cp(join(top, path), join(scratch.path, path), { recursive: true, filter });
            const failure = (await scratch.setUp(run)) ?? (await run(command, subfolder));
            doubt = await scratch.doubt(pythonFiles, command);
            const ignored = await ignoredIn(repository.git);
            return { failure, missing: ignored.filter((path) => !existsSync(join(scratch.path, path))) };
          } finally {
            await scratch.remove();
          }
        },
      };
      const report = await tryCommands(found, setup, places);
      if (doubt) report.notes.push(doubt);
      const changed = (await changesBetween(repository.git, before, await snapshot())).map(
        ({ path }) => path,
      );
      if (changed.length > 0)
        report.notes.push(
          `${someOf(changed)} changed in your checkout while the check ran. Have git ignore what the check writes, or it lands as agents' work.`,
        );
      return report;
    },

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
