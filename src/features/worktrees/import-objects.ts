import { createHash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { copyFile, lstat, mkdir, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { unlessMissing } from "../../platform/errors.js";
import type { AgentDirectory } from "./agent-git-directory.js";
import type { Git } from "../../platform/git/git.js";
import { rename } from "../../platform/storage/files.js";

/**
 * Copies the objects needed by `wanted` and by the index of `git` from an agent's object store to the user's, verifying
 * each one. Returns the commit that each id resolves to, omitting damaged ones. `known` lists commits that the user
 * already has, where the search can stop.
 */
export async function importObjects(
  git: Git,
  from: AgentDirectory,
  wanted: string[],
  known: string[],
): Promise<Map<string, string>> {
  const copy = async (ids: string[], flags: string[] = []): Promise<boolean> => {
    const pack = ["pack-objects", "--quiet", "--revs", "--local", "--stdout", "--window=0"];
    const { stdout, exitCode } = await git.run([...pack, "--missing=allow-promisor", ...flags], {
      input: [...ids, ...known.map((id) => `^${id}`)].map((line) => `${line}\n`).join(""),
      env: { GIT_OBJECT_DIRECTORY: join(from.path, "objects") },
      tolerate: [128],
    });
    // The ninth to twelfth bytes of a pack count its objects.
    if (exitCode === 0 && stdout.readUInt32BE(8) > 0)
      await git.run(["unpack-objects", "-q", "--strict"], { input: stdout });
    return exitCode === 0;
  };
  let whole = wanted;
  if (!(await copy(wanted, ["--indexed-objects"]))) {
    whole = [];
    for (const id of wanted) if (await copy([id])) whole.push(id);
    await copy([], ["--indexed-objects"]);
  }
  const input = whole.map((id) => `${id}^{commit} ${id}\n`).join("");
  const found = await git.text(["cat-file", "--batch-check=%(rest) %(objectname)"], { input });
  const pairs = [...found.matchAll(/^([0-9a-f]+) ([0-9a-f]+)$/gm)];
  return new Map(pairs.map(([, id = "", commit = ""]) => [id, commit]));
}

/** Copies the contents of the Git LFS files that an agent added. Each must have the hash that it is named after. */
export async function importLargeFiles(from: AgentDirectory, commonDir: string): Promise<void> {
  for (const name of await from.filesIn("lfs/objects")) {
    const id = basename(name);
    const target = join(commonDir, "lfs", "objects", id.slice(0, 2), id.slice(2, 4), id);
    if (!/^[0-9a-f]{64}$/.test(id) || (await unlessMissing(lstat(target)))) continue;
    const [spare, hash] = [join(dirname(from.path), randomUUID()), createHash("sha256")];
    try {
      await copyFile(join(from.path, name), spare);
      await pipeline(createReadStream(spare), hash);
      if (hash.digest("hex") !== id) continue;
      await mkdir(dirname(target), { recursive: true });
      await copyFile(spare, `${target}.part`);
      await rename(`${target}.part`, target);
    } finally {
      await rm(spare, { force: true });
    }
  }
}
