import { mkdir, readdir, rename, rmdir } from "node:fs/promises";
import { basename, dirname, join, relative, sep } from "node:path";
import type { Settings } from "../../core/setup/settings.js";
import { isInside } from "../../core/toolkit/place.js";
import { batched } from "../../core/worktrees/batched.js";
import { aheadRef, heldRef, slugIn } from "../../core/worktrees/names.js";
import { changesBetween } from "../git/changes.js";
import { findRepository, refuseIgnored, type Repository } from "../git/repository.js";
import { takeSnapshot, type CheckoutSnapshot } from "../git/snapshot.js";
import { unlessMissing } from "../missing.js";
import { untouchedOutput } from "./build-output.js";
import { makeFolder } from "./copy.js";
import { stampDependencies } from "./dependencies.js";
import { WorktreeEnvironments, type EnvironmentOptions, type Survey } from "./environment.js";
import { changedExtras, stampExtras } from "./extras.js";
import { providedIn, Records, type WorktreeRecord } from "./records.js";
import { baseRef, discardRef, exists, headRef, Registry, removeFolder } from "./registry.js";
import { submodulesOf } from "./submodules.js";

export interface WorkshopOptions extends EnvironmentOptions {
  repository: Repository;
  /** By its real path. */
  skeinHome: string;
  settings: () => Pick<Settings, "maxUntrackedBytes" | "sparseCheckout" | "worktreeSetup">;
}

/** What is in a worktree: a commit, and the paths that it does not hold. */
export interface Findings {
  tip: string;
  /** Ignored files that are new or changed. */
  ignored: string[];
  /** Work that git cannot take: large files, nested repositories and changed submodules. */
  uncommitted: string[];
}

/**
 * The steps of a worktree's life. Each writes the record before it acts, so that it can be run again after a
 * kill at any point. Callers hold the worktree's lock.
 */
export class Workshop {
  readonly records: Records;
  readonly registry: Registry;
  readonly environments: WorktreeEnvironments;
  private readonly survey: (from: string) => Promise<Survey>;

  constructor(readonly options: WorkshopOptions) {
    const { repository, root } = options;
    this.records = new Records(root);
    this.registry = new Registry(repository, root);
    this.environments = new WorktreeEnvironments(options);
    this.survey = batched(async (from) => {
      const isWorktree = dirname(from) === root && (await this.registry.isAttached(basename(from)));
      return this.environments.survey(isWorktree ? this.registry.checkout(basename(from)) : repository);
    });
  }

  /** Makes the folder anew, with the branch at `tip`. It is not ready until `finish`. */
  async make(
    draft: WorktreeRecord,
    tip: string,
    signal?: AbortSignal,
  ): Promise<{ record: WorktreeRecord; problems: string[]; survey: Survey }> {
    const { slug } = draft;
    const { sparseCheckout, maxUntrackedBytes, worktreeSetup } = this.options.settings();
    const record = await this.records.write({
      ...draft,
      ready: false,
      gone: undefined,
      privateFor: undefined,
      tip,
    });
    const source = this.survey(record.from);
    source.catch(() => undefined);
    await this.registry.clearLockFiles(slug);
    if (isScratch(record)) await this.registry.create(slug, [], signal, tip);
    else {
      await this.registry.setBranch(slug, record.base, tip);
      await this.registry.create(slug, sparseCheckout, signal);
    }
    const checkout = this.registry.checkout(slug);
    const survey = await source;
    const { problems, ...added } = await this.environments.populate(checkout, survey, {
      // A check and a set-up command run outside the sandbox, where nothing protects a shared file.
      share: !isScratch(record) && !worktreeSetup?.trim(),
      maxUntrackedBytes,
      signal,
    });
    return { record: { ...record, ...added }, problems, survey };
  }

  /** From here on, whatever changes in the folder is work. */
  async finish(record: WorktreeRecord): Promise<WorktreeRecord> {
    const checkout = this.registry.checkout(record.slug);
    const stamps = record.throwaway
      ? {}
      : await stampExtras(checkout, record, await submodulesOf(checkout.git));
    const dependencyStamp = record.throwaway ? undefined : await stampDependencies(record);
    const ready = await this.records.write({
      ...record,
      stamps,
      dependencyStamp,
      ready: true,
      tip: undefined,
    });
    await this.unshelve(ready);
    return ready;
  }

