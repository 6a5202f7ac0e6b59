import { realpath } from "node:fs/promises";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { defaultSettings, type Settings } from "../../kernel/setup/settings.js";
import { batched } from "../../platform/batched.js";
import { messageOf, unlessMissing, UsageError } from "../../platform/errors.js";
import { changesBetween } from "../../platform/git/changes.js";
import { Git } from "../../platform/git/git.js";
import {
  findRepository,
  refuseIgnored,
  type Checkout,
  type Repository,
} from "../../platform/git/repository.js";
import { takeSnapshot, type CheckoutSnapshot } from "../../platform/git/snapshot.js";
import { isInside } from "../../platform/paths.js";
import type { FileChange, LeftBehind } from "../../protocol/landing.js";
import { borrowConfig } from "./git-config.js";
import { createWorktree, markReady, scanCheckout } from "./create.js";
import { exists } from "./file-operations.js";
import { findRoot } from "./find-root.js";
import { GitDirectories } from "./git-directories.js";
import {
  advanceBranch,
  changedIgnored,
  committedTip,
  commitWork,
  inspect,
  snapshotWorktree,
  type Findings,
} from "./inspect.js";
import { baseRef, discardRef, slugIn, snapshotRefs } from "./names.js";
import { PackageStore } from "./package-store.js";
import { isBusy, isScratch, Records, type WorktreeRecord } from "./records.js";
import { RepositoryRefs } from "./refs.js";
import { archiveWorktree, cleanUpAfterCrash, deleteSessionLeftovers, type DeletedFiles } from "./remove.js";
import { createScratch, Scratch } from "./scratch.js";
import { finishPuttingBack } from "./removed-worktree-files.js";
import { WorktreeGit } from "./worktree-git.js";

export interface WorktreeInfo extends WorktreeRecord {
  /** `orphaned`: its process died. `missing`: its folder has gone, and its branch holds its work. */
  state: "working" | "kept" | "orphaned" | "missing" | "discarded";
  changes: FileChange[];
  leftBehind: LeftBehind[];
  /** Why its changes could not be read. */
  problem?: string;
}

export interface StoreOptions {
  cwd: string;
  skeinHome: string;
  env: Record<string, string | undefined>;
  settings?: () => Pick<Settings, "maxUntrackedBytes" | "sparseCheckout" | "worktreeSetup">;
  /** Gives a test of whether a Read rule hides an absolute path. */
  hiddenPaths?: () => Promise<(path: string) => boolean>;
}

/** Rejects with `NoRepositoryError` if there is no repository or no git. Writes to disk only if the project moved. */
export async function openWorktreeStore(options: StoreOptions): Promise<WorktreeStore> {
  const repository = await findRepository(new Git(options.cwd, options.env));
  const skeinHome = await resolveLinks(resolve(options.skeinHome));
  const root = await resolveLinks(
    await findRoot(repository, await resolveLinks(join(skeinHome, "worktrees"))),
  );
  const project = relative(repository.top, await realpath(options.cwd));
  return new WorktreeStore(repository, root, project, { ...options, skeinHome });
}

/** Like `realpath`, for a path that may not exist yet. */
export async function resolveLinks(path: string): Promise<string> {
  return (await unlessMissing(realpath(path))) ?? join(await resolveLinks(dirname(path)), basename(path));
}

/** A repository's worktrees, of every session. A branch may be named with or without `skein/`. */
export class WorktreeStore {
  readonly records: Records;
  readonly refs: RepositoryRefs;
  readonly packages: PackageStore;
  readonly settings: NonNullable<StoreOptions["settings"]>;
  /** For each of the next three functions, concurrent calls share a single run. */
  readonly sync = batched((slug) => this.gitOf(slug).sync());
  readonly scan = batched((from) => scanCheckout(this, from));
  private readonly config = batched(() => borrowConfig(this.repository));
  private readonly listeners: ((record: WorktreeRecord) => void)[] = [];

  constructor(
    readonly repository: Repository,
    /** The folder that holds the worktrees. */
    readonly root: string,
    /** The project's folder, from the top of the repository. */
    readonly project: string,
    readonly options: StoreOptions,
  ) {
    this.records = new Records(root);
    this.refs = new RepositoryRefs(repository, root);
    this.packages = new PackageStore(join(root, ".packages"));
    this.settings = options.settings ?? (() => defaultSettings);
  }

  gitOf(slug: string): WorktreeGit {
    return new WorktreeGit(this.repository, this.refs, () => this.config(""), join(this.root, slug));
  }

  /** How the host runs git on a worktree's files, with the HEAD and index that they had at the last `sync`. */
  checkoutOf(slug: string): Checkout {
    return new GitDirectories(join(this.root, slug)).checkout(this.repository.git);
  }

