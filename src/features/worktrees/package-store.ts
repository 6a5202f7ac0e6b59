import { createHash, randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { lstat, mkdir, readdir, utimes } from "node:fs/promises";
import { join } from "node:path";
import { Semaphore } from "../../platform/async.js";
import { unlessMissing } from "../../platform/errors.js";
import { rename } from "../../platform/storage/files.js";
import type { DependencyPlan, Package } from "./dependency-plan.js";
import { at, copyWithTime, fingerprintOf, inSlices, listTree, removeFolder } from "./file-operations.js";

const COPIES_AT_ONCE = 3;
const MAX_UNUSED_MS = 7 * 24 * 60 * 60 * 1000;

/**
 * Stores one copy of each of the user's large packages, for worktrees to hard-link from. No lock is needed: a copy is
 * renamed into place once complete, and deleting it does not affect existing hard links.
 */
export class PackageStore {
  /** The worktrees of one scan wait for the same copy of each package. */
  private readonly copies = new WeakMap<Package, Promise<string | undefined>>();
  private readonly copying = new Semaphore(COPIES_AT_ONCE);

  constructor(private readonly folder: string) {}

  /**
   * The folder of a package's stored copy. Copies are made only from the user's own files (`isUsers`), so this returns
   * undefined for a package that a parent agent has changed.
   */
  copyOf(plan: DependencyPlan, one: Package, isUsers: boolean): Promise<string | undefined> {
    const copy = this.copies.get(one) ?? this.copying.run(() => this.findOrCopy(plan, one, isUsers));
    this.copies.set(one, copy);
    return copy;
  }

  /** Removes the copies that no new worktree has used for a week, and drafts that a crash left. */
  prune(): Promise<void> {
    return this.remove(async (name) => {
      const stats = await unlessMissing(lstat(join(this.folder, name)));
      return stats !== undefined && Date.now() - stats.mtimeMs > MAX_UNUSED_MS;
    });
  }

  private async findOrCopy(
    plan: DependencyPlan,
    { path, entries }: Package,
    isUsers: boolean,
  ): Promise<string | undefined> {
    const [original, source] = [join(plan.lender, path), join(plan.source, path)];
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

  private async remove(isOld: (name: string) => boolean | Promise<boolean>): Promise<void> {
    for (const name of (await unlessMissing(readdir(this.folder))) ?? []) {
      if (!(await isOld(name))) continue;
      // After the rename, a `cp` that is linking from this copy fails, where it would otherwise skip files.
      const old = join(this.folder, `old-${randomUUID()}`);
      await unlessMissing(rename(join(this.folder, name), old));
      await removeFolder(old);
    }
  }
}
