import { createHash, randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { lstat, mkdir, readdir, rename, utimes } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../platform/errors.js";
import { at, copyWithTime, fingerprintOf, inSlices, listTree, type Entry } from "./files.js";
import { removeFolder } from "./registry.js";

const MAX_UNUSED_MS = 7 * 24 * 60 * 60 * 1000;

/**
 * One copy of each of the user's large packages, from which worktrees take hard links. It needs no lock: a copy
 * is renamed into place when it is whole, and removing one takes nothing from the worktrees that link to it.
 */
export class PackageStore {
  constructor(private readonly folder: string) {}

  /**
   * The stored copy of the user's package at `original`, as `entries` list it in `source`. A copy is only made
   * from the user's own files, so there is none of a package that a parent agent has changed.
   */
  async copyOf(
    original: string,
    source: string,
    entries: Entry[],
    isUsers: boolean,
  ): Promise<string | undefined> {
    const prefix = createHash("sha256").update(original).digest("hex").slice(0, 16);
    const fingerprint = fingerprintOf(entries);
    const stored = join(this.folder, `${prefix}-${fingerprint}`);
    // The copy is checked each time, because a program that Skein did not start may have written through a link.
    if (fingerprintOf(await listTree(stored)) === fingerprint) {
      await unlessMissing(utimes(stored, new Date(), new Date()));
      return stored;
    }
    if (!isUsers) return undefined;
    await this.remove((name) => name.startsWith(`${prefix}-`));
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    const draft = join(this.folder, `draft-${randomUUID()}`);
    try {
      await inSlices(entries, (entry) => {
        const to = at(draft, entry.path);
        return entry.kind === "folder" ? mkdirSync(to) : copyWithTime(at(source, entry.path), to, entry);
      });
      // The rename fails if another process has stored the same package first.
      await rename(draft, stored).catch(() => undefined);
    } finally {
      await removeFolder(draft);
    }
    return stored;
  }

  /** Removes the copies that no new worktree has used for a week, and drafts that a crash left. */
  prune(): Promise<void> {
    return this.remove(async (name) => {
      const stats = await unlessMissing(lstat(join(this.folder, name)));
      return stats !== undefined && Date.now() - stats.mtimeMs > MAX_UNUSED_MS;
    });
  }

  private async remove(isOld: (name: string) => boolean | Promise<boolean>): Promise<void> {
    for (const name of (await unlessMissing(readdir(this.folder))) ?? [])
      if (await isOld(name)) await removeFolder(join(this.folder, name));
  }
}