  async hasFolder(record: WorktreeRecord): Promise<boolean> {
    return record.ready && (await exists(record.path));
  }

  /** A snapshot of whichever checkout of this repository holds a folder, given by its real path. */
  async snapshotAround(folder: string, limitsTotal = false): Promise<CheckoutSnapshot & { top: string }> {
    const { root, repository, settings } = this;
    const { skeinHome } = this.options;
    const slug = isInside(root, folder) && slugIn(relative(root, folder).split(sep)[0] ?? "");
    const record = slug && (await this.records.read(slug));
    if (record) return { ...(await snapshotWorktree(this, record)), top: record.path };
    const checkout = folder === repository.top ? repository : await findRepository(repository.git.at(folder));
    if (checkout.commonDir !== repository.commonDir)
      throw new Error(
        `${folder} is in another repository than ${repository.top}. Start a session there, or work without a worktree.`,
      );
    await refuseIgnored(checkout, folder);
    const { top } = checkout;
    // Exclude Skein's own files, or restoring a checkpoint would roll back the journal too.
    const exclude = isInside(top, skeinHome) ? [relative(top, skeinHome).replaceAll(sep, "/")] : [];
    const isHidden = await this.hiddenIn(top);
    return { ...(await takeSnapshot(checkout, { ...settings(), exclude, isHidden, limitsTotal })), top };
  }

  /** Tests a path from the top against the Read rules, both in the user's checkout and in `other`. */
  async hiddenIn(other?: string): Promise<(path: string) => boolean> {
    const isHidden = await this.options.hiddenPaths?.();
    const tops = [...new Set([this.repository.top, other ?? []].flat())];
    return (path) => isHidden !== undefined && tops.some((top) => isHidden(join(top, path)));
  }

  /** The listener is called when this process moves a base, or removes or restores a worktree. */
  onChange(listener: (record: WorktreeRecord) => void): void {
    this.listeners.push(listener);
  }

