import { createHash, randomUUID } from "node:crypto";
import { mkdir } from "node:fs/promises";
import { sep } from "node:path";
import type { Journal } from "../../kernel/journal/journal.js";
import { deferred, within } from "../../platform/async.js";
import { messageOf } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import { amend, differences, nulTerminated, stage, withIndex } from "../../platform/git/trees.js";
import { oneLine } from "../../platform/text.js";
import { describeLeftOut } from "../worktrees/index.js";
import { apply, exclusively } from "./apply.js";
import type { Site } from "./user-checkout.js";
import { stampOf } from "./working-tree.js";

/** Starting git blocks the thread, so the turn's request gets this long to go out first. */
const HEAD_START_MS = 100;

export interface Checkpoint {
  commit: string;
  /** Files that were there, and that the commit does not hold as they were. A restore must leave them alone. */
  leftOut: string[];
}

export interface CheckpointStore {
  snapshot(): Promise<Checkpoint & { warnings: string[] }>;
  /** Keeps a checkpoint from `git gc`. */
  hold(checkpoint: Checkpoint): Promise<void>;
  /** Notes in the repository that the session has worked there, without copying any file. */
  mark(): Promise<void>;
}

/** Snapshots of the user's checkout. One is taken while the model thinks, so a turn does not wait for it. */
export class Checkpoints {
  private pending: Promise<void> = Promise.resolve();
  private needed = deferred();
  /** The label of a checkpoint that is put off, because nothing can change the checkout in plan mode. */
  private putOff?: string;
  private hasWarned = false;

  constructor(
    private readonly journal: Journal,
    private readonly store: CheckpointStore,
  ) {}

  /** Whatever may change the checkout awaits this first. It never rejects. */
  get taken(): Promise<void> {
    if (this.putOff !== undefined && !this.isPlanning) this.begin(this.putOff);
    this.needed.resolve();
    this.needed = deferred();
    return this.pending;
  }

  begin(label: string): void {
    const { isPlanning } = this;
    this.putOff = isPlanning ? label : undefined;
    this.pending = Promise.all([this.pending, within(this.needed.promise, HEAD_START_MS)])
      .then(() => (isPlanning ? this.store.mark() : this.take(label)))
      .catch((error: unknown) =>
        this.journal.notice("warning", `No checkpoint was taken: ${messageOf(error)}`),
      );
  }

  async keep(checkpoint: Checkpoint, label: string): Promise<void> {
    await this.store.hold(checkpoint);
    this.journal.record({ type: "checkpoint.taken", commit: checkpoint.commit, label: oneLine(label, 80) });
  }

  private get isPlanning(): boolean {
    return this.journal.tree.permissionMode === "plan";
  }

  private async take(label: string): Promise<void> {
    const { warnings, ...checkpoint } = await this.store.snapshot();
    if (!this.hasWarned) for (const warning of warnings) this.journal.notice("warning", warning);
    this.hasWarned ||= warnings.length > 0;
    await this.keep(checkpoint, label);
  }
}

export function checkpointStore({ store, repository }: Site, sessionId: string): CheckpointStore {
  const { git, top } = repository;
  return {
    async snapshot() {
      const { commit, leftOut } = await store.snapshotAround(top, true);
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
    site.store.hiddenIn(),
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
  const { store } = site;
  const [now, isHidden] = await Promise.all([store.snapshotAround(top, limitsTotal), store.hiddenIn()]);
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

const CHECKPOINTS = "refs/skein/checkpoints/";
const refsOf = (sessionId: string): string => `${CHECKPOINTS}${sessionId}/`;
/** A name may itself be something that a Read rule hides. */
const markOf = (path: string): string => createHash("sha256").update(path).digest("base64url").slice(0, 22);

/** Keeps a checkpoint from `git gc`, with a note of the files that were there and that it does not hold. */
export async function holdCheckpoint(
  git: Git,
  sessionId: string,
  commit: string,
  leftOut: string[] = [],
): Promise<void> {
  const lines = [`update ${refsOf(sessionId)}${commit} ${commit}\n`];
  if (leftOut.length > 0) {
    const note = await git.text(["hash-object", "-w", "--stdin"], {
      input: leftOut.map(markOf).join("\n") + "\n",
    });
    lines.push(`update ${refsOf(sessionId)}${commit}-without-${note} ${note}\n`);
  }
  await git.run(["update-ref", "--stdin"], { input: lines.join("") });
}

/** Gives a test of whether a file was left out of a checkpoint. */
export async function leftOutOf(git: Git, commit: string): Promise<(path: string) => boolean> {
  const list = ["for-each-ref", "--format=%(objectname)", `${CHECKPOINTS}*/${commit}-without-*`];
  const { stdout: input } = await git.run(list);
  const marks = new Set((await git.text(["cat-file", "--batch"], { input })).split("\n"));
  return (path) => marks.has(markOf(path));
}

/** The sessions that have worked in this repository, wherever its folder was at the time. */
export async function sessionsIn(git: Git): Promise<Set<string>> {
  const names = await git.text(["for-each-ref", "--format=%(refname:lstrip=3)", CHECKPOINTS]);
  return new Set(names.match(/^[^/\n]+/gm));
}

export function forgetCheckpoints(git: Git, sessionId: string): Promise<void> {
  return git.deleteRefs(refsOf(sessionId));
}
