/** Writes a change into the working tree, either completely or not at all. The index is never touched. */
import { chmod, lstat, mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../platform/errors.js";
import { hasBytesOf } from "../../platform/git/snapshot.js";
import { differences, nulTerminated, stage, withIndex, type Difference } from "../../platform/git/trees.js";
import { clearIfDead, lock } from "../../platform/storage/lock.js";
import { someOf } from "../../protocol/landing.js";
import { refuseMidOperation, refuseObstacles } from "./preconditions.js";
import {
  dropEntry,
  findLanding,
  keepPendingForUndo,
  pendingFolder,
  readEntry,
  undoLogFolder,
  undoRef,
  writeEntry,
  type Entry,
  type StoredEntry,
} from "./undo-log.js";
import { Refusal, UserCheckout } from "./user-checkout.js";
import {
  checkOutInto,
  copyEntry,
  fingerprintOf,
  foldersAbove,
  pruneFolders,
  replaceFile,
  statPath,
  tempFileFor,
} from "../../platform/git/working-tree.js";
import { rename } from "../../platform/storage/files.js";

const ATTEMPTS = 3;

/** A file changed between the snapshot and the write. */
class FilesChanged extends Refusal {
  constructor(paths: string[]) {
    super(`${someOf(paths)} keeps changing. Stop whatever is writing to it, then try again.`);
  }
}

/**
 * Runs `attempt`, which takes a snapshot and calls `apply`, under a lock shared by all Skein processes. If the user
 * saves an affected file meanwhile, the attempt is retried.
 */
export function withCheckoutLock<T>(
  checkout: UserCheckout,
  attempt: () => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  return locked(checkout, signal, async () => {
    await finishPending(checkout);
    for (let left = ATTEMPTS; ; left--) {
      await refuseMidOperation(checkout);
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof FilesChanged) || left === 1) throw error;
      }
    }
  });
}

/** Completes or rolls back a change that a crashed process was writing. */
export async function recoverInterrupted(checkout: UserCheckout, signal?: AbortSignal): Promise<void> {
  if (await unlessMissing(lstat(pendingFolder(checkout))))
    await locked(checkout, signal, () => finishPending(checkout));
  else await clearIfDead(join(undoLogFolder(checkout), "lock"));
}

