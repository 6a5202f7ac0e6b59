import { mkdir, readdir, readFile, realpath, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import type { FilePolicy } from "./confinement.js";

/** What a command in the worktree at `top` may write of git's own files. */
export async function gitPolicy(top: string, branch: string): Promise<Omit<FilePolicy, "denyRead">> {
  const pointedTo = async (folder: string, file: string): Promise<string> =>
    realpath(resolve(folder, (await readFile(join(folder, file), "utf8")).replace(/^gitdir:/, "").trim()));
  const own = await pointedTo(top, ".git");
  const common = await pointedTo(own, "commondir");
  const [ref, log] = [join(common, "refs/heads", branch), join(common, "logs/refs/heads", branch)];
  await Promise.all(
    [ref, log].map((file) => mkdir(dirname(file), { recursive: true }).catch(() => undefined)),
  );
  // It must exist to be guarded. Git reads it where worktrees have their own settings, as sparse ones do.
  await writeFile(join(own, "config.worktree"), "", { flag: "a" });

  // Git moves a branch by renaming a new file over it. For that, bubblewrap must open up the whole folder.
  const byFolder = process.platform === "linux";
  const others = byFolder ? await readdir(dirname(ref)).catch(() => []) : [];
  return {
    allowWrite: [
      own,
      join(common, "objects"),
      join(common, "lfs"),
      ...(byFolder ? [dirname(ref), dirname(log)] : [ref, `${ref}.lock`, log]),
    ],
    denyWrite: [
      ...["commondir", "gitdir", "config.worktree", "modules"].map((name) => join(own, name)),
      join(common, "objects/info"),
      ...others
        .map((name) => join(dirname(ref), name))
        .filter((path) => path !== ref && !path.endsWith(".lock")),
    ],
  };
}
