import { basename, dirname, join, relative, sep } from "node:path";
import type { Settings } from "../../kernel/setup/settings.js";
import { batched } from "../../platform/batched.js";
import { findRepository, refuseIgnored, type Repository } from "../../platform/git/repository.js";
import { takeSnapshot, type CheckoutSnapshot } from "../../platform/git/snapshot.js";
import { isInside } from "../../platform/paths.js";
import type { LeftBehind } from "../../protocol/landing.js";
import { findWork, leftRefs, type AgentWork } from "./agent-work.js";
import { untouchedOutput } from "./build-output.js";
import { stampDependencies } from "./dependencies.js";
import { copyHookTools } from "./hook-tools.js";
import { changedExtras, ignoredWork, isGenerated, stampExtras } from "./ignored-files.js";
import { aheadRef, heldRef, slugIn } from "./names.js";
import { WorktreeEnvironments, type EnvironmentOptions, type Survey } from "./populate.js";
import { providedIn, Records, type WorktreeRecord } from "./records.js";
import { baseRef, discardRef, exists, headRef, Registry, removeFolder } from "./registry.js";
import { filesSince, SetAside } from "./set-aside.js";
import { submodulesOf } from "./submodules.js";
import type { WorktreeRefs } from "./worktree-git.js";

export interface WorkshopOptions extends EnvironmentOptions {
  repository: Repository;
  /** By its real path. */
  skeinHome: string;
  settings: () => Pick<Settings, "maxUntrackedBytes" | "sparseCheckout" | "worktreeSetup">;
}