async function locked<T>(
  checkout: UserCheckout,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T> {
  const release = await lock(join(undoLogFolder(checkout), "lock"), signal);
  return work().finally(release);
}

type Change = Pick<Entry, "id" | "kind" | "before" | "after" | "works" | "differs" | "undoes">;

/** Turns the files of the snapshot `before` into those of `after`. Call it within `withCheckoutLock`. */
export async function apply(checkout: UserCheckout, change: Change, undone?: StoredEntry): Promise<void> {
  const { top } = checkout;
  const changes = await differences(checkout.git, change.before, change.after);
  await refuseObstacles(checkout, changes);
  const folder = pendingFolder(checkout);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const touched = new Set<string>();
  let entry: Entry;
  try {
    const { steps, folders } = await prepare(checkout, folder, change.after, changes, undone);

    entry = { version: 1, ...change, written: false, steps, folders };
    await writeEntry(folder, entry);
    if (change.kind === "landing") await protectFromGc(checkout, change);
    // Deletions go first, since a folder may replace a file of the same name.
    const deletions = steps.filter((step) => !step.new);
    for (const { path, old, new: fingerprint } of [...deletions, ...steps.filter((step) => step.new)]) {
      if (!(await replaceFile(top, path, old, fingerprint && join(folder, "new", path))))
        throw new FilesChanged([path]);
      touched.add(path);
    }
    await pruneFolders(top, deletions, undone?.folders ?? []);
    await writeEntry(folder, { ...entry, written: true });
  } catch (error) {
    await rollBack(checkout, touched);
    throw error;
  }
  await complete(checkout, entry);
}

/** Makes a branch at `after`. Like a landing in the working tree, this is recovered after a crash and can be undone. */
export function createBranch(checkout: UserCheckout, change: Change, toBranch: string): Promise<void> {
  return locked(checkout, undefined, async () => {
    await finishPending(checkout);
    const folder = pendingFolder(checkout);
    await mkdir(folder, { recursive: true, mode: 0o700 });
    const entry: Entry = { version: 2, ...change, toBranch, written: false, steps: [], folders: [] };
    try {
      await writeEntry(folder, entry);
      await protectFromGc(checkout, change);
      await checkout.git.run(["update-ref", `refs/heads/${toBranch}`, change.after, ""]);
      await writeEntry(folder, { ...entry, written: true });
    } catch (error) {
      await rollBack(checkout);
      throw error;
    }
    await complete(checkout, entry);
  });
}

/** Creates one ref that protects every commit which an undo needs from `git gc`. */
async function protectFromGc({ git }: UserCheckout, { id, before, after, works }: Change): Promise<void> {
  const held = new Set([before, after, ...works.flatMap(({ base, tip }) => [base, tip])]);
  const commit = await git.commitTree(`${after}^{tree}`, [...held], "Undo point");
  await git.run(["update-ref", undoRef(id), commit]);
}

async function finishPending(checkout: UserCheckout): Promise<void> {
  const entry = await readEntry(pendingFolder(checkout));
  if (entry?.written) await complete(checkout, entry);
  else await rollBack(checkout);
  if (entry)
    checkout.warn(`An interrupted ${entry.kind} was ${entry.written ? "completed" : "rolled back"}.`);
}

async function complete(checkout: UserCheckout, { id, kind, works, undoes = [] }: Entry): Promise<void> {
  const folder = pendingFolder(checkout);
  await (kind === "landing" ? checkout.removeLanded(works) : checkout.restoreUndone(works));
  await rm(join(folder, "new"), { recursive: true, force: true });
  if (kind === "landing") return keepPendingForUndo(checkout);
  for (const landingId of kind === "undo" ? [id] : undoes) {
    const undone = await findLanding(checkout, landingId);
    if (undone) await dropEntry(checkout, undone.folder);
  }
  await dropEntry(checkout, folder);
}

/** Puts back each original, unless the file has been edited since. After a crash, `touched` is unknown. */
async function rollBack(checkout: UserCheckout, touched?: ReadonlySet<string>): Promise<void> {
  const { top } = checkout;
  const folder = pendingFolder(checkout);
  const entry = await readEntry(folder);
  if (!entry) return dropEntry(checkout, folder);
  // Git deletes the branch only if it is still at this commit.
  if (entry.toBranch !== undefined)
    await checkout.git.run(["update-ref", "-d", `refs/heads/${entry.toBranch}`, entry.after], {
      tolerate: [1],
    });

  for (const temp of new Set(entry.steps.map(({ path }) => tempFileFor(path)))) {
    if ((await statPath(top, temp))?.path === temp) await rm(join(top, temp));
  }
  const added = entry.steps.filter(({ old }) => !old);
  const edited: string[] = [];
  for (const step of [...added, ...entry.steps.filter(({ old }) => old)]) {
    if (touched?.has(step.path) === false || (await fingerprintOf(top, step.path)) === step.old) continue;
    const original = step.old && join(folder, "old", step.path);
    if (!(await replaceFile(top, step.path, step.new, original).catch(() => false))) edited.push(step.path);
  }
  await pruneFolders(top, added, entry.folders);

  if (edited.length > 0) {
    const kept = join(undoLogFolder(checkout), `originals-${Date.now()}`);
    const saved = await unlessMissing(
      rename(join(folder, "old"), kept).then(() => ` The originals are in ${kept}.`),
    );
    checkout.warn(
      `${someOf(edited)} changed while Skein was writing files, and was not put back.${saved ?? ""}`,
    );
  }
  await dropEntry(checkout, folder);
}

/**
 * Saves each original under `folder/old`, and writes each new file under `folder/new`. The working tree is only read.
 * When a landing is `undone`, a file that goes back to its old content gets its exact old bytes. Rejects if a file no
 * longer matches the snapshot.
 */
async function prepare(
  { git, top }: UserCheckout,
  folder: string,
  after: string,
  changes: readonly Difference[],
  undone?: StoredEntry,
): Promise<Pick<Entry, "steps" | "folders">> {
  const [olds, news] = [join(folder, "old"), join(folder, "new")];
  // Git applies the line endings and filters that a checkout would.
  await withIndex(git, async (indexed) => {
    await indexed.run(["read-tree", after]);
    await checkOutInto(
      indexed,
      news,
      nulTerminated(changes.filter((one) => one.new).map(({ path }) => path)),
    );
  });

  const originals = new Map(undone?.steps.map(({ path, blob }) => [path, blob]));
  const steps: Entry["steps"] = [];
  for (const change of changes) {
    const { path } = change;
    const present = change.old && (await fingerprintOf(top, path));
    if (present) await copyEntry(join(top, path), join(olds, path));
    if (undone && change.new && originals.get(path) === change.new) {
      await copyEntry(join(undone.folder, "old", path), join(news, path));
    } else if (present) await inheritPermissions(change, join(olds, path), join(news, path));
    steps.push({
      path,
      old: present,
      new: change.new && (await fingerprintOf(news, path)),
      blob: change.old,
    });
  }

  const folders: string[] = [];
  for (const path of new Set(changes.flatMap((change) => (change.old ? [] : foldersAbove(change.path))))) {
    if ((await statPath(top, path))?.stats.isDirectory()) folders.push(path);
  }

  // This runs after the fingerprints are taken, so an edit at any moment is caught either here or by a fingerprint.
  const differing = await withIndex(git, async (indexed) => {
    const existing = changes.filter(({ old }) => old);
    await stage(indexed, existing, "old");
    const refresh = ["-c", "core.ignoreStat=false", "update-index", "-q", "--really-refresh"];
    await indexed.run(refresh, { tolerate: [1] });
    return indexed.fields(["diff-files", "-z", "--name-only"]);
  });
  const changedSinceSnapshot: string[] = [];
  for (const path of differing) {
    const [mode, blob = ""] = changes.find((change) => change.path === path)?.old?.split(" ") ?? [];
    const isExecutable = (((await statPath(top, path))?.stats.mode ?? 0) & 0o100) !== 0;
    if (isExecutable !== (mode === "100755") || !(await hasBytesOf(join(top, path), blob)))
      changedSinceSnapshot.push(path);
  }
  if (changedSinceSnapshot.length > 0) throw new FilesChanged(changedSinceSnapshot);
  return { steps, folders };
}

/** Git records only whether a file is executable, so the other permissions are copied from the original. */
async function inheritPermissions(change: Difference, original: string, replacement: string): Promise<void> {
  const [was, is] = [change.old?.slice(0, 6), change.new?.slice(0, 6)];
  if (!was?.startsWith("100") || !is?.startsWith("100")) return;
  const mode = (await lstat(original)).mode & 0o777;
  const switched = is === "100755" ? mode | ((mode & 0o444) >> 2) : mode & ~0o111;
  await chmod(replacement, was === is ? mode : switched);
}
