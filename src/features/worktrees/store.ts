import { randomBytes } from "node:crypto";
import { realpath } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import { defaultSettings } from "../../kernel/setup/settings.js";
import { messageOf, unlessMissing, UsageError } from "../../platform/errors.js";
import { changesBetween } from "../../platform/git/changes.js";
import { Git } from "../../platform/git/git.js";
import { findRepository, type Repository } from "../../platform/git/repository.js";
import { isAlive, thisProcess } from "../../platform/process/identity.js";
import { clearDeadIn } from "../../platform/storage/lock.js";
import { someOf, type FileChange, type LeftBehind } from "../../protocol/landing.js";
import { findRoot } from "./find-root.js";
import { ignoredAmong, isGenerated, isUnder, workUnder } from "./ignored-files.js";
import { slugIn } from "./names.js";
import type { WorktreeRecord } from "./records.js";
import { baseRef, discardRef } from "./registry.js";
import { Scratch } from "./scratch.js";
import { isScratch, Workshop, type Findings, type WorkshopOptions } from "./workshop.js";

export type { WorktreeRecord };

export interface WorktreeInfo extends WorktreeRecord {
  /** `orphaned`: its process died. `missing`: its folder has gone, and its branch holds its work. */
  state: "working" | "kept" | "orphaned" | "missing" | "discarded";
  changes: FileChange[];
  leftBehind: LeftBehind[];
  /** Why its changes could not be read. */
  problem?: string;
}

export interface DeletedFiles {
  branch: string;
  paths: string[];
}

export interface StoreOptions {
  cwd: string;
  skeinHome: string;
  env: Record<string, string | undefined>;
  settings?: WorkshopOptions["settings"];
  hiddenPaths?: WorkshopOptions["hiddenPaths"];
}

/** Rejects with `NoRepositoryError` where there is no repository, or no git. It writes only if the project has moved. */
export async function openWorktreeStore({
  cwd,
  skeinHome,
  env,
  settings,
  hiddenPaths,
}: StoreOptions): Promise<WorktreeStore> {
  const repository = await findRepository(new Git(cwd, env));
  const root = await resolveLinks(
    await findRoot(repository, await resolveLinks(resolve(skeinHome, "worktrees"))),
  );
  const project = relative(repository.top, await realpath(cwd));
  const home = { top: repository.top, project, activeVenv: env.VIRTUAL_ENV && resolve(env.VIRTUAL_ENV) };
  const workshop = new Workshop({
    repository,
    root,
    skeinHome: await resolveLinks(resolve(skeinHome)),
    home,
    env,
    hiddenPaths,
    settings: settings ?? (() => defaultSettings),
  });
  return new WorktreeStore(repository, root, workshop);
}

/** The real path of something that need not be there yet. */
export async function resolveLinks(path: string): Promise<string> {
  return (await unlessMissing(realpath(path))) ?? join(await resolveLinks(dirname(path)), basename(path));
}

export const snapshotRefs = (sessionId: string): string => `refs/skein/snapshots/${sessionId}/`;

/** A repository's worktrees, of every session. A branch may be named with or without `skein/`. */
export class WorktreeStore {
  private readonly listeners: ((record: WorktreeRecord) => void)[] = [];

  constructor(
    readonly repository: Repository,
    /** The folder that holds them. */
    readonly root: string,
    readonly workshop: Workshop,
  ) {}

  get records(): Workshop["records"] {
    return this.workshop.records;
  }
  readonly refs = { set: (refs: Record<string, string | undefined>) => this.workshop.registry.setRefs(refs) };
  readonly checkoutOf = (slug: string) => this.workshop.registry.checkout(slug);
  readonly sync = (slug: string) => this.workshop.registry.sync(slug);
  readonly hasFolder = (record: WorktreeRecord) => this.workshop.isThere(record);
  readonly hiddenIn = (other?: string) => this.workshop.hiddenIn(other);
  readonly snapshotAround = (folder: string, limitsTotal?: boolean) =>
    this.workshop.snapshotAround(folder, limitsTotal);

