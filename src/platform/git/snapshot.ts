import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { access, constants, copyFile, lstat, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../errors.js";
import type { Git } from "./git.js";
import type { Checkout } from "./repository.js";
import { withIndex } from "./trees.js";

export interface LeftOut {
  path: string;
  reason: "large" | "total" | "repository" | "unreadable" | "hidden";
}

export interface CheckoutSnapshot {
  /** HEAD itself when nothing is uncommitted, and otherwise a child of it. No ref holds it yet. */
  commit: string;
  /** Undefined before the first commit. */
  head: string | undefined;
  /** Files that git does not ignore, yet that the commit does not hold as they are. */
  leftOut: LeftOut[];
  /** The paths that the index has in conflict. */
  unmerged: string[];
  /** The size of the untracked files that it holds. */
  untrackedBytes: number;
}

export interface SnapshotOptions {
  maxUntrackedBytes: number;
  /** Makes `maxUntrackedBytes` the limit for all untracked files together. The largest are left out first. */
  limitsTotal?: boolean;
  /** Whether a Read rule hides a path from the top. Such a file is taken only as HEAD has it. */
  isHidden?: (path: string) => boolean;
  /** Files and folders to keep out, even if they have been added by force. */
  exclude?: string[];
  message?: string;
  signal?: AbortSignal;
}

export const SNAPSHOT_MESSAGE = "Snapshot of uncommitted work";

/** This file keeps paths as raw bytes in Latin-1 strings, so that a name which is not UTF-8 reaches git unchanged. */
const raw = (text: string): string => Buffer.from(text).toString("latin1");
const bytes = (path: string): Buffer => Buffer.from(path, "latin1");
const onDisk = (top: string, path: string): Buffer => bytes(`${raw(top)}/${path}`);

/** Commits all that a checkout holds through a temporary index. Only git's object store is written to. */
export function takeSnapshot(checkout: Checkout, options: SnapshotOptions): Promise<CheckoutSnapshot> {
  return withIndex(checkout.git, async (git, index) => {
    await copyIndex(join(checkout.gitDir, "index"), index);
    return commitAll({ ...checkout, git }, options);
  });
}

/**
 * Whether a file has exactly the bytes of a blob. Git may still report it as changed, because git compares what it
 * would store now: a file committed with CRLF before `.gitattributes` said `text` would be stored with LF.
 */
export async function hasBytesOf(file: string | Buffer, blob: string): Promise<boolean> {
  const stats = await unlessMissing(lstat(file));
  if (!stats?.isFile()) return false;
  const hash = createHash(blob.length === 40 ? "sha1" : "sha256").update(`blob ${stats.size}\0`);
  try {
    for await (const chunk of createReadStream(file)) hash.update(chunk as Buffer);
  } catch {
    return false;
  }
  return hash.digest("hex") === blob;
}

/**
 * Copies the index, so that git need not read every file. The copy is backdated, because git rechecks the content of
 * only those files that are at least as new as the index.
 */
async function copyIndex(from: string, to: string): Promise<void> {
  const original = await unlessMissing(stat(from));
  if (!original) return;
  await copyFile(from, to);
  await utimes(to, original.atime, Math.floor(original.mtimeMs) / 1000 - 0.001);
}

async function commitAll(checkout: Checkout, options: SnapshotOptions): Promise<CheckoutSnapshot> {
  const { git, top } = checkout;
  const [first, entries] = await Promise.all([readStatus(git, options.signal), readIndex(git)]);
  const status = (await revealHiddenEdits(checkout, entries)) ? await readStatus(git, options.signal) : first;
  const { head } = status;
  const unmerged = status.unmerged.map((path) => bytes(path).toString());

  const excluded = (options.exclude ?? []).map((path) => `${raw(path)}/`);
  const isWanted = (path: string): boolean => !excluded.some((prefix) => `${path}/`.startsWith(prefix));
  const untracked = await chooseUntracked(top, status.untracked.filter(isWanted), options);
  const { leftOut, untrackedBytes, taken: changed } = untracked;
  const deleted = entries.map((entry) => entry.slice(2)).filter((path) => !isWanted(path));
  const asCommitted: Tracked[] = [];
  let staged = false;
  for (const file of status.tracked.filter(({ path }) => isWanted(path))) {
    const { path, inHead, onDisk: now } = file;
    if (now === "deleted") deleted.push(path);
    else if (file.keepsMode && (await hasBytesOf(onDisk(top, path), inHead.id))) asCommitted.push(file);
    else if (options.isHidden?.(bytes(path).toString())) {
      asCommitted.push(file);
      leftOut.push({ path: bytes(path).toString(), reason: "hidden" });
    } else if (now === "changed") changed.push(path);
    else staged = true;
  }
  if (head && !staged && changed.length + deleted.length === 0)
    return { commit: head, head, leftOut, unmerged, untrackedBytes };

  await updateIndex(git, ["--force-remove"], deleted);
  const lines = asCommitted.map(({ path, inHead }) => `${inHead.mode} ${inHead.id}\t${path}\0`).join("");
  if (lines) await git.run(["update-index", "-z", "--index-info"], { input: bytes(lines) });
  await updateIndex(git, ["--add", "--remove", "--replace"], changed);
  const tree = await git.text(["write-tree"]);
  const commit = await git.commitTree(tree, head ? [head] : [], options.message ?? SNAPSHOT_MESSAGE);
  return { commit, head, leftOut, unmerged, untrackedBytes };
}

/** A file whose index entry or contents differ from HEAD. */
interface Tracked {
  path: string;
  /** The mode is zero if HEAD has no such file. */
  inHead: { mode: string; id: string };
  keepsMode: boolean;
  /** How the file compares with the index. */
  onDisk: "same" | "changed" | "deleted";
}

interface Status {
  head?: string;
  tracked: Tracked[];
  untracked: string[];
  unmerged: string[];
}

async function readStatus(git: Git, signal?: AbortSignal): Promise<Status> {
  // Looking inside a submodule would run git under a configuration that an agent can write.
  const flags = [
    "--branch",
    "--no-ahead-behind",
    "--untracked-files=all",
    "--no-renames",
    "--ignore-submodules=dirty",
  ];
  const { stdout } = await git.run(["status", "--porcelain=v2", "-z", ...flags], { signal });
  const status: Status = { tracked: [], untracked: [], unmerged: [] };
  for (const entry of stdout.toString("latin1").split("\0")) {
    const words = entry.split(" ");
    if (words[0] === "#") status.head ??= /^# branch\.oid ([0-9a-f]+)$/.exec(entry)?.[1];
    else if (words[0] === "?") status.untracked.push(entry.slice(2));
    else if (words[0] === "u") {
      // The second stage of a conflict is HEAD's side.
      const inHead = { mode: words[4] ?? "", id: words[8] ?? "" };
      const path = words.slice(10).join(" ");
      status.unmerged.push(path);
      status.tracked.push({ path, inHead, keepsMode: false, onDisk: "changed" });
    } else if (words[0] === "1") {
      const [, , , mode = "", , modeOnDisk, id = ""] = words;
      const onDisk = entry[3] === "." ? "same" : entry[3] === "D" ? "deleted" : "changed";
      const path = words.slice(8).join(" ");
      status.tracked.push({ path, inHead: { mode, id }, keepsMode: mode === modeOnDisk, onDisk });
    }
  }
  return status;
}

/** Lists the index. Each entry is a status letter from `git ls-files -v`, a space and the path. */
async function readIndex(git: Git): Promise<string[]> {
  return (await git.run(["ls-files", "-v", "-z"])).stdout.toString("latin1").split("\0").slice(0, -1);
}

/** Git overlooks edits to files marked assume-unchanged or skip-worktree. The snapshot must not. */
async function revealHiddenEdits({ git, top, gitDir }: Checkout, entries: string[]): Promise<boolean> {
  const tagged = (tags: string): string[] =>
    entries.filter((entry) => tags.includes(entry.charAt(0))).map((entry) => entry.slice(2));
  const assumed = tagged("hs");
  // In a sparse checkout git itself notices a skipped file that is present.
  const skipped = (await unlessMissing(stat(join(gitDir, "info", "sparse-checkout")))) ? [] : tagged("Ss");
  const found = await Promise.all(skipped.map((path) => unlessMissing(lstat(onDisk(top, path)))));
  const present = skipped.filter((_, at) => found[at]);
  await updateIndex(git, ["--no-assume-unchanged"], assumed);
  await updateIndex(git, ["--no-skip-worktree"], present);
  return assumed.length + present.length > 0;
}

async function chooseUntracked(
  top: string,
  paths: string[],
  { maxUntrackedBytes, limitsTotal, isHidden }: SnapshotOptions,
): Promise<Pick<CheckoutSnapshot, "leftOut" | "untrackedBytes"> & { taken: string[] }> {
  const look = async (path: string): Promise<{ path: string; size: number; reason?: LeftOut["reason"] }> => {
    if (path.endsWith("/")) return { path, size: 0, reason: "repository" };
    if (isHidden?.(bytes(path).toString())) return { path, size: 0, reason: "hidden" };
    const file = await unlessMissing(lstat(onDisk(top, path)));
    if (!file?.isFile()) return { path, size: 0 };
    if (file.size > maxUntrackedBytes) return { path, size: 0, reason: "large" };
    return access(onDisk(top, path), constants.R_OK).then(
      () => ({ path, size: file.size }),
      () => ({ path, size: 0, reason: "unreadable" }),
    );
  };
  const chosen = { taken: [] as string[], leftOut: [] as LeftOut[], untrackedBytes: 0 };
  for (const file of (await Promise.all(paths.map(look))).sort((a, b) => a.size - b.size)) {
    const isOver = limitsTotal && chosen.untrackedBytes + file.size > maxUntrackedBytes;
    const reason = file.reason ?? (isOver ? "total" : undefined);
    if (reason) chosen.leftOut.push({ path: bytes(file.path).toString(), reason });
    else {
      chosen.taken.push(file.path);
      chosen.untrackedBytes += file.size;
    }
  }
  return chosen;
}

async function updateIndex(git: Git, flags: string[], paths: string[]): Promise<void> {
  if (paths.length === 0) return;
  await git.run(["update-index", ...flags, "-z", "--stdin"], { input: bytes(`${paths.join("\0")}\0`) });
}
