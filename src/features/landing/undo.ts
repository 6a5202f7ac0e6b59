import { UsageError } from "../../platform/errors.js";
import { changesBetween } from "../../platform/git/changes.js";
import { mergeOnto } from "../../platform/git/trees.js";
import { someOf } from "../../protocol/landing.js";
import { describeUndo, type UndoPoint } from "../../protocol/review.js";
import { apply, withCheckoutLock } from "./apply.js";
import { snapshotIncluding } from "./checkpoints.js";
import { findLanding, type StoredEntry } from "./undo-log.js";
import { Refusal, UserCheckout } from "./user-checkout.js";

/** The landing that the next undo takes back, whichever process made it. */
export async function nextUndo(checkout: UserCheckout): Promise<UndoPoint | undefined> {
  const landing = await findLanding(checkout);
  return landing && pointOf(checkout, landing);
}

async function pointOf(
  { git }: UserCheckout,
  { id, works, before, after, toBranch }: StoredEntry,
): Promise<UndoPoint> {
  const files = await changesBetween(git, before, after);
  return { landingId: id, branches: works.map(({ branch }) => branch), files, ...(toBranch && { toBranch }) };
}

/**
 * Undoes the latest landing with a reverse merge, so that later edits are kept. With `landingId`, it refuses if the
 * latest is another one. The result's `files` are those that the undo changed, or that the deleted branch had changed.
 */
export function undo(checkout: UserCheckout, signal?: AbortSignal, landingId?: string): Promise<UndoPoint> {
  const { git } = checkout;
  const attempt = async (): Promise<UndoPoint> => {
    const landing = await findLanding(checkout);
    if (!landing) throw new UsageError("There is no landing to undo in this checkout.");
    const { id, works, toBranch, before, after } = landing;
    const point = await pointOf(checkout, landing);
    if (landingId !== undefined && landingId !== id)
      throw new Refusal(`Nothing was undone. The latest in this checkout is now ${describeUndo(point)}.`);
    if (toBranch !== undefined) {
      await apply(checkout, { id, kind: "undo", before, after: before, works }, landing);
      await deleteBranch(checkout, toBranch, after);
      return point;
    }

    const { commit: now } = await snapshotIncluding(checkout, after);
    const merge = await mergeOnto(git, now, after, before);
    if (!merge.clean) {
      throw new Refusal(
        `Nothing was undone: later edits to ${someOf(merge.conflicts) || "the same folders"} conflict with taking the landing back. Revert those edits, then try again.`,
      );
    }
    await apply(checkout, { id, kind: "undo", before: now, after: merge.tree, works }, landing);
    return { ...point, files: await changesBetween(git, now, merge.tree) };
  };
  return withCheckoutLock(checkout, attempt, signal);
}

/** Deletes the branch that a landing made, unless the user has begun to use it. Nothing is deleted from a remote. */
async function deleteBranch({ git, warn }: UserCheckout, name: string, commit: string): Promise<void> {
  const format = "--format=%(objectname)%00%(worktreepath)%00%(upstream:remotename)";
  const [tip, checkedOutAt, remote] = (await git.text(["for-each-ref", format, `refs/heads/${name}`])).split(
    "\0",
  );
  if (remote) warn(`${name} stays on ${remote}, and so does any pull request. Close that there.`);
  if (tip === commit && !checkedOutAt) await git.run(["branch", "--quiet", "-D", name]);
  else if (tip)
    warn(`The branch ${name} stays, since ${checkedOutAt ? "it is checked out" : "it has newer commits"}.`);
}
