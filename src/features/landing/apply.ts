/** Changes a working tree all at once or not at all, and never its index. */
import { chmod, lstat, mkdir, rename, rm } from "node:fs/promises";
import { join, sep } from "node:path";
import { unlessMissing } from "../../platform/errors.js";
import type { Repository } from "../../platform/git/repository.js";
import { hasBytesOf } from "../../platform/git/snapshot.js";
import { differences, nulTerminated, stage, withIndex, type Difference } from "../../platform/git/trees.js";
import { clearIfDead, lock } from "../../platform/storage/lock.js";
import { someOf } from "../../protocol/landing.js";
import { refuseMidOperation, refuseObstacles } from "./refusals.js";
import {
  dropEntry,
  filePending,
  findLanding,
  ledgerOf,
  pendingIn,
  readEntry,
  undoRef,
  writeEntry,
  type Entry,
  type FiledEntry,
  type Step,
} from "./undo-log.js";
import { Refusal, type Site } from "./user-checkout.js";
import { copyEntry, foldersAbove, look, pruneFolders, replace, spareFor, stampOf } from "./working-tree.js";

const ATTEMPTS = 3;

/** A file changed between the snapshot and the write. */
class MovedOn extends Refusal {
  constructor(paths: string[]) {
    super(`${someOf(paths)} keeps changing. Stop whatever is writing to it, then try again.`);
  }
}

/**
 * Runs `attempt`, which takes a snapshot and calls `apply`, as the checkout's only writer among Skein's
 * processes. If the user saves one of its files meanwhile, it is run again.
 */
export function exclusively<T>(site: Site, attempt: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  return locked(site, signal, async () => {
    await settlePending(site);
    for (let left = ATTEMPTS; ; left--) {
      await refuseMidOperation(site.repository);
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof MovedOn) || left === 1) throw error;
      }
    }
  });
}

/** Completes or rolls back what a process that died was writing. */
export async function recover(site: Site, signal?: AbortSignal): Promise<void> {
  if (await unlessMissing(lstat(pendingIn(site.repository))))
    await locked(site, signal, () => settlePending(site));
  else await clearIfDead(join(ledgerOf(site.repository), "lock"));
}

async function locked<T>(site: Site, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
  const release = await lock(join(ledgerOf(site.repository), "lock"), signal);
  return work().finally(release);
}

export type Change = Pick<Entry, "id" | "kind" | "before" | "after" | "works" | "differs">;

/** Turns the files of the snapshot `before` into those of `after`. Call it within `exclusively`. */
export async function apply(site: Site, change: Change, undone?: FiledEntry): Promise<void> {
  const { repository } = site;
  const { top } = repository;
  const changes = await differences(repository.git, change.before, change.after);
  await refuseObstacles(site, changes);
  const folder = pendingIn(repository);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const touched = new Set<string>();
  let entry: Entry;
  try {
    const { steps, folders, moved } = await prepare(repository, folder, change.after, changes, undone);
    if (moved.length > 0) throw new MovedOn(moved);
    entry = { version: 1, ...change, written: false, steps, folders };
    await writeEntry(folder, entry);
    if (change.kind === "landing") await holdCommits(site, change);
    // Deletions go first, since a file may give way to a folder of its name.
    const deletions = steps.filter((step) => !step.new);
    for (const { path, old, new: stamp } of [...deletions, ...steps.filter((step) => step.new)]) {
      if (!(await replace(top, path, old, stamp && join(folder, "new", path)))) throw new MovedOn([path]);
      touched.add(path);
    }
    await pruneFolders(
      top,
      deletions.map(({ path }) => path),
      undone?.folders ?? [],
    );
    await writeEntry(folder, { ...entry, written: true });
  } catch (error) {
    await rollBack(site, touched);
    throw error;
  }
  await complete(site, entry);
}

/** One ref keeps all that an undo needs from `git gc`. */
async function holdCommits(
  { repository: { git } }: Site,
  { id, before, after, works }: Change,
): Promise<void> {
  const held = new Set([before, after, ...works.flatMap(({ base, tip }) => [base, tip])]);
  await git.run([
    "update-ref",
    undoRef(id),
    await git.commitTree(`${after}^{tree}`, [...held], "Undo point"),
  ]);
}

async function settlePending(site: Site): Promise<void> {
  const entry = await readEntry(pendingIn(site.repository));
  if (entry?.written) await complete(site, entry);
  else await rollBack(site);
  if (entry)
    site.surroundings.warn(
      `An interrupted ${entry.kind} was ${entry.written ? "completed" : "rolled back"}.`,
    );
}

async function complete(site: Site, { id, kind, works }: Entry): Promise<void> {
  const { repository } = site;
  const folder = pendingIn(repository);
  await (kind === "landing" ? site.retire(works) : site.reinstate(works));
  await rm(join(folder, "new"), { recursive: true, force: true });
  if (kind === "landing") return filePending(repository);
  const undone = kind === "undo" ? await findLanding(repository, id) : undefined;
  if (undone) await dropEntry(repository, undone.folder);
  await dropEntry(repository, folder);
}