  async isThere(record: WorktreeRecord): Promise<boolean> {
    return record.ready && (await exists(record.path));
  }

  /** Its last commit, wherever that is held. Undefined if the user has deleted the branch. */
  async committedTip({ slug, tip }: WorktreeRecord): Promise<string | undefined> {
    const { git } = this.options.repository;
    return (await this.registry.tipOf(slug)) ?? (tip && git.resolve(tip));
  }

  async snapshot(record: WorktreeRecord, message?: string): Promise<CheckoutSnapshot> {
    await this.registry.sync(record.slug);
    const { maxUntrackedBytes } = this.options.settings();
    return takeSnapshot(this.registry.checkout(record.slug), {
      maxUntrackedBytes,
      exclude: [...providedIn(record), ...(await untouchedOutput(record.path, record.output))],
      message,
    });
  }

  /** Puts all that is in the folder on its branch, even if the agent has left that branch or a merge is open. */
  async commit(record: WorktreeRecord): Promise<Findings> {
    if (!(await this.isThere(record)))
      return { tip: (await this.committedTip(record)) ?? record.base, ignored: [], uncommitted: [] };
    const { slug } = record;
    const checkout = this.registry.checkout(slug);
    const { tip: before, on } = await this.registry.sync(slug);
    const [{ commit, leftOut }, { ignored, repositories }] = await Promise.all([
      this.snapshot(record, record.description),
      changedExtras(checkout, record),
    ]);
    const strayed = on !== headRef(slug);
    if (strayed || commit !== before) {
      const left =
        strayed && before && before !== record.base ? { [`refs/skein/left/${slug}/${before}`]: before } : {};
      await this.registry.setRefs(left);
      await this.registry.moveTo(slug, commit);
    }
    const uncommitted = [...leftOut.map(({ path }) => path.replace(/\/$/, "")), ...repositories];
    return { tip: commit, ignored, uncommitted };
  }

  /** Changes nothing. It rejects rather than guess. */
  async isProvenUnchanged(record: WorktreeRecord): Promise<boolean> {
    const branch = (await this.committedTip(record)) ?? record.base;
    if (branch !== record.base) return false;
    if (await exists(this.asideOf(record))) return false;
    if (!(await this.isThere(record))) return true;
    if (record.privateFor === "agent") return false;
    if (record.dependencyStamp && record.dependencyStamp !== (await stampDependencies(record))) return false;
    const [{ commit, leftOut }, { ignored, repositories }] = await Promise.all([
      this.snapshot(record),
      changedExtras(this.registry.checkout(record.slug), record),
    ]);
    return commit === record.base && leftOut.length + ignored.length + repositories.length === 0;
  }

  /** Moves the branch and its files on to a commit that was built on what they hold now. */
  async advance(record: WorktreeRecord, next: string): Promise<void> {
    const { git } = this.options.repository;
    const { tip } = await this.commit(record);
    // Trees are compared, since two snapshots of the same files are different commits.
    const [tree, builtOn] = await Promise.all([
      git.text(["rev-parse", `${tip}^{tree}`]),
      git.text(["rev-list", "--no-commit-header", "--format=%T", next, `^${tip}^@`]),
    ]);
    if (!builtOn.split("\n").includes(tree))
      throw new Error(`${record.branch} has changed in the meantime. Try again.`);
    if (await this.isThere(record)) await this.registry.moveTo(record.slug, next, { files: true });
    else await this.registry.setRefs({ [headRef(record.slug)]: next });
  }

  async hasWorkBeyondBase(record: WorktreeRecord, tip: string): Promise<boolean> {
    return (await changesBetween(this.options.repository.git, record.base, tip)).length > 0;
  }

  /** Removes the folder, the branch and the record. */
  async destroy(record: WorktreeRecord): Promise<void> {
    const { slug } = record;
    await this.records.write({ ...record, ready: false });
    await this.registry.clearLockFiles(slug);
    await this.registry.erase(slug);
    await removeFolder(this.asideOf(record));
    if (!isScratch(record))
      await this.dropBranch(slug, { [baseRef(slug)]: undefined, [discardRef(slug)]: undefined });
    await this.records.delete(slug);
  }

