import { UsageError } from "../../platform/errors.js";
import { changesBetween } from "../../platform/git/changes.js";
import { mergeOnto } from "../../platform/git/trees.js";
import { someOf, type FileChange } from "../../protocol/landing.js";
import { apply, withCheckoutLock } from "./apply.js";
import { snapshotIncluding } from "./checkpoints.js";
import { findLanding } from "./undo-log.js";
import { Refusal, UserCheckout } from "./user-checkout.js";

interface Undone {
  landingId: string;
  branches: string[];
  files: FileChange[];
}

/** Undoes the latest landing with a reverse merge, so that later edits are kept. */
export function undo(checkout: UserCheckout, signal?: AbortSignal): Promise<Undone> {
  const { git } = checkout;
  const attempt = async (): Promise<Undone> => {
    const landing = await findLanding(checkout);
    if (!landing) throw new UsageError("There is no landing to undo in this checkout.");
    const { id, works } = landing;
    const { commit: now } = await snapshotIncluding(checkout, landing.after);
    const merge = await mergeOnto(git, now, landing.after, landing.before);
    if (!merge.clean) {
      throw new Refusal(
        `Nothing was undone: later edits to ${someOf(merge.conflicts) || "the same folders"} conflict with taking the landing back. Revert those edits, then try again.`,
      );
    }
    await apply(checkout, { id, kind: "undo", before: now, after: merge.tree, works }, landing);
    const branches = works.map(({ branch }) => branch);
    return { landingId: id, branches, files: await changesBetween(git, now, merge.tree) };
  };
  return withCheckoutLock(checkout, attempt, signal);
}
