import type { Git } from "./git.js";

export interface ChangedFile {
  path: string;
  /** The path before a rename. */
  from?: string;
  status: "added" | "modified" | "deleted" | "renamed";
  /** Line counts, which a binary file lacks. */
  added?: number;
  removed?: number;
}

const STATUS: Record<string, ChangedFile["status"]> = { A: "added", D: "deleted", R: "renamed" };

/** Prefixes a repository-relative path so that git cannot mistake it for an option. */
export const asArgument = (path: string): string => `./${path}`;

/** What differs between two commits or trees. Paths are from the top, with forward slashes. */
export async function changesBetween(git: Git, from: string, to: string): Promise<ChangedFile[]> {
  if (from === to) return [];
  const flags = ["-r", "-z", "--raw", "--numstat", "--find-renames", "--ignore-submodules=none"];
  const fields = (await git.fields(["diff-tree", ...flags, "--end-of-options", from, to, "--"])).reverse();
  const next = (): string => fields.pop() ?? "";
  const changes: ChangedFile[] = [];
  while (fields.at(-1)?.startsWith(":")) {
    const status = STATUS[next().split(" ")[4]?.charAt(0) ?? ""] ?? "modified";
    changes.push(status === "renamed" ? { status, from: next(), path: next() } : { status, path: next() });
  }
  // The line counts follow, in the same order.
  return changes.map((change) => {
    const [added, removed] = next().split("\t");
    if (change.status === "renamed") fields.length -= 2;
    return added === "-" ? change : { ...change, added: Number(added), removed: Number(removed) };
  });
}

/**
 * A file's bytes at a commit, or undefined if it has no such file. They are as git stores them, unless
 * `checkedOut` asks for line endings and filters as they would be on disk.
 */
export async function fileAt(
  git: Git,
  commit: string,
  path: string,
  checkedOut = false,
): Promise<Buffer | undefined> {
  const list = [
    "--literal-pathspecs",
    "ls-tree",
    "-z",
    "--full-tree",
    "--end-of-options",
    commit,
    asArgument(path),
  ];
  const entry = (await git.fields(list)).find((line) => line.slice(line.indexOf("\t") + 1) === path);
  const [mode, type, id] = entry?.split(/[ \t]/) ?? [];
  if (type !== "blob" || !id) return undefined;
  const how = checkedOut && mode !== "120000" ? ["--filters", `--path=${path}`] : ["blob"];
  return (await git.run(["cat-file", ...how, id])).stdout;
}

/** The difference between two commits as a patch. With `binary`, `git apply` can apply it to binary files too. */
export async function patchBetween(git: Git, from: string, to: string, binary = false): Promise<Buffer> {
  const flags = [
    "-r",
    "--patch",
    "--find-renames",
    "--ignore-submodules=none",
    ...(binary ? ["--binary"] : []),
  ];
  const args = ["-c", "core.quotePath=false", "diff-tree", ...flags, "--end-of-options", from, to, "--"];
  return (await git.run(args)).stdout;
}