  /** Removes the folder and the branch, and keeps all that is needed to bring them back. */
  async shelve(
    record: WorktreeRecord,
    { tip, ignored, uncommitted }: Findings,
    gone: "landed" | "discarded",
  ): Promise<WorktreeRecord> {
    await this.registry.setRefs({ [discardRef(record.slug)]: tip });
    for (const path of [...ignored, ...uncommitted].sort()) {
      // A folder sorts before what it holds, which has then moved with it.
      if (!(await exists(join(record.path, path)))) continue;
      const aside = join(this.asideOf(record), encodeURIComponent(path).replaceAll("*", "%2A"));
      await removeFolder(aside);
      await mkdir(dirname(aside), { recursive: true, mode: 0o700 });
      await rename(join(record.path, path), aside);
    }
    const shelved = await this.records.write({ ...record, ready: false, owner: undefined, gone, tip });
    await this.registry.erase(record.slug);
    await this.dropBranch(record.slug, {});
    return shelved;
  }

  /** Whether a `shelve` may have been cut off after its record. The branch goes last, and is a loose ref. */
  async isHalfShelved({ slug, gone, path }: WorktreeRecord): Promise<boolean> {
    const branch = join(this.options.repository.commonDir, headRef(slug));
    return gone !== undefined && ((await exists(path)) || exists(branch));
  }

  async finishShelving(record: WorktreeRecord): Promise<void> {
    if (!(await this.isHalfShelved(record))) return;
    await this.registry.erase(record.slug);
    // The user may have had the branch checked out, and committed to it since.
    if ((await this.committedTip(record)) === record.tip) await this.dropBranch(record.slug, {});
  }

  /** Puts back what `shelve` set aside. */
  private async unshelve(record: WorktreeRecord): Promise<void> {
    for (const name of (await unlessMissing(readdir(this.asideOf(record)))) ?? []) {
      const path = decodeURIComponent(name);
      if (!(await makeFolder(record.path, dirname(path)))) continue;
      await removeFolder(join(record.path, path));
      await rename(join(this.asideOf(record), name), join(record.path, path));
    }
    await rmdir(this.asideOf(record)).catch(() => undefined);
  }

  /** A snapshot of whichever checkout of this repository holds a folder, given by its real path. */
  async snapshotAround(folder: string): Promise<CheckoutSnapshot & { top: string }> {
    const { root, repository, settings, skeinHome } = this.options;
    const slug = isInside(root, folder) && slugIn(relative(root, folder).split(sep)[0] ?? "");
    const record = slug && (await this.records.read(slug));
    if (record) return { ...(await this.snapshot(record)), top: record.path };
    const checkout = folder === repository.top ? repository : await findRepository(repository.git.at(folder));
    if (checkout.commonDir !== repository.commonDir)
      throw new Error(
        `${folder} is in another repository than ${repository.top}. Start a session there, or work without a worktree.`,
      );
    await refuseIgnored(checkout, folder);
    const { top } = checkout;
    // Skein's own files are no part of the project: restoring a checkpoint would wind back the journal.
    const exclude = isInside(top, skeinHome) ? [relative(top, skeinHome).replaceAll(sep, "/")] : [];
    return { ...(await takeSnapshot(checkout, { ...settings(), exclude })), top };
  }

  private async dropBranch(slug: string, refs: Record<string, undefined>): Promise<void> {
    const inUse = await this.registry.isCheckedOutElsewhere(slug);
    const own = inUse ? [] : [headRef(slug), aheadRef(slug)];
    await this.registry.setRefs({
      ...refs,
      ...Object.fromEntries([...own, heldRef(slug)].map((ref) => [ref, undefined])),
    });
  }

  private asideOf({ slug }: WorktreeRecord): string {
    return join(this.options.root, ".aside", slug);
  }
}

/** A scratch worktree is no agent's, and has no branch. */
export function isScratch({ agentId }: WorktreeRecord): boolean {
  return agentId === "";
}
