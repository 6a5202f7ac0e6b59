import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { unlessMissing, UsageError } from "../../platform/errors.js";
import { isAlive, processIdentity } from "../../platform/process/identity.js";
import { writeFileAtomic } from "../../platform/storage/files.js";
import { lock } from "../../platform/storage/lock.js";
import { branchOf } from "./names.js";

/** `path` is from the worktree's top. `lender` is the user's folder that it is a copy of. */
const dependencyFolder = z.object({ path: z.string(), lender: z.string() });
export type DependencyFolder = z.infer<typeof dependencyFolder>;

/** A package whose files are hard links into the package store. `inode` is that of its folder. */
const sharedPackage = z.object({ path: z.string(), inode: z.string() });
export type SharedPackage = z.infer<typeof sharedPackage>;

const stored = z.object({
  version: z.literal(1),
  sessionId: z.string(),
  agentId: z.string(),
  description: z.string(),
  /** The commit that the agent's work is compared with. A landing moves it. */
  base: z.string().regex(/^[0-9a-f]{40,64}$/),
  /** The checkout that the worktree's ignored files and dependencies come from. */
  from: z.string(),
  throwaway: z.boolean(),
  createdAt: z.number(),
  /** When the agent could first write in the worktree. */
  readyAt: z.number().optional(),
  /** The process whose agent is working in the worktree. */
  owner: processIdentity.optional(),
  /** Only a ready folder can hold work: any other is half made, or half removed. */
  ready: z.boolean(),
  gone: z.enum(["landed", "discarded"]).optional(),
  /** When the folder was removed. A newer file in that folder was saved afterwards, for example from an open editor. */
  goneAt: z.number().optional(),
  /** The branch's last commit, saved for when the branch no longer exists. */
  tip: z.string().optional(),
  /** Changed files that the user has excluded from landing. */
  leftOut: z.array(z.string()).default([]),
  /** Files that its agent wrote with a file tool, and that git ignores or whose names suggest build output. */
  written: z.array(z.string()).default([]),
  included: z.array(z.string()).default([]),
  dependencies: z.array(dependencyFolder).default([]),
  /** Absent in a worktree of version 0.1, whose packages are symlinks to the user's until `privateFor` is set. */
  shared: z.array(sharedPackage).optional(),
  privateFor: z.enum(["set-up", "agent"]).optional(),
  /** The installed packages, as they were before the agent began. */
  dependencyStamp: z.string().optional(),
  /** Ignored build output that was copied in. */
  output: z.array(z.string()).default([]),
  pythonPath: z.array(z.string()).default([]),
  /** Settings for package managers, as environment variables. */
  variables: z.record(z.string(), z.string()).default({}),
  /** A hash of each ignored path and submodule, taken before the agent began. */
  stamps: z.record(z.string(), z.string()).default({}),
});

export type WorktreeRecord = z.infer<typeof stored> & { slug: string; path: string; branch: string };
export type NewWorktree = Pick<
  WorktreeRecord,
  "slug" | "sessionId" | "agentId" | "description" | "base" | "from" | "throwaway"
>;

/** What Skein knows of each worktree. It is kept outside them, where no agent writes. */
export class Records {
  readonly folder: string;
  /** Worktrees that this process has stopped using, but whose records could not be written to say so. */
  private readonly disowned = new Set<string>();

  constructor(private readonly root: string) {
    this.folder = join(root, ".records");
  }

  draft(worktree: NewWorktree): WorktreeRecord {
    return this.parse(worktree.slug, { ...worktree, version: 1, createdAt: Date.now(), ready: false });
  }

  async read(slug: string): Promise<WorktreeRecord | undefined> {
    const text = await unlessMissing(readFile(this.fileOf(slug), "utf8"));
    try {
      const record = text === undefined ? undefined : this.parse(slug, JSON.parse(text));
      const isStale = this.disowned.has(slug) && record?.owner?.pid === process.pid;
      return isStale ? { ...record, owner: undefined } : record;
    } catch {
      throw new UsageError(
        `${this.fileOf(slug)} is damaged, or from a newer Skein. Update Skein, or take the work from the branch ${branchOf(slug)} with git.`,
      );
    }
  }

  /** Oldest first. A record that cannot be read is skipped, so nothing touches its worktree. */
  async all(): Promise<WorktreeRecord[]> {
    const names = (await unlessMissing(readdir(this.folder))) ?? [];
    const records: WorktreeRecord[] = [];
    for (const name of names.filter((name) => name.endsWith(".json"))) {
      const record = await this.read(name.slice(0, -".json".length)).catch(() => undefined);
      if (record) records.push(record);
    }
    return records.sort((a, b) => a.createdAt - b.createdAt);
  }

  async write(record: WorktreeRecord): Promise<WorktreeRecord> {
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await writeFileAtomic(this.fileOf(record.slug), JSON.stringify(stored.parse(record)));
    this.disowned.delete(record.slug);
    return record;
  }

  /** Makes this process treat the worktree as having no owner, without a write to the disk. */
  disown(slug: string): void {
    this.disowned.add(slug);
  }

  delete(slug: string): Promise<void> {
    return rm(this.fileOf(slug), { force: true });
  }

  /** Runs `work` on the record, if there is one, under a lock that also excludes other processes. */
  async changing<T>(
    slug: string,
    work: (record?: WorktreeRecord) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    const release = await lock(join(this.folder, `${slug}.lock`), signal);
    return this.read(slug).then(work).finally(release);
  }

  private parse(slug: string, data: unknown): WorktreeRecord {
    return { ...stored.parse(data), slug, path: join(this.root, slug), branch: branchOf(slug) };
  }

  private fileOf(slug: string): string {
    return join(this.folder, `${slug}.json`);
  }
}

/** What Skein put in a worktree, and must never commit. */
export function providedIn({
  included,
  dependencies,
}: Pick<WorktreeRecord, "included" | "dependencies">): string[] {
  return [...included, ...dependencies.map(({ path }) => path)];
}

/** A scratch worktree belongs to no agent, and has no branch. */
export function isScratch({ agentId }: WorktreeRecord): boolean {
  return agentId === "";
}

/** Whether an agent of a live process is working in the worktree. */
export async function isBusy({ owner }: WorktreeRecord): Promise<boolean> {
  return owner !== undefined && isAlive(owner);
}
