/** Snapshots of the user's checkout, one for each of their messages, which they can compare with and restore. */
import { createHash, randomUUID } from "node:crypto";
import { mkdir } from "node:fs/promises";
import type { Journal } from "../../kernel/journal/journal.js";
import { deferred, within } from "../../platform/async.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { Git } from "../../platform/git/git.js";
import { amend, differences, mergeOnto, nulTerminated, treeOf, withIndex } from "../../platform/git/trees.js";
import { oneLine } from "../../platform/text.js";
import type { Checkpoint, Comparison } from "../../protocol/landing.js";
import { describeLeftOut } from "../worktrees/index.js";
import { apply, withCheckoutLock } from "./apply.js";
import { withoutChanges } from "./merge.js";
import { landingsSince, type StoredEntry } from "./undo-log.js";
import { UserCheckout } from "./user-checkout.js";
import { checkOutInto, fingerprintOf, hasExactName } from "../../platform/git/working-tree.js";

/** Starting git blocks the thread, so the turn's model request gets this long to go out first. */
const HEAD_START_MS = 100;
const REFS = "refs/skein/checkpoints/";

interface CheckpointFiles {
  commit: string;
  /** Files that existed, but that the commit does not hold as they were. A restore must leave them alone. */
  leftOut: string[];
}

/** Takes a session's checkpoints. Each is taken while the model thinks, so a turn does not wait for it. */
export class Checkpoints {
  private pending: Promise<void> = Promise.resolve();
  private needed = deferred();
  /** The label of a checkpoint that is postponed, because nothing can change the checkout in plan mode. */
  private postponed?: string;
  private hasWarned = false;

  constructor(
    private readonly checkout: UserCheckout,
    private readonly journal: Journal,
  ) {}

  /** Resolves once the pending checkpoint is taken, and never rejects. Await it before changing the checkout. */
  get taken(): Promise<void> {
    if (this.postponed !== undefined && !this.isPlanning) this.begin(this.postponed);
    this.needed.resolve();
    this.needed = deferred();
    return this.pending;
  }

  begin(label: string): void {
    const { isPlanning } = this;
    this.postponed = isPlanning ? label : undefined;
    this.pending = Promise.all([this.pending, within(this.needed.promise, HEAD_START_MS)])
      .then(() => (isPlanning ? this.markRepository() : this.take(label)))
      .catch((error: unknown) => this.checkout.warn(`No checkpoint was taken: ${messageOf(error)}`));
  }

  /**
   * Puts the files back as they were at a checkpoint. It takes another first, so that the restore can be undone.
   * Resolves to the landings that this took out of the files. Their work is back in its worktrees, as after an undo.
   */
  restore({ commit, at }: Checkpoint): Promise<StoredEntry[]> {
    const { checkout } = this;
    return withCheckoutLock(checkout, async () => {
      const { now, then } = await planRestore(checkout, commit);
      const undone: StoredEntry[] = [];
      for (const landing of await landingsSince(checkout, at)) {
        const { clean, tree } = await mergeOnto(checkout.git, then, landing.before, landing.after);
        if (!clean || tree !== (await treeOf(checkout.git, then))) undone.push(landing);
      }
      await this.record(now, "Before restoring a checkpoint");
      await apply(checkout, {
        id: randomUUID(),
        kind: "restore",
        before: now.commit,
        after: then,
        works: undone.flatMap(({ works }) => works),
        undoes: undone.map(({ id }) => id),
      });
      return undone;
    });
  }

  private get isPlanning(): boolean {
    return this.journal.tree.permissionMode === "plan";
  }

  private async take(label: string): Promise<void> {
    const { commit, leftOut } = await this.checkout.store.snapshotAround(this.checkout.top, true);
    const overLimit = leftOut.filter(({ reason }) => reason === "total");
    const warnings = describeLeftOut(overLimit, "checkpoints");
    if (!this.hasWarned) for (const warning of warnings) this.checkout.warn(warning);
    this.hasWarned ||= warnings.length > 0;
    await this.record({ commit, leftOut: leftOut.map(({ path }) => path) }, label);
  }

  /** Leaves a ref that shows the session has worked in this repository, without copying any file. */
  private async markRepository(): Promise<void> {
    const commit = await this.checkout.git.resolve("HEAD");
    if (commit) await this.writeRefs({ commit, leftOut: [] });
  }

  private async record(checkpoint: CheckpointFiles, label: string): Promise<void> {
    await this.writeRefs(checkpoint);
    this.journal.record({ type: "checkpoint.taken", commit: checkpoint.commit, label: oneLine(label, 80) });
  }

  /** One ref protects the commit from `git gc`. A second one holds the list of files that were left out. */
  private async writeRefs({ commit, leftOut }: CheckpointFiles): Promise<void> {
    const { git } = this.checkout;
    const ref = `${REFS}${this.journal.tree.sessionId}/${commit}`;
    const lines = [`update ${ref} ${commit}\n`];
    if (leftOut.length > 0) {
      const input = leftOut.map(hashOfPath).join("\n") + "\n";
      const list = await git.text(["hash-object", "-w", "--stdin"], { input });
      lines.push(`update ${ref}-without-${list} ${list}\n`);
    }
    await git.run(["update-ref", "--stdin"], { input: lines.join("") });
  }
}

