import { messageOf } from "../../platform/errors.js";
import type { Journal } from "../../kernel/journal/journal.js";
import { oneLine } from "../../platform/text.js";
import { deferred, within } from "../../platform/async.js";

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