  /** Hears when this process moves a base, or removes or restores a worktree. */
  onChange(listener: (record: WorktreeRecord) => void): void {
    this.listeners.push(listener);
  }

  /** Oldest first. Landed worktrees are left out. */
  async list(): Promise<WorktreeInfo[]> {
    const listed: WorktreeInfo[] = [];
    for (const record of await this.workshop.records.all()) {
      if (isScratch(record) || record.gone === "landed") continue;
      const found = await this.review(record).catch((error: unknown) => ({
        changes: [],
        leftBehind: [],
        problem: messageOf(error),
      }));
      listed.push({ ...record, state: await this.stateOf(record), ...found });
    }
    return listed;
  }

  async find(branch: string): Promise<WorktreeRecord> {
    const slug = slugIn(branch);
    const record = slug && (await this.workshop.records.read(slug));
    if (record && !isScratch(record)) return record;
    const known = (await this.workshop.records.all()).filter(({ gone, throwaway }) => !gone && !throwaway);
    const others =
      known.length > 0
        ? `These are: ${known.map(({ branch }) => branch).join(", ")}.`
        : "This repository has none.";
    throw new UsageError(`${branch} is not the branch of an agent's worktree. ${others}`);
  }

  /** Whether an agent of a live process is working in it. */
  async isWorking(branch: string): Promise<boolean> {
    return this.isBusy(await this.find(branch));
  }

  /** Its work, uncommitted files too. It changes nothing, so the agent may be running. */
  async work(branch: string): Promise<Findings> {
    return this.workshop.inspect(await this.find(branch));
  }

  async tip(branch: string): Promise<string> {
    return (await this.work(branch)).tip;
  }

  async changes(branch: string): Promise<FileChange[]> {
    return (await this.review(await this.find(branch))).changes;
  }

  /** Notes that an agent wrote a file with a file tool. Returns whether git ignores it, the first time only. */
  async noteWritten({ slug, branch }: WorktreeRecord, path: string): Promise<boolean> {
    const isIgnored = (await ignoredAmong(this.workshop.registry.checkout(slug).git, [path])).length > 0;
    // The agent may add an ignore rule later, and the file would then pass for build output.
    if (!isIgnored && !isGenerated(path)) return false;
    return this.changing(branch, async (record) => {
      if (record.written.includes(path)) return false;
      await this.workshop.records.write({ ...record, written: [...record.written, path] });
      return isIgnored;
    });
  }

  /** Commits what is uncommitted, and returns the branch's head. */
  commit(branch: string): Promise<string> {
    return this.changing(branch, async (record) => {
      await this.takeOver(record);
      return (await this.workshop.commit(record)).tip;
    });
  }

  /** Keeps a file out of every landing, or lets it back in. Returns all that are left out. */
  leaveOut(branch: string, path: string, isLeftOut: boolean): Promise<string[]> {
    return this.changing(branch, async (record) => {
      const others = record.leftOut.filter((other) => other !== path);
      const leftOut = isLeftOut ? [...others, path] : others;
      await this.workshop.records.write({ ...record, leftOut });
      return leftOut;
    });
  }

  /** Tells the listeners how a worktree stands, for when another process may have changed it. */
  reread(branch: string): Promise<WorktreeRecord> {
    return this.changing(branch, (record) => Promise.resolve(this.announce(record)));
  }

  /** Checks out `tip`, which must have been built on all the work that is there now, and sets the base. */
  rebase(branch: string, { base, tip }: { base: string; tip: string }): Promise<WorktreeRecord> {
    return this.changing(branch, async (record) => {
      await this.takeOver(record);
      await this.workshop.advance(record, tip);
      return this.moveBase(record, base);
    });
  }