/** Paths are stored as hashes, because a Read rule may hide a file's name too. */
const hashOfPath = (path: string): string =>
  createHash("sha256").update(path).digest("base64url").slice(0, 22);

/** Returns a test of whether a file was left out of a checkpoint. */
async function leftOutOf(git: Git, commit: string): Promise<(path: string) => boolean> {
  const list = ["for-each-ref", "--format=%(objectname)", `${REFS}*/${commit}-without-*`];
  const { stdout: input } = await git.run(list);
  const hashes = new Set((await git.text(["cat-file", "--batch"], { input })).split("\n"));
  return (path) => hashes.has(hashOfPath(path));
}

/** The sessions that have worked in this repository, wherever its folder was at the time. */
export async function sessionsIn(git: Git): Promise<Set<string>> {
  const names = await git.text(["for-each-ref", "--format=%(refname:lstrip=3)", REFS]);
  return new Set(names.match(/^[^/\n]+/gm));
}

export function forgetCheckpoints(git: Git, sessionId: string): Promise<void> {
  return git.deleteRefs(`${REFS}${sessionId}/`);
}

export async function changesSinceCheckpoint(
  checkout: UserCheckout,
  checkpoint: string,
): Promise<Comparison> {
  const commit = await checkout.git.resolve(checkpoint);
  if (!commit) throw new UsageError(`This repository has no checkpoint ${checkpoint}.`);
  const { now, then } = await planRestore(checkout, commit);
  return checkout.compare(then, now.commit);
}

/**
 * Returns the checkout's current state and its state after a restore. A file is not restored if a Read rule hides it,
 * or if the checkpoint ignored or skipped it, because the checkpoint does not show its old content or whether it
 * existed.
 */
async function planRestore(
  checkout: UserCheckout,
  checkpoint: string,
): Promise<{ now: CheckpointFiles; then: string }> {
  const { git } = checkout;
  const now = await snapshotIncluding(checkout, checkpoint, true);
  const [changes, wasLeftOut, isHidden] = await Promise.all([
    differences(git, now.commit, checkpoint),
    leftOutOf(git, checkpoint),
    checkout.store.hiddenIn(),
  ]);
  const deletesFiles = changes.some((change) => !change.new);
  const ignored = deletesFiles ? await ignoredBy(git, checkpoint, now.commit) : undefined;
  const spared = changes.filter(
    ({ path, new: was }) => isHidden(path) || wasLeftOut(path) || (!was && ignored?.has(path)),
  );
  return { now, then: await withoutChanges(git, checkpoint, spared) };
}

/** The files of `now` that the checkpoint's own `.gitignore` files cover. */
function ignoredBy(git: Git, checkpoint: string, now: string): Promise<Set<string>> {
  return withIndex(git, async (indexed, file) => {
    const rules = `${file}-rules`;
    await mkdir(rules);
    await indexed.run(["read-tree", checkpoint]);
    const { stdout: input } = await indexed.run(["ls-files", "-z", ":(glob)**/.gitignore"]);
    await checkOutInto(indexed, rules, input);
    await indexed.run(["read-tree", now]);
    const list = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
    return new Set(await indexed.fields(list, { env: { GIT_WORK_TREE: rules } }));
  });
}

/** Takes a snapshot that also includes the files of `commit` that are on disk but that a snapshot would now skip. */
export async function snapshotIncluding(
  checkout: UserCheckout,
  commit: string,
  limitsTotal = false,
): Promise<CheckpointFiles> {
  const { git, top } = checkout;
  const { store } = checkout;
  const [now, isHidden] = await Promise.all([store.snapshotAround(top, limitsTotal), store.hiddenIn()]);
  const added = new Set<string>();
  const changes = await differences(git, now.commit, commit);
  for (const { path, old } of changes) {
    if (!old && !isHidden(path) && (await fingerprintOf(top, path)) && (await hasExactName(top, path)))
      added.add(path);
  }
  // Where case is ignored, git goes on listing a renamed file under its old name. Both names would be one file.
  const lowerCased = new Set([...added].map((path) => path.toLowerCase()));
  const oldNames: string[] = [];
  for (const { path } of changes.filter((change) => !change.new && lowerCased.has(change.path.toLowerCase())))
    if (!(await hasExactName(top, path))) oldNames.push(path);
  const leftOut = now.leftOut.map(({ path }) => path).filter((path) => !added.has(path));
  if (added.size === 0) return { commit: now.commit, leftOut };
  const add = async (indexed: Git): Promise<void> => {
    const update = ["update-index", "-z"];
    if (oldNames.length > 0)
      await indexed.run([...update, "--force-remove", "--stdin"], { input: nulTerminated(oldNames) });
    await indexed.run([...update, "--add", "--stdin"], { input: nulTerminated([...added]) });
  };
  return { commit: await amend(git, now.commit, add), leftOut };
}
