/** Protects the user's uncommitted files from changes that merge cleanly and would still remove them. */
import type { Git } from "../../platform/git/git.js";
import { amend, differences, stage } from "../../platform/git/trees.js";
import { pathsOf, someOf, type Comparison } from "../../protocol/landing.js";
import { ignoredAmong } from "../worktrees/index.js";
import { look } from "./disk.js";
import type { Site, Work } from "./site.js";

/**
 * In a commit, `git rm --cached` looks like a deletion. The agent did not delete a file that it still has and
 * now ignores, so the works come back without those deletions, and `notes` tell the user which they were.
 */
export async function keepUntracked(
  { store, repository: { git } }: Site,
  whole: readonly Work[],
): Promise<{ works: Work[]; notes: string[] }> {
  const works: Work[] = [];
  const notes: string[] = [];
  for (const work of whole) {
    const record = await store.find(work.branch);
    const changes = (await store.workshop.isThere(record)) ? await differences(git, work.base, work.tip) : [];
    const onDisk: string[] = [];
    for (const { path } of changes.filter((change) => !change.new)) {
      const found = await look(record.path, path);
      if (found?.path === path && !found.stats.isDirectory()) onDisk.push(path);
    }
    const paths = new Set(await ignoredAmong(store.workshop.registry.checkout(record.slug).git, onDisk));
    if (paths.size === 0) {
      works.push(work);
      continue;
    }
    const kept = changes.filter(({ path }) => paths.has(path));
    works.push({ ...work, tip: await amend(git, work.tip, (indexed) => stage(indexed, kept, "old")) });
    notes.push(
      `${work.branch} stops tracking ${someOf([...paths])}. Your copy stays on disk. If your checkout tracks it, run \`git rm --cached\` on it.`,
    );
  }
  return { works, notes };
}

/** A warning if a landing deletes a file that has uncommitted changes, or puts it back as it is in HEAD. */
export async function warnOfDroppedEdits(git: Git, { base, tip, files }: Comparison): Promise<string[]> {
  const head = (await git.resolve("HEAD")) ?? (await git.text(["mktree"]));
  const [uncommitted, changes] = await Promise.all([
    differences(git, head, base),
    differences(git, base, tip),
  ]);
  const committed = new Map(uncommitted.map(({ path, old }) => [path, old]));
  const renamed = new Set(files.filter(({ status }) => status === "renamed").flatMap(pathsOf));
  const dropped = changes
    .filter(
      (change) => committed.has(change.path) && (!change.new || change.new === committed.get(change.path)),
    )
    .map(({ path }) => path)
    .filter((path) => !renamed.has(path));
  if (dropped.length === 0) return [];
  return [
    `This landing deleted or reverted your uncommitted changes to ${someOf(dropped, 20)}. To get them back, undo it.`,
  ];
}
