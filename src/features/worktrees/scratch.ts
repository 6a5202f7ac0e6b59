import { randomBytes } from "node:crypto";
import { join, posix, sep } from "node:path";
import { thisProcess } from "../../platform/process/identity.js";
import { pathsOf, type FileChange } from "../../protocol/landing.js";
import { builtPackages, outdatedFile, outdatedPackages, untouchedOutput } from "./build-output.js";
import { createWorktree, markReady, variablesOf } from "./create.js";
import { exists, isUnder, removeFolder } from "./file-operations.js";
import type { PythonInstalls } from "./python.js";
import type { WorktreeRecord } from "./records.js";
import { deleteWorktree } from "./remove.js";
import { WorktreeStore } from "./store.js";

/** Runs a command in a folder relative to the top of the worktree. Resolves to undefined if the command passes. */
export type RunStep<Failure> = (command: string, folder: string) => Promise<Failure | undefined>;

const RUNNERS = { "pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun" };
const DROPS_PYTHONPATH = /\bPYTHONPATH=(?!\S*\$\{?PYTHONPATH)|\bpython[\d.]* -[a-zA-Z]*[IE]\b/;

export async function createScratch(
  store: WorktreeStore,
  base: string,
  signal?: AbortSignal,
): Promise<Scratch> {
  const slug = `scratch-${randomBytes(6).toString("hex")}`;
  const nobodys = { sessionId: "", agentId: "", description: "Scratch", throwaway: true };
  const draft = store.records.draft({ ...nobodys, slug, base, from: store.repository.top });
  draft.owner = await thisProcess();
  const { record, scan } = await createWorktree(store, draft, base, signal).catch(async (error: unknown) => {
    await deleteWorktree(store, draft);
    throw error;
  });
  return new Scratch(store, await markReady(store, record), scan.python);
}

/** A checkout of one commit, in an agent's environment but with private dependencies, for running a check. */
export class Scratch {
  readonly path: string;

  constructor(
    private readonly store: WorktreeStore,
    private readonly record: WorktreeRecord,
    private readonly python: PythonInstalls,
  ) {
    this.path = record.path;
  }

  /** @deprecated Does nothing, since a worktree's packages are its own from the start. It stays for callers of the API. */
  async beforeInstall(): Promise<void> {}

  /** The variables to add to the environment of a command that runs in it. */
  environment(): Record<string, string> {
    return variablesOf(this.store, this.record);
  }

  /** Runs the `worktreeSetup` setting, if there is one. */
  async setUp<Failure>(run: RunStep<Failure>): Promise<Failure | undefined> {
    const command = this.store.settings().worktreeSetup;
    return command?.trim() ? run(command, this.store.project.replaceAll(sep, "/") || ".") : undefined;
  }

  /**
   * Rebuilds each package whose copied output is stale after `changes`, so that the check does not test the checkout's
   * code. A package is skipped if `mayRun` refuses its command.
   */
  async rebuild<Failure>(
    changes: readonly FileChange[],
    run: RunStep<Failure>,
    mayRun: (command: string, folder: string) => Promise<boolean>,
  ): Promise<Failure | undefined> {
    const packages = await builtPackages(this.path, this.record.output);
    for (const { folder, outputs, canBuild } of outdatedPackages(packages, changes.flatMap(pathsOf))) {
      const command = `${await this.runnerOf(folder)} run build`;
      if (!canBuild || !(await mayRun(command, folder))) continue;
      // Most compilers leave the output of a deleted source file in place.
      for (const file of await untouchedOutput(this.path, outputs)) await removeFolder(join(this.path, file));
      const failure = await run(command, folder);
      if (failure) return failure;
    }
    return undefined;
  }

  /** Gives a reason if a check that passed may have tested the checkout's code in place of `changes`. */
  async doubt(changes: readonly FileChange[], command: string): Promise<string | undefined> {
    const { record, python } = this;
    const changed = changes.flatMap(pathsOf);
    const untouched = await untouchedOutput(this.path, record.output);
    const packages = outdatedPackages(await builtPackages(this.path, record.output), changed);
    const old =
      packages.flatMap(({ outputs }) => outputs)[0] ??
      changed.flatMap((path) => outdatedFile(untouched, path) ?? [])[0];
    if (old)
      return `${old} was built from the checkout's code, and nothing built it again. Build it in worktreeSetup or in the check.`;

    const touches = (folder: string): boolean =>
      changed.some((path) => isUnder(path, [folder]) && /\.pyi?$/.test(path));
    const hooked = python.hooked.find(touches);
    if (hooked)
      return `Python imports ${hooked} from the checkout, through an editable install that Skein cannot redirect. Use a virtual environment in the project.`;
    if (DROPS_PYTHONPATH.test(command) && python.alsoInCheckout.some(touches))
      return "The check replaces or ignores PYTHONPATH, so Python may import the checkout's code through an editable install.";
    for (const root of python.alsoInCheckout)
      for (const path of changed.filter((path) => /^\w+(\/__init__)?\.py$/.test(posix.relative(root, path))))
        if (!(await exists(join(this.path, path))))
          return `${path} was removed, but Python still finds the checkout's copy through an editable install.`;
    return undefined;
  }

  remove(): Promise<void> {
    return deleteWorktree(this.store, this.record);
  }

  private async runnerOf(folder: string): Promise<string> {
    for (const [lockfile, runner] of Object.entries(RUNNERS))
      if (await exists(join(this.path, folder, lockfile))) return runner;
    return folder === "." ? "npm" : this.runnerOf(posix.dirname(folder));
  }
}
