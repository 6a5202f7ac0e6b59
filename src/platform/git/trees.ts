import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Git } from "./git.js";

/** A path that differs between two trees. Each side is `MODE ID`, or absent where there is no file. */
export interface Difference {
  path: string;
  old?: string;
  new?: string;
}

export async function differences(git: Git, from: string, to: string): Promise<Difference[]> {
  const flags = ["-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none"];
  const fields = await git.fields(["diff-tree", ...flags, from, to, "--"]);
  const side = (mode = "", id = ""): string | undefined => (mode === "000000" ? undefined : `${mode} ${id}`);
  const found: Difference[] = [];
  for (let at = 0; at < fields.length; at += 2) {
    const [oldMode, newMode, oldId, newId] = (fields[at] ?? "").slice(1).split(" ");
    found.push({ path: fields[at + 1] ?? "", old: side(oldMode, oldId), new: side(newMode, newId) });
  }
  return found;
}

export function treeOf(git: Git, commit: string): Promise<string> {
  return git.text(["rev-parse", `${commit}^{tree}`]);
}

export const nulTerminated = (lines: readonly string[]): string => lines.map((line) => `${line}\0`).join("");

/** Puts one side of each difference into the index. */
export async function stage(git: Git, changes: readonly Difference[], side: "old" | "new"): Promise<void> {
  const gone = changes.filter((change) => !change[side]);
  const kept = changes.filter((change) => change[side]);
  const lines = [
    ...gone.map((change) => `0 ${(change.old ?? change.new ?? "").split(" ")[1]}\t${change.path}`),
    ...kept.map((change) => `${change[side]}\t${change.path}`),
  ];
  await git.run(["update-index", "-z", "--index-info"], { input: nulTerminated(lines) });
}

/** A child of `commit`, with whatever `edit` does to an index of its files. */
export function amend(git: Git, commit: string, edit: (git: Git) => Promise<unknown>): Promise<string> {
  return withIndex(git, async (indexed) => {
    await indexed.run(["read-tree", commit]);
    await edit(indexed);
    return git.commitTree(await indexed.text(["write-tree"]), [commit], "Amended for a landing");
  });
}

export interface Merge {
  /** With conflict markers, if it is not clean. */
  tree: string;
  clean: boolean;
  conflicts: string[];
  /** Git's message for each conflict. */
  reasons: string[];
}

/** Merges the difference from `base` to `tip` into `onto`, in git's object store alone. */
export async function mergeOnto(git: Git, onto: string, base: string, tip: string): Promise<Merge> {
  // Git 2.39 cannot be given a merge base, so both sides are made children of it.
  const [ours, theirs] = await Promise.all([
    git.commitTree(`${onto}^{tree}`, [base], "Ours"),
    git.commitTree(`${tip}^{tree}`, [base], "Theirs"),
  ]);
  const args = ["merge-tree", "--write-tree", "-z", "--name-only", ours, theirs];
  const { stdout, exitCode } = await git.run(args, { tolerate: [1] });
  const [tree = "", ...rest] = stdout.toString().split("\0");
  const end = rest.indexOf("");
  const reasons = rest
    .slice(end)
    .filter((field) => field.startsWith("CONFLICT") && field.endsWith("\n"))
    .map((reason) => reason.trim().replaceAll(ours, "checkout").replaceAll(theirs, "branch"));
  return { tree, clean: exitCode === 0, conflicts: rest.slice(0, end), reasons };
}

/** Calls `use` with a `Git` that has an empty temporary index at `file`. The index's folder is removed afterwards. */
export async function withIndex<T>(git: Git, use: (git: Git, file: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "skein-index-"));
  const file = join(folder, "index");
  try {
    return await use(git.with({ GIT_INDEX_FILE: file }), file);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Makes a commit with both histories. Returns undefined if they conflict. */
export async function mergeCommits(git: Git, ours: string, theirs: string): Promise<string | undefined> {
  const base = await git.text(["merge-base", ours, theirs], { tolerate: [1] });
  if (base === theirs) return ours;
  if (base === ours) return theirs;
  if (!base) return undefined;
  const { stdout, exitCode } = await git.run(["merge-tree", "--write-tree", ours, theirs], { tolerate: [1] });
  if (exitCode !== 0) return undefined;
  return git.commitTree(stdout.toString().trim(), [ours, theirs], "Merge your commits on this branch");
}
