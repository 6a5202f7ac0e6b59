import { Semaphore } from "../../platform/async.js";

/** Writes to one file take turns, whichever agents make them, and never replace an unsaved buffer. */
export class WriteLocks {
  private readonly locks = new Map<string, Semaphore>();

  constructor(
    /** Resolves symlinks, and gives a path that does not exist back as it is. */
    private readonly realPath: (path: string) => Promise<string>,
    private readonly unsavedFiles: () => string[],
  ) {}

  /** Resolves to the release. */
  async take(path: string, signal: AbortSignal, onWait: () => void): Promise<() => void> {
    const file = await this.realPath(path);
    const lock = this.locks.get(file) ?? new Semaphore(1);
    this.locks.set(file, lock);
    if (lock.isFull) onWait();
    const unlock = await lock.acquire(signal);
    const release = (): void => {
      unlock();
      if (lock.isUnused) this.locks.delete(file);
    };
    const unsaved = await Promise.all(this.unsavedFiles().map(this.realPath));
    if (!unsaved.includes(file)) return release;
    release();
    throw new Error(
      `${path} has unsaved changes in the editor, so it was left alone. Go on with other work, and tell the user to save it.`,
    );
  }
}
