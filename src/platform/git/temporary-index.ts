import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Git } from "./git.js";

/** Lends a git with an empty index of its own, `file`, in a folder that is removed afterwards. */
export async function withIndex<T>(git: Git, use: (git: Git, file: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "skein-index-"));
  const file = join(folder, "index");
  try {
    return await use(git.with({ GIT_INDEX_FILE: file }), file);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
