import { randomUUID } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { sep } from "node:path";
import { UsageError } from "../../core/errors.js";
import { Refusal } from "../../core/landing/refusal.js";
import { someOf, type FileChange } from "../../protocol/landing.js";
import { changesBetween } from "../git/changes.js";
import type { Git } from "../git/git.js";
import { withIndex } from "../git/temporary-index.js";
import { apply, exclusively } from "./apply.js";
import { stampOf } from "./disk.js";
import { findLanding } from "./ledger.js";
import { mergeOnto } from "../git/merge.js";
import type { Site, Work } from "./site.js";
import { amend, differences, nulTerminated, stage } from "../git/trees.js";

export interface Undone {
  landingId: string;
  works: Work[];
  files: FileChange[];
}

/** Takes back the latest landing by the reverse merge, so that edits made since are kept. */
export function undo(site: Site, signal?: AbortSignal): Promise<Undone> {
  const { git } = site.repository;
  const attempt = async (): Promise<Undone> => {
    const landing = await findLanding(site.repository);
    if (!landing) throw new UsageError("There is no landing to undo in this checkout.");
    const { id, works } = landing;
    const now = await snapshotWith(site, landing.after);
    const merge = await mergeOnto(git, now, landing.after, landing.before);
    if (!merge.clean) {
      throw new Refusal(
        `Nothing was undone: later edits to ${someOf(merge.conflicts) || "the same folders"} conflict with taking the landing back. Revert those edits, then try again.`,
      );
    }
    await apply(site, { id, kind: "undo", before: now, after: merge.tree, works }, landing);
    return { landingId: id, works, files: await changesBetween(git, now, merge.tree) };
  };
  return exclusively(site, attempt, signal);
}

/** Makes the files what they were at a checkpoint. `keep` is first given a commit of them as they are. */
export function restore(
  site: Site,
  checkpoint: string,
  keep: (commit: string) => Promise<void>,
): Promise<void> {
  return exclusively(site, async () => {
    const now = await snapshotWith(site, checkpoint);
    await keep(now);
    const after = await withIgnored(site.repository.git, checkpoint, now);
    await apply(site, { id: randomUUID(), kind: "restore", before: now, after, works: [] });
  });
}

/** Adds to a checkpoint the files of `now` that it ignored, such as `.env`: it cannot tell that they are new. */
async function withIgnored(git: Git, checkpoint: string, now: string): Promise<string> {
  const deletions = (await differences(git, now, checkpoint)).filter((change) => !change.new);
  if (deletions.length === 0) return checkpoint;
  const ignored = await withIndex(git, async (indexed, file) => {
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
  const spared = deletions.filter(({ path }) => ignored.has(path));
  return spared.length > 0 ? amend(git, checkpoint, (indexed) => stage(indexed, spared, "old")) : checkpoint;
}

/** A snapshot that also holds those of `commit`'s files which are on disk, but which git now ignores. */
export async function snapshotWith(site: Site, commit: string): Promise<string> {
  const { git, top } = site.repository;
  const now = await site.snapshot();
  const ignored: string[] = [];
  for (const { path, old } of await differences(git, now, commit)) {
    if (!old && (await stampOf(top, path))) ignored.push(path);
  }
  if (ignored.length === 0) return now;
  const input = nulTerminated(ignored);
  return amend(git, now, (indexed) => indexed.run(["update-index", "--add", "-z", "--stdin"], { input }));
}
