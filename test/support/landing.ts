import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { createWorktree, markReady } from "../../src/features/worktrees/create.js";
import { openWorktreeStore } from "../../src/features/worktrees/store.js";
import { folder, repository, writeFiles } from "./scratch.js";

/** Nine numbered lines, with some replaced. */
export function lines(replaced: Record<number, string> = {}) {
  return Array.from({ length: 9 }, (_, at) => `${replaced[at + 1] ?? `line ${at + 1}`}\n`).join("");
}

/** Everything in a folder but `.git`: kinds, permissions and bytes. */
export function onDisk(dir: string, prefix = "") {
  const found: Record<string, { type: string; mode?: number; bytes?: string }> = {};
  for (const name of readdirSync(dir).filter((name) => name !== ".git")) {
    const [path, key] = [join(dir, name), prefix + name];
    const stats = lstatSync(path);
    const type = stats.mode & 0o100 ? "executable" : "file";
    if (stats.isDirectory()) Object.assign(found, { [key]: { type: "folder" } }, onDisk(path, `${key}/`));
    else if (stats.isSymbolicLink()) found[key] = { type: "link", bytes: readlinkSync(path) };
    else found[key] = { type, mode: stats.mode, bytes: readFileSync(path, "latin1") };
  }
  return found;
}

/** A repository, made from files or given by its path, where `branch` plays an agent that has finished. */
export async function landingProject(files?: Record<string, string> | string, home = folder()) {
  const dir = typeof files === "string" ? files : repository(files);
  const env = { PATH: process.env.PATH, HOME: home, SKEIN_HOME: join(home, ".skein") };
  const store = await openWorktreeStore({ cwd: dir, skeinHome: env.SKEIN_HOME, env });
  async function branch(slug: string, work: Record<string, string> | ((path: string) => void)) {
    const { commit: base } = await store.snapshotAround(dir);
    const facts = {
      slug,
      sessionId: "earlier",
      agentId: slug,
      description: slug,
      from: dir,
      throwaway: false,
    };
    const { record } = await createWorktree(store, store.records.draft({ ...facts, base }), base);
    await markReady(store, record);
    if (typeof work === "function") work(record.path);
    else writeFiles(record.path, work);
    await store.commit(record.branch);
    return record.branch;
  }

  return {
    dir,
    options: { cwd: dir, env },
    store,
    branch,
    read: (path: string) => readFileSync(join(dir, path), "utf8"),
  };
}
