import { createHash, randomUUID } from "node:crypto";
import { constants, createReadStream, type Stats } from "node:fs";
import { access, lstat, mkdir, open, readdir, realpath, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { addAbortSignal } from "node:stream";
import type { Files } from "./files-port.js";
import { unlessMissing } from "../../platform/errors.js";

export const disk: Files = {
  async sizeOf(path) {
    const stats = await unlessMissing(stat(path));
    if (!stats || stats.isFile()) return stats?.size;
    if (stats.isDirectory()) throw new Error(`${path} is a folder. Use Glob to list its files.`);
    throw new Error(`${path} is a device, pipe or socket. Only ordinary files can be read or written.`);
  },

  // Given as an option, a signal that is already aborted leaves the file open for good.
  chunks: (path, signal) => addAbortSignal(signal, createReadStream(path)),

  checkWritable,

  async replace(path, content) {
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
  },
};

/** Removes what a `replace` of this file left beside it, if its thread or process died half-way. */
export async function removeDrafts(path: string): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const [folder, mark] = [dirname(target), draftMark(target)];
  for (const name of await readdir(folder))
    if (name.startsWith(mark)) await rm(join(folder, name), { force: true });
}

function draftMark(target: string): string {
  return `.skein-${createHash("sha256").update(basename(target)).digest("hex").slice(0, 8)}-`;
}

async function checkWritable(path: string): Promise<void> {
  if (await unlessMissing(stat(path))) {
    // A rename would go straight through a read-only file, which somebody made so on purpose.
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
      // Only root can give a file away, and some file systems have neither owners nor modes.
      await file.chown(old.uid, old.gid).catch(() => undefined);
      await file.chmod(old.mode).catch(() => undefined);
    }
    await file.datasync();
  } finally {
    await file.close();
  }
}