/** What is in a worktree: the agent's work, and what it made that no landing takes. */
export interface Findings extends AgentWork {
  leftBehind: LeftBehind[];
  /** Whether the branch must move, or HEAD return to it, for the branch to hold `tip`. */
  needsCommit: boolean;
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
    // The git directory of a folder that the user deleted is about to be replaced, with its stash and branches.
    if (draft.ready && (await this.registry.isAttached(slug)))
      await this.holdStrays(draft, await this.inspect(draft));
    await this.setAsideLateFiles(draft);
    const record = await this.records.write({
      ...draft,
      ready: false,
      gone: undefined,
      goneAt: undefined,
      privateFor: undefined,
      tip,
    });
    const source = this.survey(record.from);
    source.catch(() => undefined);
    await this.registry.clearLockFiles(slug);
    if (!isScratch(record)) await this.registry.setBranch(slug, record.base, tip);
    const { hooksPath } = await (isScratch(record)
      ? this.registry.create(slug, [], signal, tip)
      : this.registry.create(slug, sparseCheckout, signal));
    const isHidden = await this.hiddenIn();
    const checkout = this.registry.checkout(slug);
    const survey = await source;
    const { problems, ...added } = await this.environments.populate(checkout, survey, {
      // A check and a set-up command run outside the sandbox, where nothing protects a shared file.
      share: !isScratch(record) && !worktreeSetup?.trim(),
      maxUntrackedBytes,
      isHidden,
      signal,
    });
    await copyHookTools(this.options.repository, hooksPath, checkout.top, isHidden);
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
      readyAt: record.readyAt ?? Date.now(),
      tip: undefined,
    });
    await this.asideOf(ready).putBack(ready.path);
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

  async snapshot(
    record: WorktreeRecord,
    message?: string,
  ): Promise<CheckoutSnapshot & { refs: WorktreeRefs }> {
    const refs = await this.registry.sync(record.slug);
    const { maxUntrackedBytes } = this.options.settings();
    const snapshot = await takeSnapshot(this.registry.checkout(record.slug), {
      maxUntrackedBytes,
      isHidden: await this.hiddenIn(record.path),
      exclude: [...providedIn(record), ...(await untouchedOutput(record.path, record.output))],
      message,
    });
    return { ...snapshot, refs };
  }

  /** Changes nothing, so the agent may be running. */
  async inspect(record: WorktreeRecord): Promise<Findings> {
    const { slug, base } = record;
    const { git } = this.options.repository;
    const checkout = this.registry.checkout(slug);
    const items = (kind: LeftBehind["kind"], names: string[]): LeftBehind[] =>
      names.map((name) => ({ kind, name }));
    const elsewhere = ({ strays }: AgentWork): LeftBehind[] =>
      items(
        "elsewhere",
        strays.map(({ name }) => name),
      );
    if (!(await this.isThere(record))) {
      const refs = (await this.registry.isAttached(slug))
        ? await this.registry.sync(slug)
        : { tip: await this.committedTip(record), others: {}, stashes: [], reflog: [] };
      const work = await findWork(git, { ...refs, slug, base, unmerged: [] });
      return { ...work, needsCommit: false, leftBehind: elsewhere(work) };
    }

    const { commit: snapshot, leftOut, unmerged, refs } = await this.snapshot(record, record.description);
    const [work, { ignored, repositories }] = await Promise.all([
      findWork(git, { ...refs, slug, base, snapshot, unmerged }),
      changedExtras(checkout, record, (path) => !isGenerated(path)),
    ]);
    return {
      ...work,
      needsCommit: work.isCurrent && (refs.on !== headRef(slug) || refs.tip !== work.tip),
      leftBehind: [
        ...items("ignored", await ignoredWork(checkout, record, ignored)),
        ...items("uncommitted", [...leftOut.map(({ path }) => path.replace(/\/$/, "")), ...repositories]),
        ...elsewhere(work),
      ],
    };
  }

  /** Puts the agent's work on its branch. Anything else, such as an unfinished rebase, stays as it is. */
  async commit(record: WorktreeRecord): Promise<Findings> {
    await this.finishPuttingBack(record);
    const findings = await this.inspect(record);
    if (findings.needsCommit) await this.registry.moveTo(record.slug, findings.tip);
    return findings;
  }

  /** The ignored paths that are new or changed, build output and caches included. */
  async changedIgnored(record: WorktreeRecord): Promise<string[]> {
    if (!(await this.isThere(record))) return [];
    return (await changedExtras(this.registry.checkout(record.slug), record)).ignored;
  }

  /** Changes nothing. It rejects rather than guess. */
  async isProvenUnchanged(record: WorktreeRecord, findings?: Findings): Promise<boolean> {
    if (await exists(this.asideOf(record).folder)) return false;
    const { tip, leftBehind } = findings ?? (await this.inspect(record));
    if (tip !== record.base || leftBehind.length > 0) return false;
    if (!(await this.isThere(record))) return true;
    if (record.privateFor === "agent") return false;
    if (record.dependencyStamp && record.dependencyStamp !== (await stampDependencies(record))) return false;
    return (await this.changedIgnored(record)).length === 0;
  }

  /** Moves the branch and its files on to a commit that was built on what they hold now. */
  async advance(record: WorktreeRecord, next: string): Promise<void> {
    const { git } = this.options.repository;
    const findings = await this.commit(record);
    const { tip } = findings;
    // Trees are compared, since two snapshots of the same files are different commits.
    const [tree, builtOn] = await Promise.all([
      git.text(["rev-parse", `${tip}^{tree}`]),
      git.text(["rev-list", "--no-commit-header", "--format=%T", next, `^${tip}^@`]),
    ]);
    if (!builtOn.split("\n").includes(tree))
      throw new Error(`${record.branch} has changed in the meantime. Try again.`);
    await this.holdStrays(record, findings);
    if (await this.isThere(record)) await this.registry.moveTo(record.slug, next, { files: true });
    else await this.registry.setRefs({ [headRef(record.slug)]: next });
  }

  /** Removes the folder, the branch and the record. */
  async destroy(record: WorktreeRecord): Promise<void> {
    const { slug } = record;
    await this.records.write({ ...record, ready: false });
    await this.registry.clearLockFiles(slug);
    await this.registry.erase(slug);
    await removeFolder(this.asideOf(record).folder);
    if (!isScratch(record))
      await this.dropBranch(slug, { [baseRef(slug)]: undefined, [discardRef(slug)]: undefined });
    await this.records.delete(slug);
  }

  /** Removes the folder and the branch, and keeps all that is needed to bring them back. */
  async shelve(
    record: WorktreeRecord,
    findings: Findings,
    gone: "landed" | "discarded",
  ): Promise<WorktreeRecord> {
    const { tip, leftBehind } = findings;
    await this.registry.setRefs({ [discardRef(record.slug)]: tip });
    await this.holdStrays(record, findings);
    const named = leftBehind
      .filter(({ kind }) => kind !== "elsewhere")
      .map(({ name }) => name.replace(/\/$/, ""));
    await this.asideOf(record).take(record.path, [...(await this.changedIgnored(record)), ...named]);
    if (leftBehind.some(({ kind }) => kind === "uncommitted"))
      await this.asideOf(record).takeModules(record.path);
    const removal = { gone, goneAt: Date.now(), tip };
    const shelved = await this.records.write({ ...record, ready: false, owner: undefined, ...removal });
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
    if (!(await this.isHalfShelved(record)) || (await this.lateFiles(record)).length > 0) return;
    await this.registry.erase(record.slug);
    // The user may have had the branch checked out, and committed to it since.
    if ((await this.committedTip(record)) === record.tip) await this.dropBranch(record.slug, {});
  }

  /** Saving a file that is still open in an editor brings a removed folder back. A restore must keep that file. */
  async setAsideLateFiles(record: WorktreeRecord): Promise<void> {
    await this.asideOf(record).take(record.path, await this.lateFiles(record));
  }

  /** After a kill, some of a worktree's files may still be set aside. None replaces a file that has changed since. */
  async finishPuttingBack(record: WorktreeRecord): Promise<void> {
    const aside = this.asideOf(record);
    if (!(await exists(aside.folder)) || !(await this.isThere(record))) return;
    await this.registry.sync(record.slug);
    const { ignored, repositories } = await changedExtras(this.registry.checkout(record.slug), record);
    await aside.putBack(record.path, [...ignored, ...repositories]);
  }

  asideOf({ slug }: WorktreeRecord): SetAside {
    return new SetAside(join(this.options.root, ".aside", slug));
  }

  /** A snapshot of whichever checkout of this repository holds a folder, given by its real path. */
  async snapshotAround(folder: string, limitsTotal = false): Promise<CheckoutSnapshot & { top: string }> {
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
    const isHidden = await this.hiddenIn(top);
    return { ...(await takeSnapshot(checkout, { ...settings(), exclude, isHidden, limitsTotal })), top };
  }

  /** Tests a path from the top against the Read rules, both in the user's checkout and in `other`. */
  async hiddenIn(other?: string): Promise<(path: string) => boolean> {
    const isHidden = await this.options.hiddenPaths?.();
    const tops = [...new Set([this.options.repository.top, other ?? []].flat())];
    return (path) => isHidden !== undefined && tops.some((top) => isHidden(join(top, path)));
  }

  private async lateFiles({ gone, goneAt, path }: WorktreeRecord): Promise<string[]> {
    // A file's time has fractions of a millisecond, which `Date.now()` drops.
    return gone && goneAt ? filesSince(path, goneAt + 1) : [];
  }

  private async dropBranch(slug: string, refs: Record<string, undefined>): Promise<void> {
    const inUse = await this.registry.isCheckedOutElsewhere(slug);
    const own = inUse ? [] : [headRef(slug), aheadRef(slug)];
    await this.registry.setRefs({
      ...refs,
      ...Object.fromEntries([...own, heldRef(slug)].map((ref) => [ref, undefined])),
    });
  }

  /** These refs outlive the worktree and its session. */
  private async holdStrays({ slug }: WorktreeRecord, { strays }: Findings): Promise<void> {
    if (strays.length > 0)
      await this.registry.setRefs(
        Object.fromEntries(strays.map(({ commit }) => [leftRefs(slug) + commit, commit])),
      );
  }
}

/** A scratch worktree is no agent's, and has no branch. */
export function isScratch({ agentId }: WorktreeRecord): boolean {
  return agentId === "";
}
