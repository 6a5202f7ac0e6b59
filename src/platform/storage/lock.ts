/**
 * A cross-process lock: a folder with one file, which names the owner. To take it, a process renames a prepared folder
 * into place, which fails while another owner's file is there. A dead owner's file is deleted by its unique name, so
 * two processes that take over at once cannot remove each other's lock.
 */
import { randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rename, rm, rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sleep } from "../async.js";
import { codeOf, unlessMissing } from "../errors.js";
import { isAlive, processIdentity, thisProcess, type ProcessIdentity } from "../process/identity.js";

/** Releases a lock. Safe to call more than once. */
export type Release = () => Promise<void>;
export type LockAttempt = { release: Release; owner?: never } | { owner: ProcessIdentity; release?: never };

const OCCUPIED = ["ENOTEMPTY", "EEXIST", ...(process.platform === "win32" ? ["EPERM"] : [])];
/** A folder that is yet to be renamed into place. Its owner may be about to fill it. */
const STAGED = /\.[\da-f-]{36}$/;
const MAX_TAKEOVERS = 50;

/** Takes the lock, or returns the live process that holds it, which may be this one. */
export async function tryLock(path: string): Promise<LockAttempt> {
  const token = randomUUID();
  const staged = `${path}.${token}`;
  await mkdir(staged, { recursive: true, mode: 0o700 });
  try {
    await writeFile(join(staged, token), JSON.stringify({ version: 1, ...(await thisProcess()) }));
    for (let attempt = 0; ; attempt++) {
      try {
        await rename(staged, path);
        return { release: () => removeOwners(path, [token]) };
      } catch (error) {
        if (!OCCUPIED.includes(codeOf(error) ?? "") || attempt === MAX_TAKEOVERS) throw error;
      }
      const { owner, dead } = await inspect(path);
      if (owner) return { owner };
      await removeOwners(path, dead);
      // Windows gives the same error while a virus scanner holds the new file. These pauses add up to five seconds.
      if (dead.length === 0 && attempt > 0) await sleep(attempt * 4);
    }
  } finally {
    await rm(staged, { recursive: true, force: true });
  }
}

/** Takes the lock, waiting for as long as another live process holds it. */
export async function lock(path: string, signal?: AbortSignal): Promise<Release> {
  for (let pause = 5; ; pause = Math.min(pause * 2, 200)) {
    signal?.throwIfAborted();
    const { release } = await tryLock(path);
    if (release) return release;
    await sleep(pause, signal);
  }
}

/** Removes a lock that a dead process left, for when nothing may ever need to take it again. */
export async function clearIfDead(path: string): Promise<void> {
  const { owner, dead } = await inspect(path);
  if (!owner) await removeOwners(path, dead);
}

/** Calls `clearIfDead` for each lock in a folder whose name matches. */
export async function clearDeadIn(folder: string, names: RegExp): Promise<void> {
  for (const name of (await unlessMissing(readdir(folder))) ?? [])
    if (names.test(name) && !STAGED.test(name)) await clearIfDead(join(folder, name));
}

/** The live process that holds the lock. */
export async function ownerOf(path: string): Promise<ProcessIdentity | undefined> {
  return (await inspect(path)).owner;
}

async function inspect(path: string): Promise<{ owner?: ProcessIdentity; dead: string[] }> {
  const names = (await unlessMissing(readdir(path))) ?? [];
  for (const name of names) {
    const owner = parseOwner((await unlessMissing(readFile(join(path, name), "utf8"))) ?? "");
    if (owner && (await isAlive(owner))) return { owner, dead: [] };
  }
  return { dead: names };
}

/** An owner's file is complete before it is renamed into place, so only a power cut can have damaged it. */
function parseOwner(text: string): ProcessIdentity | undefined {
  try {
    return processIdentity.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

async function removeOwners(path: string, names: string[]): Promise<void> {
  await Promise.all(names.map((name) => rm(join(path, name), { force: true })));
  // This fails, as it should, if the next owner has already taken the lock.
  await rmdir(path).catch(() => undefined);
}
