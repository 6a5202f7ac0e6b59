import { randomUUID } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { sep } from "node:path";
import type { Checkpoint, CheckpointStore } from "./checkpoints.js";
import type { Git } from "../../platform/git/git.js";
import { describeLeftOut } from "../../platform/git/snapshot.js";
import { withIndex } from "../../platform/git/temporary-index.js";
import { amend, differences, nulTerminated, stage } from "../../platform/git/trees.js";
import { apply, exclusively } from "./apply.js";
import { holdCheckpoint, leftOutOf } from "./checkpoint-refs.js";
import { stampOf } from "./disk.js";
import type { Site } from "./site.js";

export function checkpointStore({ store, repository }: Site, sessionId: string): CheckpointStore {
  const { git, top } = repository;
  return {
    async snapshot() {
      const { commit, leftOut } = await store.workshop.snapshotAround(top, true);
      const overLimit = leftOut.filter(({ reason }) => reason === "total");
      const warnings = describeLeftOut(overLimit, "checkpoints");
      return { commit, leftOut: leftOut.map(({ path }) => path), warnings };
    },
    hold: ({ commit, leftOut }) => holdCheckpoint(git, sessionId, commit, leftOut),
    async mark() {
      const head = await git.resolve("HEAD");
      if (head) await holdCheckpoint(git, sessionId, head);
    },
  };
}

/** Makes the files what they were at a checkpoint. `keep` is first given a checkpoint of them as they are. */
export function restore(
  site: Site,
  checkpoint: string,
  keep: (now: Checkpoint) => Promise<void>,
): Promise<void> {
  return exclusively(site, async () => {
    const { now, then } = await besideCheckpoint(site, checkpoint);
    await keep(now);
    await apply(site, { id: randomUUID(), kind: "restore", before: now.commit, after: then, works: [] });
  });
}

/**
 * The checkout as it is, and as a restore would make it. A file stays as it is if a Read rule hides it, or if the
 * checkpoint ignored it or left it out: the checkpoint cannot tell what such a file was, or that it is new.
 */
export async function besideCheckpoint(
  site: Site,
  checkpoint: string,
): Promise<{ now: Checkpoint; then: string }> {
  const { git } = site.repository;
  const now = await snapshotWith(site, checkpoint, true);
  const [changes, wasLeftOut, isHidden] = await Promise.all([
    differences(git, now.commit, checkpoint),
    leftOutOf(git, checkpoint),
    site.store.workshop.hiddenIn(),
  ]);
  const ignored = changes.every((change) => change.new)
    ? undefined
    : await ignoredBy(git, checkpoint, now.commit);
  const spared = changes.filter(
    ({ path, new: was }) => isHidden(path) || wasLeftOut(path) || (!was && ignored?.has(path)),
  );
  if (spared.length === 0) return { now, then: checkpoint };
  return { now, then: await amend(git, checkpoint, (indexed) => stage(indexed, spared, "old")) };
}

/** The files of `now` that the checkpoint's own `.gitignore` files cover. */
function ignoredBy(git: Git, checkpoint: string, now: string): Promise<Set<string>> {
  return withIndex(git, async (indexed, file) => {
    const rules = `${file}-rules`;
    await mkdir(rules);
    await indexed.run(["read-tree", checkpoint]);
    const { stdout: input } = await indexed.run(["ls-files", "-z", ":(glob)**/.gitignore"]);
    await indexed.run(["checkout-index", `--prefix=${rules.replaceAll(sep, "/")}/`, "-z", "--stdin"], {
      input,
    });
    await indexed.run(["read-tree", now]);
    const list = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
    return new Set(await indexed.fields(list, { env: { GIT_WORK_TREE: rules } }));
  });
}

/** A snapshot that also holds those of `commit`'s files which are on disk, but which a snapshot now passes over. */
export async function snapshotWith(site: Site, commit: string, limitsTotal = false): Promise<Checkpoint> {
  const { git, top } = site.repository;
  const { workshop } = site.store;
  const [now, isHidden] = await Promise.all([workshop.snapshotAround(top, limitsTotal), workshop.hiddenIn()]);
  const added = new Set<string>();
  for (const { path, old } of await differences(git, now.commit, commit)) {
    if (!old && !isHidden(path) && (await stampOf(top, path))) added.add(path);
  }
  const leftOut = now.leftOut.map(({ path }) => path).filter((path) => !added.has(path));
  if (added.size === 0) return { commit: now.commit, leftOut };
  const input = nulTerminated([...added]);
  const add = (indexed: Git): Promise<unknown> =>
    indexed.run(["update-index", "--add", "-z", "--stdin"], { input });
  return { commit: await amend(git, now.commit, add), leftOut };
}