  /**
   * Moves its base to what was landed, and removes it unless its agent is at work or more work remains. `unlanded`
   * names what no landing takes. Build output counts as such only where it is all that the agent made.
   */
  landed(branch: string, base: string): Promise<{ removed: boolean; unlanded?: string[] }> {
    return this.changing(branch, async (before) => {
      const { workshop } = this;
      if (before.gone || (await this.isBusy(before))) {
        await this.moveBase(before, base);
        return { removed: before.gone !== undefined };
      }
      await this.takeOver(before);
      // The worktree is judged against its old base, as the landing judged it. The base moves even if that fails.
      const findings = await workshop.commit(before).finally(() => this.moveBase(before, base));
      const record = { ...before, base };
      const isSame = async (from: string, to: string): Promise<boolean> =>
        (await changesBetween(this.repository.git, from, to)).length === 0;
      if (!(await isSame(base, findings.tip))) return { removed: false };
      const unlanded = findings.leftBehind.map(({ name }) => name);
      if (unlanded.length === 0 && (await isSame(findings.base, base)))
        unlanded.push(...(await workshop.changedIgnored(record)));
      if (unlanded.length > 0) return { removed: false, unlanded };
      this.announce(await workshop.shelve(record, findings, "landed"));
      return { removed: true };
    });
  }

  /** Removes the folder and the branch. `restore` brings both back. Returns what went with them, beside the branch's work. */
  discard(branch: string): Promise<LeftBehind[]> {
    return this.changing(branch, async (record) => {
      if (record.gone) return [];
      await this.takeOver(record);
      const findings = await this.workshop.commit(record);
      this.announce(await this.workshop.shelve(record, findings, "discarded"));
      return findings.leftBehind;
    });
  }

  /** Brings back a worktree whose folder has gone. After a landing is undone, its base goes back too. */
  restore(branch: string, undone?: { base: string; tip: string }): Promise<WorktreeRecord> {
    return this.changing(branch, async (found) => {
      let record = undone ? await this.moveBase(found, undone.base) : found;
      if (await this.isBusy(record)) return record;
      if (await this.workshop.isThere(record)) await this.workshop.finishPuttingBack(record);
      else {
        const tip = (await this.workshop.committedTip(record)) ?? undone?.tip ?? record.base;
        record = await this.workshop.finish(
          (await this.workshop.make({ ...record, owner: undefined }, tip)).record,
        );
      }
      await this.workshop.registry.setRefs({ [discardRef(record.slug)]: undefined });
      return this.announce(record);
    });
  }

  async scratch(commit: string, signal?: AbortSignal): Promise<Scratch> {
    const { workshop } = this;
    const slug = `scratch-${randomBytes(6).toString("hex")}`;
    const facts = {
      slug,
      sessionId: "",
      agentId: "",
      description: "Scratch",
      from: this.repository.top,
      throwaway: true,
    };
    const draft = { ...workshop.records.draft({ ...facts, base: commit }), owner: await thisProcess() };
    const made = await workshop.make(draft, commit, signal).catch(async (error: unknown) => {
      await workshop.destroy(draft);
      throw error;
    });
    const record = await workshop.finish(made.record);
    return new Scratch({
      record,
      variables: workshop.environments.variablesOf(record),
      python: made.survey.python,
      project: workshop.options.home.project,
      setupCommand: workshop.options.settings().worktreeSetup,
      remove: () => workshop.destroy(record),
    });
  }

  /** After a crash: of the worktrees whose process is dead, removes those that are proven to hold no work. */
  async cleanUp(exceptSession?: string): Promise<{ removed: WorktreeRecord[]; kept: WorktreeRecord[] }> {
    const { workshop } = this;
    const result: { removed: WorktreeRecord[]; kept: WorktreeRecord[] } = { removed: [], kept: [] };
    for (const folder of [this.root, workshop.records.folder]) await clearDeadIn(folder, /\.lock$/);
    await workshop.environments.packages.prune();
    for (const found of await workshop.records.all()) {
      const { slug, owner, sessionId } = found;
      if (await workshop.isHalfShelved(found))
        await this.changing(found.branch, (record) => workshop.finishShelving(record));
      if (!owner || sessionId === exceptSession || (await isAlive(owner))) continue;
      await workshop.records.changing(slug, async () => {
        const record = await workshop.records.read(slug);
        if (!record || (await this.isBusy(record))) return;
        const removed = await this.removeIfUnchanged(record);
        if (!isScratch(record)) result[removed ? "removed" : "kept"].push(record);
      });
    }
    return result;
  }

