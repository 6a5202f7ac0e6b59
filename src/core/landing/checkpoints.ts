import { messageOf } from "../errors.js";
import type { Journal } from "../session/journal.js";
import { oneLine } from "../text.js";
import { deferred, within } from "../waiting.js";

/** Starting git blocks the thread, so the turn's request gets this long to go out first. */
const HEAD_START_MS = 100;

export interface CheckpointStore {
  snapshot(): Promise<string>;
  /** Keeps a commit from `git gc`. */
  hold(commit: string): Promise<void>;
}

/** Snapshots of the user's checkout. One is taken while the model thinks, so a turn does not wait for it. */
export class Checkpoints {
  private pending: Promise<void> = Promise.resolve();
  private needed = deferred();

  constructor(
    private readonly journal: Journal,
    private readonly store: CheckpointStore,
  ) {}

  /** Whatever may change the checkout awaits this first. It never rejects. */
  get taken(): Promise<void> {
    this.needed.resolve();
    this.needed = deferred();
    return this.pending;
  }

  begin(label: string): void {
    this.pending = Promise.all([this.pending, within(this.needed.promise, HEAD_START_MS)])
      .then(async () => this.keep(await this.store.snapshot(), label))
      .catch((error: unknown) =>
        this.journal.notice("warning", `No checkpoint was taken: ${messageOf(error)}`),
      );
  }

  async keep(commit: string, label: string): Promise<void> {
    await this.store.hold(commit);
    this.journal.record({ type: "checkpoint.taken", commit, label: oneLine(label, 80) });
  }
}
