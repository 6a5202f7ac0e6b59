import { chmod, lstat } from "node:fs/promises";
import { join, sep } from "node:path";
import type { Repository } from "../../platform/git/repository.js";
import { hasBytesOf } from "../../platform/git/snapshot.js";
import { withIndex } from "../../platform/git/temporary-index.js";
import { copyEntry, foldersAbove, look, stampOf } from "./disk.js";
import type { FiledEntry, Step } from "./ledger.js";
import { nulTerminated, stage, type Difference } from "../../platform/git/trees.js";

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
