import { createHash, randomUUID } from "node:crypto";
import { constants, createReadStream, type Stats } from "node:fs";
import { access, lstat, mkdir, open, readdir, realpath, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { addAbortSignal } from "node:stream";
import { unlessMissing } from "../../platform/errors.js";
import { rename } from "../../platform/storage/files.js";

/** Undefined if nothing is there. Rejects for anything but an ordinary file, such as a folder or a FIFO. */
export async function sizeOfFile(path: string): Promise<number | undefined> {
  const stats = await unlessMissing(stat(path));
  if (!stats || stats.isFile()) return stats?.size;
  if (stats.isDirectory()) throw new Error(`${path} is a folder. Use Glob to list its files.`);
  throw new Error(`${path} is a device, pipe or socket. Only ordinary files can be read or written.`);
}

export function readChunks(path: string, signal: AbortSignal): AsyncIterable<Buffer> {
  // If the signal were passed as an option and were already aborted, the file would never be closed.
  return addAbortSignal(signal, createReadStream(path));
}

/** Undefined if there are more than `maxBytes`. A stated size is not trusted, since it can be wrong or change. */
export async function collectUpTo(
  source: AsyncIterable<Uint8Array>,
  maxBytes: number,
): Promise<Buffer | undefined> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of source) {
    if ((bytes += chunk.length) > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export function loadUpTo(path: string, maxBytes: number, signal: AbortSignal): Promise<Buffer | undefined> {
  return collectUpTo(readChunks(path, signal), maxBytes);
}

/** Replaces a file atomically. It writes through a symlink, keeps the mode, and creates missing folders. */
export async function replaceFile(path: string, content: Buffer): Promise<void> {
  await checkWritable(path);
  const old = await unlessMissing(stat(path));
  if (!old) await mkdir(dirname(path), { recursive: true });
  const target = old ? await realpath(path) : path;
  const draft = join(dirname(target), `${draftMark(target)}${randomUUID()}.tmp`);
  try {
    await writeDraft(draft, content, old);
    await rename(draft, target);
  } catch (error) {
    await rm(draft, { force: true });
    throw error;
  }
}

/** Removes the temporary files that `replaceFile` left beside this file if its thread or process died. */
export async function removeDrafts(path: string): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const [folder, mark] = [dirname(target), draftMark(target)];
  for (const name of await readdir(folder))
    if (name.startsWith(mark)) await rm(join(folder, name), { force: true });
}

function draftMark(target: string): string {
  return `.skein-${createHash("sha256").update(basename(target)).digest("hex").slice(0, 8)}-`;
}

/** Rejects where `replaceFile` would, without changing anything. */
export async function checkWritable(path: string): Promise<void> {
  if (await unlessMissing(stat(path))) {
    // A rename would replace a read-only file, although somebody protected it on purpose.
    return access(path, constants.W_OK).catch(() => {
      throw new Error(`${path} is read-only. Leave it as it is, or make it writable first.`);
    });
  }
  if (await lstat(path).catch(() => undefined))
    throw new Error(`${path} is a link to a file that does not exist. Write to the link's target instead.`);
  for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder)) {
    const stats = await unlessMissing(stat(folder));
    if (stats?.isDirectory()) return;
    if (stats)
      throw new Error(`${folder} is a file, so it cannot hold ${basename(path)}. Choose another path.`);
  }
}

async function writeDraft(path: string, content: Buffer, old: Stats | undefined): Promise<void> {
  const file = await open(path, "wx", old?.mode);
  try {
    await file.writeFile(content);
    if (old) {
      // Only root can change a file's owner, and some file systems have no owners or modes.
      await file.chown(old.uid, old.gid).catch(() => undefined);
      await file.chmod(old.mode).catch(() => undefined);
    }
    await file.datasync();
  } finally {
    await file.close();
  }
}
