import { lstat, readdir, readlink, realpath } from "node:fs/promises";
import { basename, dirname, isAbsolute, join } from "node:path";
import type { Disk } from "../../kernel/permissions/disk.js";

const MAX_LINKS = 40;

/** Writing through a link whose target does not exist creates the target, so such a link is followed too. */
async function realPath(path: string, links = { left: MAX_LINKS }): Promise<string> {
  const real = await realpath(path).catch(() => undefined);
  if (real !== undefined || dirname(path) === path) return real ?? path;
  const folder = await realPath(dirname(path), links);
  const entry = join(folder, basename(path));
  const target = await readlink(entry).catch(() => undefined);
  // The system refuses a loop of links as well, so where it seems to end does not matter.
  if (target === undefined || links.left-- <= 0) return entry;
  return realPath(isAbsolute(target) ? target : `${folder}/${target}`, links);
}

export const gateDisk: Disk = {
  realPath: (path) => realPath(path),
  async list(path) {
    const entries = await readdir(path, { withFileTypes: true }).catch(() => undefined);
    return entries?.map((entry) => ({
      name: entry.name,
      kind: entry.isDirectory() ? "folder" : entry.isSymbolicLink() ? "link" : "file",
    }));
  },
  exists: (path) =>
    lstat(path).then(
      () => true,
      () => false,
    ),
};
