import { access, constants, copyFile, lstat, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../missing.js";
import type { Git } from "./git.js";
import type { Checkout } from "./repository.js";
import { withIndex } from "./temporary-index.js";

export interface LeftOut {
  path: string;
  reason: "large" | "repository" | "unreadable";
}

export interface CheckoutSnapshot {
  /** HEAD itself when nothing is uncommitted, and otherwise a child of it. No ref holds it yet. */
  commit: string;
  /** Undefined before the first commit. */
  head: string | undefined;
  /** Untracked, and not ignored, yet not in the commit. */
  leftOut: LeftOut[];
  /** The paths that the index has in conflict. */
  unmerged: string[];
}

export interface SnapshotOptions {
  maxUntrackedBytes: number;
  /** Files and folders to keep out, even if they have been added by force. */
  exclude?: string[];
  message?: string;
  signal?: AbortSignal;
}

/** Paths in here are bytes held as Latin-1, so that a name which is not UTF-8 goes back to git unharmed. */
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

export function describeLeftOut({ path, reason }: LeftOut): string {
  const why = {
    large: "it is untracked and larger than the maxUntrackedBytes setting",
    repository: "it is a git repository of its own",
    unreadable: "it cannot be read",
  };
  return `${path} is left out of the snapshot: ${why[reason]}.`;
}

/** The copy spares git from reading every file. It is no newer than the original: git rereads files that are as new. */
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
  const { head, staged } = status;
  const unmerged = status.unmerged.map((path) => bytes(path).toString());

  const excluded = new Set(options.exclude?.map(raw));
  const isWanted = (path: string): boolean => {
    const slash = path.lastIndexOf("/");
    return !excluded.has(path) && (slash < 0 || isWanted(path.slice(0, slash)));
  };
  const wanted = status.untracked.filter(isWanted);
  const changed = status.changed.filter(isWanted);
  const deleted = [
    ...status.deleted,
    ...entries.map((entry) => entry.slice(2)).filter((path) => !isWanted(path)),
  ];
  const reasons = await Promise.all(wanted.map((path) => whyLeftOut(top, path, options.maxUntrackedBytes)));
  const leftOut: LeftOut[] = [];
  for (const [at, path] of wanted.entries()) {
    const reason = reasons[at];
    if (reason) leftOut.push({ path: bytes(path).toString(), reason });
    else changed.push(path);
  }
  if (head && !staged && changed.length + deleted.length === 0)
    return { commit: head, head, leftOut, unmerged };

  await updateIndex(git, ["--force-remove"], deleted);
  await updateIndex(git, ["--add", "--remove", "--replace"], changed);
  const tree = await git.text(["write-tree"]);
  const commit = await git.commitTree(
    tree,
    head ? [head] : [],
    options.message ?? "Snapshot of uncommitted work",
  );
  return { commit, head, leftOut, unmerged };
}

interface Status {
  head?: string;
  staged: boolean;
  changed: string[];
  deleted: string[];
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
  const status: Status = { staged: false, changed: [], deleted: [], untracked: [], unmerged: [] };
  for (const entry of stdout.toString("latin1").split("\0")) {
    const words = entry.split(" ");
    if (words[0] === "#") status.head ??= /^# branch\.oid ([0-9a-f]+)$/.exec(entry)?.[1];
    else if (words[0] === "?") status.untracked.push(entry.slice(2));
    else if (words[0] === "u")
      for (const list of [status.changed, status.unmerged]) list.push(words.slice(10).join(" "));
    else if (words[0] === "1") {
      status.staged ||= entry[2] !== ".";
      if (entry[3] !== ".") status[entry[3] === "D" ? "deleted" : "changed"].push(words.slice(8).join(" "));
    }
  }
  return status;
}

/** Each entry is a letter for its marks, a space and its path. */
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

async function whyLeftOut(
  top: string,
  path: string,
  maxBytes: number,
): Promise<LeftOut["reason"] | undefined> {
  if (path.endsWith("/")) return "repository";
  const file = await unlessMissing(lstat(onDisk(top, path)));
  if (!file?.isFile()) return undefined;
  if (file.size > maxBytes) return "large";
  return access(onDisk(top, path), constants.R_OK).then(
    () => undefined,
    () => "unreadable" as const,
  );
}

async function updateIndex(git: Git, flags: string[], paths: string[]): Promise<void> {
  if (paths.length === 0) return;
  await git.run(["update-index", ...flags, "-z", "--stdin"], { input: bytes(`${paths.join("\0")}\0`) });
}
