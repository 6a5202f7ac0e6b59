import { UsageError } from "../../platform/errors.js";
import { changesBetween } from "../../platform/git/changes.js";
import { mergeOnto } from "../../platform/git/trees.js";
import { someOf, type FileChange } from "../../protocol/landing.js";
import { apply, exclusively } from "./apply.js";
import { snapshotWith } from "./checkpoints.js";
import { findLanding } from "./undo-log.js";
import { Refusal, type Site, type Work } from "./user-checkout.js";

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
    const { commit: now } = await snapshotWith(site, landing.after);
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
