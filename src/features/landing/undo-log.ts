/**
 * The record of what Skein has written into a checkout, kept in that checkout's git folder. The folder `pending` holds
 * the change in progress, and each numbered folder a landing that can be undone. Each has an `entry.json`, and the
 * original files under `old`.
 */
import { readdir, readFile, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { unlessMissing } from "../../platform/errors.js";
import { rename, writeFileAtomic } from "../../platform/storage/files.js";
import { UserCheckout } from "./user-checkout.js";

const KEPT_LANDINGS = 20;

const entrySchema = z.object({
  /** An entry with `toBranch` has version 2, so that an older Skein does not apply its undo to the working tree. */
  version: z.literal([1, 2]),
  id: z.string(),
  kind: z.enum(["landing", "undo", "restore"]),
  /** True once every file is in place. After a crash, such a change is completed, and any other is rolled back. */
  written: z.boolean(),
  /** True if the checkout changed during the check, so the landed tree differs from the checked one. */
  differs: z.boolean().optional(),
  /** The branch that a landing made. Such a landing writes no file. */
  toBranch: z.string().optional(),
  /** The landings that the restore of a checkpoint takes back. */
  undoes: z.array(z.string()).optional(),
  before: z.string(),
  after: z.string(),
  /** `old` and `new` are fingerprints of the file on disk. `blob` is the old file's mode and id in git. */
  steps: z.array(
    z.object({
      path: z.string(),
      old: z.string().optional(),
      new: z.string().optional(),
      blob: z.string().optional(),
    }),
  ),
  /** Folders that were there before a new file went into them. */
  folders: z.array(z.string()),
  works: z.array(
    z.object({ branch: z.string(), base: z.string(), tip: z.string(), agentId: z.string().optional() }),
  ),
});

export type Entry = z.infer<typeof entrySchema>;

export type StoredEntry = Entry & { folder: string };

export const undoLogFolder = ({ gitDir }: UserCheckout): string => join(gitDir, "skein", "landings");
export const pendingFolder = (checkout: UserCheckout): string => join(undoLogFolder(checkout), "pending");
export const undoRef = (id: string): string => `refs/skein/undo/${id}`;

export async function readEntry(folder: string): Promise<StoredEntry | undefined> {
  const file = join(folder, "entry.json");
  const text = await unlessMissing(readFile(file, "utf8"));
  if (text === undefined) return undefined;
  try {
    return { ...entrySchema.parse(JSON.parse(text)), folder };
  } catch (cause) {
    throw new Error(`${file} is damaged, or from a newer Skein. Update Skein, or move its folder away.`, {
      cause,
    });
  }
}

export async function writeEntry(folder: string, entry: Entry): Promise<void> {
  await writeFileAtomic(join(folder, "entry.json"), JSON.stringify(entry));
}

async function numbers(checkout: UserCheckout): Promise<number[]> {
  const names = (await unlessMissing(readdir(undoLogFolder(checkout)))) ?? [];
  return names
    .filter((name) => /^\d+$/.test(name))
    .map(Number)
    .sort((a, b) => a - b);
}

/** Finds the latest landing that can be undone, or the one with this id. */
export async function findLanding(checkout: UserCheckout, id?: string): Promise<StoredEntry | undefined> {
  for (const number of (await numbers(checkout)).reverse()) {
    const entry = await readEntry(join(undoLogFolder(checkout), String(number)));
    if (entry && (id === undefined || id === entry.id)) return entry;
  }
  return undefined;
}

/** The landings in the working tree that were made after a time, newest first. */
export async function landingsSince(checkout: UserCheckout, time: number): Promise<StoredEntry[]> {
  const found: StoredEntry[] = [];
  for (const number of (await numbers(checkout)).reverse()) {
    const entry = await readEntry(join(undoLogFolder(checkout), String(number)));
    if (!entry || entry.toBranch !== undefined) continue;
    if ((await stat(join(entry.folder, "entry.json"))).mtimeMs > time) found.push(entry);
  }
  return found;
}

/** Makes the pending landing the latest one, and deletes the oldest beyond the limit. */
export async function keepPendingForUndo(checkout: UserCheckout): Promise<void> {
  const taken = await numbers(checkout);
  const folderOf = (number: number): string => join(undoLogFolder(checkout), String(number));
  await rename(pendingFolder(checkout), folderOf((taken.at(-1) ?? 0) + 1));
  for (const number of taken.slice(0, 1 - KEPT_LANDINGS)) await dropEntry(checkout, folderOf(number));
}

export async function dropEntry(checkout: UserCheckout, folder: string): Promise<void> {
  const entry = await readEntry(folder);
  // The entry goes first, so that a crash cannot leave one whose originals are half gone.
  await rm(join(folder, "entry.json"), { force: true });
  if (entry?.kind === "landing") await checkout.git.run(["update-ref", "-d", undoRef(entry.id)]);
  await rm(folder, { recursive: true, force: true });
}
