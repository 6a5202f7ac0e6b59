/**
 * Removes a worktree. The record is written before each step, so that a step can be run again after a kill.
 * Callers hold the record's lock.
 */
import { join } from "node:path";
import { isAlive } from "../../platform/process/identity.js";
import { clearDeadIn } from "../../platform/storage/lock.js";
import { someOf } from "../../protocol/landing.js";
import { exists, isUnder, removeFolder } from "./file-operations.js";
import { workUnder } from "./ignored-files.js";
import {
  changedIgnored,
  committedTip,
  isProvenUnchanged,
  keepStrayCommits,
  type Findings,
} from "./inspect.js";
import { baseRef, discardRef, headRef } from "./names.js";
import { isBusy, isScratch, type WorktreeRecord } from "./records.js";
import { lateFiles, setAsideLateFiles, setAsideOf } from "./removed-worktree-files.js";
import { WorktreeStore } from "./store.js";

/** Deletes the folder, the branch and the record, for good. */
export async function deleteWorktree(store: WorktreeStore, record: WorktreeRecord): Promise<void> {
  const { slug } = record;
  await store.records.write({ ...record, ready: false });
  await store.gitOf(slug).erase();
  await removeFolder(setAsideOf(store, record).folder);
  if (!isScratch(record)) await store.refs.deleteBranch(slug, [baseRef(slug), discardRef(slug)]);
  await store.records.delete(slug);
}

/** Removes the folder and the branch, and keeps all that is needed to restore them. */
export async function archiveWorktree(
  store: WorktreeStore,
  record: WorktreeRecord,
  findings: Findings,
  gone: "landed" | "discarded",
): Promise<WorktreeRecord> {
  const { tip, leftBehind } = findings;
  await store.refs.set({ [discardRef(record.slug)]: tip });
  await keepStrayCommits(store, record, findings);
  const named = leftBehind.flatMap(({ kind, name }) => (kind === "elsewhere" ? [] : name.replace(/\/$/, "")));
  const aside = setAsideOf(store, record);
  await aside.take(record.path, [...(await changedIgnored(store, record)), ...named]);
  if (leftBehind.some(({ kind }) => kind === "uncommitted" || kind === "hidden"))
    await aside.takeModules(record.path);
  const archived = { ...record, ready: false, owner: undefined, gone, goneAt: Date.now(), tip };
  await store.records.write(archived);
  await store.gitOf(record.slug).erase();
  await store.refs.deleteBranch(record.slug);
  return archived;
}

/**
 * Whether `archiveWorktree` may have been killed after writing the record. It deletes the branch (a loose ref) last.
 */
async function isHalfArchived(store: WorktreeStore, { slug, gone, path }: WorktreeRecord): Promise<boolean> {
  return (
    gone !== undefined && ((await exists(path)) || exists(join(store.repository.commonDir, headRef(slug))))
  );
}

async function finishArchiving(store: WorktreeStore, record: WorktreeRecord): Promise<void> {
  if (!(await isHalfArchived(store, record)) || (await lateFiles(record)).length > 0) return;
  await store.gitOf(record.slug).erase();
  // The user may have had the branch checked out, and committed to it since.
  if ((await committedTip(store, record)) === record.tip) await store.refs.deleteBranch(record.slug);
}

export interface DeletedFiles {
  branch: string;
  paths: string[];
}

/** Of the worktrees whose process is dead, removes those that are proven to hold no work. */
export async function cleanUpAfterCrash(
  store: WorktreeStore,
  exceptSession?: string,
): Promise<{ removed: WorktreeRecord[]; kept: WorktreeRecord[] }> {
  const result: { removed: WorktreeRecord[]; kept: WorktreeRecord[] } = { removed: [], kept: [] };
  for (const folder of [store.root, store.records.folder]) await clearDeadIn(folder, /\.lock$/);
  await store.packages.prune();
  for (const found of await store.records.all()) {
    const { slug, owner, sessionId } = found;
    if (await isHalfArchived(store, found))
      await store.changing(found.branch, (record) => finishArchiving(store, record));
    if (!owner || sessionId === exceptSession || (await isAlive(owner))) continue;
    await store.records.changing(slug, async (record) => {
      if (!record || (await isBusy(record))) return;
      const removed = await removeIfUnchanged(store, record);
      if (!isScratch(record)) result[removed ? "removed" : "kept"].push(record);
    });
  }
  return result;
}

/**
 * Deletes a session's snapshots, and its landed and discarded worktrees. Kept worktrees stay. Returns the
 * files that this deletes. Rejects if a landed one holds ignored work: the user never chose to give that up.
 */
export async function deleteSessionLeftovers(
  store: WorktreeStore,
  sessionId: string,
): Promise<DeletedFiles[]> {
  const records = (await store.records.all()).filter(
    (record) => record.sessionId === sessionId && sessionId !== "",
  );
  const deleted: DeletedFiles[] = [];
  for (const record of records.filter(({ gone }) => gone)) {
    const { branch, gone } = record;
    await setAsideLateFiles(store, record);
    const entries = await setAsideOf(store, record).entries();
    const found = entries.map(({ location, path }) => workUnder(record, path, location));
    const work = (await Promise.all(found)).flat();
    if (gone === "landed" && work.length > 0)
      throw new Error(
        `${branch} landed without ${someOf(work)}. To get it back: skein worktrees restore ${branch}`,
      );
    const others = entries
      .map(({ path }) => path)
      .filter((path) => !work.some((name) => isUnder(name, [path])));
    const paths = [...new Set([...(await unlandedFiles(store, record)), ...work, ...others])];
    if (paths.length > 0) deleted.push({ branch, paths });
  }
  for (const { slug } of records)
    await store.changing(slug, async (record) => record.gone && (await deleteWorktree(store, record)));
  await store.dropSnapshots(sessionId);
  return deleted;
}

/** The committed changes of a removed worktree that never landed. A damaged branch must not stop a prune. */
async function unlandedFiles(store: WorktreeStore, record: WorktreeRecord): Promise<string[]> {
  if (record.gone === "landed") return record.leftOut;
  const changes = await store.changes(record.branch).catch(() => []);
  return changes.map(({ path }) => path);
}

async function removeIfUnchanged(store: WorktreeStore, record: WorktreeRecord): Promise<boolean> {
  try {
    if (!record.throwaway && !(await isProvenUnchanged(store, record))) return false;
    await deleteWorktree(store, record);
    return true;
  } catch {
    return false;
  }
}