  /** Oldest first. Landed worktrees are left out. */
  async list(): Promise<WorktreeInfo[]> {
    const listed: WorktreeInfo[] = [];
    for (const record of await this.records.all()) {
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

  /** The branches whose work can still land, oldest first. */
  async unlanded(): Promise<string[]> {
    const records = await this.records.all();
    return records
      .filter((one) => !one.gone && !one.throwaway && !isScratch(one))
      .map(({ branch }) => branch);
  }

  async find(branch: string): Promise<WorktreeRecord> {
    const slug = slugIn(branch);
    const record = slug && (await this.records.read(slug));
    if (record && !isScratch(record)) return record;
    const known = (await this.records.all()).filter(({ gone, throwaway }) => !gone && !throwaway);
    const others =
      known.length > 0
        ? `These are: ${known.map(({ branch }) => branch).join(", ")}.`
        : "This repository has none.";
    throw new UsageError(`${branch} is not the branch of an agent's worktree. ${others}`);
  }

  /** Runs `work` on a worktree's record, under its lock. */
  async changing<T>(branch: string, work: (record: WorktreeRecord) => Promise<T>): Promise<T> {
    const { slug } = await this.find(branch);
    return this.records.changing(slug, async (record) => work(record ?? (await this.find(branch))));
  }

  /** Whether an agent of a live process is working in the branch's worktree. */
  async isWorking(branch: string): Promise<boolean> {
    return isBusy(await this.find(branch));
  }

  /** The work in a worktree, uncommitted files included. This changes nothing, so the agent may be running. */
  async work(branch: string): Promise<Findings> {
    return inspect(this, await this.find(branch));
  }

  async tip(branch: string): Promise<string> {
    return (await this.work(branch)).tip;
  }

  async changes(branch: string): Promise<FileChange[]> {
    return (await this.review(await this.find(branch))).changes;
  }

  /** Commits what is uncommitted, and returns the branch's head. */
  commit(branch: string): Promise<string> {
    return this.changing(branch, async (record) => {
      await this.ensureIdle(record);
      return (await commitWork(this, record)).tip;
    });
  }

  /** Keeps a file out of every landing, or lets it back in. Returns all that are left out. */
  leaveOut(branch: string, path: string, isLeftOut: boolean): Promise<string[]> {
    return this.changing(branch, async (record) => {
      const others = record.leftOut.filter((other) => other !== path);
      const leftOut = isLeftOut ? [...others, path] : others;
      await this.records.write({ ...record, leftOut });
      return leftOut;
    });
  }

  /** Passes a worktree's record to the listeners again, since another process may have changed it. */
  reread(branch: string): Promise<WorktreeRecord> {
    return this.changing(branch, (record) => Promise.resolve(this.notifyListeners(record)));
  }

  /** Checks out `tip`, which must have been built on all the work that is there now, and sets the base. */
  rebase(branch: string, { base, tip }: { base: string; tip: string }): Promise<WorktreeRecord> {
    return this.changing(branch, async (record) => {
      await this.ensureIdle(record);
      await advanceBranch(this, record, tip);
      return this.moveBase(record, base);
    });
  }

  /**
   * Moves a worktree's base to the landed commit, and removes the worktree unless its agent is running or more work
   * remains. `unlanded` lists what a landing cannot include. Build output is listed only if the agent made nothing
   * else.
   */
  landed(branch: string, base: string): Promise<{ removed: boolean; unlanded?: string[] }> {
    return this.changing(branch, async (before) => {
      if (before.gone || (await isBusy(before))) {
        await this.moveBase(before, base);
        return { removed: before.gone !== undefined };
      }
      await this.ensureIdle(before);
      // The worktree is judged against its old base, as the landing judged it. The base moves even if that fails.
      const findings = await commitWork(this, before).finally(() => this.moveBase(before, base));
      const record = { ...before, base };
      const isSame = async (from: string, to: string): Promise<boolean> =>
        (await changesBetween(this.repository.git, from, to)).length === 0;
      if (!(await isSame(base, findings.tip))) return { removed: false };
      const unlanded = findings.leftBehind.map(({ name }) => name);
      if (unlanded.length === 0 && (await isSame(findings.base, base)))
        unlanded.push(...(await changedIgnored(this, record)));
      if (unlanded.length > 0) return { removed: false, unlanded };
      this.notifyListeners(await archiveWorktree(this, record, findings, "landed"));
      return { removed: true };
    });
  }

  /** Removes the folder and the branch. `restore` brings both back. Returns the work that was not on the branch. */
  discard(branch: string): Promise<LeftBehind[]> {
    return this.changing(branch, async (record) => {
      if (record.gone) return [];
      await this.ensureIdle(record);
      const findings = await commitWork(this, record);
      this.notifyListeners(await archiveWorktree(this, record, findings, "discarded"));
      return findings.leftBehind;
    });
  }

  /** Brings back a worktree whose folder has gone. After a landing is undone, its base goes back too. */
  restore(branch: string, undone?: { base: string; tip: string }): Promise<WorktreeRecord> {
    return this.changing(branch, async (found) => {
      let record = undone ? await this.moveBase(found, undone.base) : found;
      if (await isBusy(record)) return record;
      if (await this.hasFolder(record)) await finishPuttingBack(this, record);
      else {
        const tip = (await committedTip(this, record)) ?? undone?.tip ?? record.base;
        const made = await createWorktree(this, { ...record, owner: undefined }, tip);
        record = await markReady(this, made.record);
      }
      await this.refs.set({ [discardRef(record.slug)]: undefined });
      return this.notifyListeners(record);
    });
  }

  scratch(commit: string, signal?: AbortSignal): Promise<Scratch> {
    return createScratch(this, commit, signal);
  }

  cleanUp(exceptSession?: string): Promise<{ removed: WorktreeRecord[]; kept: WorktreeRecord[] }> {
    return cleanUpAfterCrash(this, exceptSession);
  }

  forgetSession(sessionId: string): Promise<DeletedFiles[]> {
    return deleteSessionLeftovers(this, sessionId);
  }

  dropSnapshots(sessionId: string): Promise<void> {
    return this.refs.deleteUnder(snapshotRefs(sessionId));
  }

  private async review(record: WorktreeRecord): Promise<Pick<WorktreeInfo, "changes" | "leftBehind">> {
    const { base, tip, leftBehind } = await inspect(this, record);
    return { changes: await changesBetween(this.repository.git, base, tip), leftBehind };
  }

  private async stateOf(record: WorktreeRecord): Promise<WorktreeInfo["state"]> {
    if (record.gone) return "discarded";
    if (await isBusy(record)) return "working";
    if (!(await this.hasFolder(record))) return "missing";
    return record.owner ? "orphaned" : "kept";
  }

  /** Rejects while an agent works in the worktree. After a crash, it removes the lock files that git left. */
  private async ensureIdle(record: WorktreeRecord): Promise<void> {
    if (await isBusy(record))
      throw new UsageError(`An agent is still working in ${record.branch}. Stop it, or wait for it to end.`);
    if (record.owner) await this.gitOf(record.slug).clearLockFiles();
  }

  private async moveBase(record: WorktreeRecord, base: string): Promise<WorktreeRecord> {
    await this.refs.set({ [baseRef(record.slug)]: base });
    return this.notifyListeners(await this.records.write({ ...record, base }));
  }

  private notifyListeners(record: WorktreeRecord): WorktreeRecord {
    for (const listener of this.listeners) listener(record);
    return record;
  }
}