  /**
   * Lets go of a session's snapshots, and of its landed and discarded worktrees. Kept worktrees stay. Returns the
   * files that this deletes. Rejects if a landed one holds ignored work: the user never chose to give that up.
   */
  async forgetSession(sessionId: string): Promise<DeletedFiles[]> {
    const records = (await this.workshop.records.all()).filter(
      (record) => record.sessionId === sessionId && sessionId !== "",
    );
    const deleted: DeletedFiles[] = [];
    for (const record of records.filter(({ gone }) => gone)) {
      const { branch, gone } = record;
      await this.workshop.setAsideLateFiles(record);
      const entries = await this.workshop.asideOf(record).entries();
      const found = entries.map(({ location, path }) => workUnder(record, path, location));
      const work = (await Promise.all(found)).flat();
      if (gone === "landed" && work.length > 0)
        throw new Error(
          `${branch} landed without ${someOf(work)}. To get it back: skein worktrees restore ${branch}`,
        );
      const others = entries
        .map(({ path }) => path)
        .filter((path) => !work.some((name) => isUnder(name, [path])));
      const paths = [...new Set([...(await this.unlandedFiles(record)), ...work, ...others])];
      if (paths.length > 0) deleted.push({ branch, paths });
    }
    for (const { slug } of records)
      await this.changing(slug, async (record) => record.gone && (await this.workshop.destroy(record)));
    await this.dropSnapshots(sessionId);
    return deleted;
  }

  dropSnapshots(sessionId: string): Promise<void> {
    return this.workshop.registry.deleteRefs(snapshotRefs(sessionId));
  }

  private async review(record: WorktreeRecord): Promise<Pick<WorktreeInfo, "changes" | "leftBehind">> {
    const { base, tip, leftBehind } = await this.workshop.inspect(record);
    return { changes: await changesBetween(this.repository.git, base, tip), leftBehind };
  }

  /** The committed changes of a removed worktree that never landed. A damaged branch must not stop a prune. */
  private async unlandedFiles(record: WorktreeRecord): Promise<string[]> {
    if (record.gone === "landed") return record.leftOut;
    const changes = await this.changes(record.branch).catch(() => []);
    return changes.map(({ path }) => path);
  }

  private async isBusy({ owner }: WorktreeRecord): Promise<boolean> {
    return owner !== undefined && isAlive(owner);
  }

  private async removeIfUnchanged(record: WorktreeRecord): Promise<boolean> {
    try {
      if (!record.throwaway && !(await this.workshop.isProvenUnchanged(record))) return false;
      await this.workshop.destroy(record);
      return true;
    } catch {
      return false;
    }
  }

  private async stateOf(record: WorktreeRecord): Promise<WorktreeInfo["state"]> {
    if (record.gone) return "discarded";
    if (await this.isBusy(record)) return "working";
    if (!(await this.workshop.isThere(record))) return "missing";
    return record.owner ? "orphaned" : "kept";
  }

  private async takeOver(record: WorktreeRecord): Promise<void> {
    if (await this.isBusy(record))
      throw new UsageError(`An agent is still working in ${record.branch}. Stop it, or wait for it to end.`);
    if (record.owner) await this.workshop.registry.clearLockFiles(record.slug);
  }

  private async moveBase(record: WorktreeRecord, base: string): Promise<WorktreeRecord> {
    await this.workshop.registry.setRefs({ [baseRef(record.slug)]: base });
    return this.announce(await this.workshop.records.write({ ...record, base }));
  }

  private async changing<T>(branch: string, work: (record: WorktreeRecord) => Promise<T>): Promise<T> {
    const { slug } = await this.find(branch);
    return this.workshop.records.changing(slug, async () => work(await this.find(branch)));
  }

  private announce(record: WorktreeRecord): WorktreeRecord {
    for (const listener of this.listeners) listener(record);
    return record;
  }
}
