/**
 * Finds the folder that holds a repository's worktrees. The folder is named after the repository's path when its first
 * worktree was made. If the repository has since moved, the folder is found through the worktrees' refs.
 */
import { mkdir, readdir, readFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import * as z from "zod";
import { unlessMissing } from "../../platform/errors.js";
import { findRepository, type Repository } from "../../platform/git/repository.js";
import { isInside } from "../../platform/paths.js";
import { writeFileAtomic } from "../../platform/storage/files.js";
import { AgentDirectory } from "./agent-git-directory.js";
import { moved, type Move } from "./moved-paths.js";
import { isScratch, Records, type WorktreeRecord } from "./records.js";

/** The saved choice of folder. It is written only if the folder's name does not match the repository's path. */
const choice = z.object({ version: z.literal(1), commonDir: z.string(), key: z.string().regex(/^[\w-]+$/) });

/** `all` is the folder that holds the worktrees of every repository. */
export async function findRoot(repository: Repository, all: string): Promise<string> {
  const { commonDir } = repository;
  const file = join(commonDir, "skein", "worktrees.json");
  const chosen = await readFile(file, "utf8")
    .then((text) => choice.parse(JSON.parse(text)))
    .catch(() => undefined);
  if (chosen?.commonDir === commonDir) return join(all, chosen.key);

  const key = await chooseKey(repository, all);
  if (key !== repository.key) {
    await mkdir(dirname(file), { recursive: true });
    await writeFileAtomic(file, JSON.stringify({ version: 1, commonDir, key }));
  }
  return join(all, key);
}

async function chooseKey(repository: Repository, all: string): Promise<string> {
  const keys = (await unlessMissing(readdir(all))) ?? [];
  if (keys.length === 0) return repository.key;
  // The records are read before the refs, since a worktree that is being made gets its refs before it is ready.
  const usual = await recordsIn(join(all, repository.key));
  const slugs = await slugsIn(repository);
  const isKnown = ({ slug }: WorktreeRecord): boolean => slugs.has(slug);
  if (usual.some(isKnown)) return repository.key;

  for (const key of slugs.size > 0 ? keys : []) {
    const root = join(all, key);
    const own = (await recordsIn(root)).filter(isKnown);
    if (own.length === 0 || (await isCopy(repository, root, own))) continue;
    await followMove(repository.top, root, own);
    return key;
  }
  // Another repository that used to be at this path may still have its worktrees under the usual name. The records
  // are read again, since one of this repository's may have been removed between the first reading and the refs.
  const remaining = await recordsIn(join(all, repository.key));
  const foreign = new Set(usual.filter(mustHaveRefs).map(({ slug }) => slug));
  if (!remaining.some((record) => mustHaveRefs(record) && foreign.has(record.slug))) return repository.key;
  for (let count = 2; ; count++)
    if (!keys.includes(`${repository.key}-${count}`)) return `${repository.key}-${count}`;
}

/** Half-made worktrees are included, since a session may show one, and its branch may hold earlier work. */
async function recordsIn(root: string): Promise<WorktreeRecord[]> {
  return (await new Records(root).all()).filter((record) => !isScratch(record));
}

/** A worktree that is half made or half deleted may have no refs even in its own repository. */
function mustHaveRefs({ ready, gone }: WorktreeRecord): boolean {
  return ready || gone !== undefined;
}

async function slugsIn({ git }: Repository): Promise<Set<string>> {
  const list = ["for-each-ref", "--format=%(refname:lstrip=3)", "refs/skein/bases/", "refs/heads/skein/"];
  return new Set((await git.text(list)).split("\n").filter(Boolean));
}

/** A copy of a project has the same refs. The worktrees stay with the original for as long as that exists. */
async function isCopy(
  { git, commonDir }: Repository,
  root: string,
  records: WorktreeRecord[],
): Promise<boolean> {
  for (const { from, slug } of records.filter((record) => !isInside(root, record.from))) {
    const other = await findRepository(git.at(from)).catch(() => undefined);
    if (other && other.commonDir !== commonDir && (await slugsIn(other)).has(slug)) return true;
  }
  return false;
}

/** Points the records, and the submodules that borrow the user's objects, at the checkout's new place. */
async function followMove(top: string, root: string, found: WorktreeRecord[]): Promise<void> {
  const records = new Records(root);
  const old = found.find(({ from }) => !isInside(root, from))?.from;
  if (old === undefined || old === top) return;
  const moves: Move[] = [[old, top]];
  for (const { slug } of found)
    await records.changing(slug, async (record) => {
      if (!record) return;
      const files = new AgentDirectory(record.path);
      for (const name of Object.keys(record.stamps).map((path) => `${path}/.git/objects/info/alternates`)) {
        const store = (await files.text(name)).trim();
        if (store) await files.write(name, `${moved(store, moves)}\n`);
      }
      const dependencies = record.dependencies.map((one) => ({ ...one, lender: moved(one.lender, moves) }));
      await records.write({ ...record, from: moved(record.from, moves), dependencies });
    });
}