/** Puts back each original, unless the file has been edited since. After a crash, `touched` is unknown. */
async function rollBack(site: Site, touched?: ReadonlySet<string>): Promise<void> {
  const { repository } = site;
  const { top } = repository;
  const folder = pendingIn(repository);
  const entry = await readEntry(folder);
  if (!entry) return dropEntry(repository, folder);

  for (const spare of new Set(entry.steps.map(({ path }) => spareFor(path)))) {
    if ((await look(top, spare))?.path === spare) await rm(join(top, spare));
  }
  const added = entry.steps.filter(({ old }) => !old);
  const edited: string[] = [];
  for (const step of [...added, ...entry.steps.filter(({ old }) => old)]) {
    if (touched?.has(step.path) === false || (await stampOf(top, step.path)) === step.old) continue;
    const original = step.old && join(folder, "old", step.path);
    if (!(await replace(top, step.path, step.new, original).catch(() => false))) edited.push(step.path);
  }
  await pruneFolders(
    top,
    added.map(({ path }) => path),
    entry.folders,
  );

  if (edited.length > 0) {
    const kept = join(ledgerOf(repository), `originals-${Date.now()}`);
    const saved = await unlessMissing(
      rename(join(folder, "old"), kept).then(() => ` The originals are in ${kept}.`),
    );
    site.surroundings.warn(
      `${someOf(edited)} changed while Skein was writing files, and was not put back.${saved ?? ""}`,
    );
  }
  await dropEntry(repository, folder);
}

export interface Prepared {
  steps: Step[];
  folders: string[];
  /** Files that are no longer as the snapshot has them. */
  moved: string[];
}

/**
 * Saves each original under `folder/old`, and writes each new file under `folder/new`. The working tree is only
 * read. A file that goes back to what it was before `undone` gets the very bytes that it had.
 */
export async function prepare(
  { git, top }: Repository,
  folder: string,
  after: string,
  changes: readonly Difference[],
  undone?: FiledEntry,
): Promise<Prepared> {
  const [olds, news] = [join(folder, "old"), join(folder, "new")];
  // Git applies the line endings and filters that a checkout would.
  await withIndex(git, async (indexed) => {
    await indexed.run(["read-tree", after]);
    const input = nulTerminated(changes.filter((change) => change.new).map(({ path }) => path));
    await indexed.run(["checkout-index", `--prefix=${news.replaceAll(sep, "/")}/`, "-z", "--stdin"], {
      input,
    });
  });

  const originals = new Map(undone?.steps.map(({ path, blob }) => [path, blob]));
  const steps: Step[] = [];
  for (const change of changes) {
    const { path } = change;
    const present = change.old && (await stampOf(top, path));
    if (present) await copyEntry(join(top, path), join(olds, path));
    if (undone && change.new && originals.get(path) === change.new) {
      await copyEntry(join(undone.folder, "old", path), join(news, path));
    } else if (present) await inheritPermissions(change, join(olds, path), join(news, path));
    steps.push({ path, old: present, new: change.new && (await stampOf(news, path)), blob: change.old });
  }

  const folders: string[] = [];
  for (const path of new Set(changes.flatMap((change) => (change.old ? [] : foldersAbove(change.path))))) {
    if ((await look(top, path))?.stats.isDirectory()) folders.push(path);
  }

  // This comes after the stamps, so an edit at any moment shows in the one or the other.
  const differing = await withIndex(git, async (indexed) => {
    await stage(
      indexed,
      changes.filter(({ old }) => old),
      "old",
    );
    const unassuming = ["-c", "core.ignoreStat=false"];
    await indexed.run([...unassuming, "update-index", "-q", "--really-refresh"], { tolerate: [1] });
    return indexed.fields(["diff-files", "-z", "--name-only"]);
  });
  const moved: string[] = [];
  for (const path of differing) {
    const [mode, blob = ""] = changes.find((change) => change.path === path)?.old?.split(" ") ?? [];
    const isExecutable = (((await look(top, path))?.stats.mode ?? 0) & 0o100) !== 0;
    if (isExecutable !== (mode === "100755") || !(await hasBytesOf(join(top, path), blob))) moved.push(path);
  }
  return { steps, folders, moved };
}

/** Git knows only whether a file is executable. One that was private must stay private. */
async function inheritPermissions(change: Difference, original: string, replacement: string): Promise<void> {
  const [was, is] = [change.old?.slice(0, 6), change.new?.slice(0, 6)];
  if (!was?.startsWith("100") || !is?.startsWith("100")) return;
  const mode = (await lstat(original)).mode & 0o777;
  const switched = is === "100755" ? mode | ((mode & 0o444) >> 2) : mode & ~0o111;
  await chmod(replacement, was === is ? mode : switched);
}
