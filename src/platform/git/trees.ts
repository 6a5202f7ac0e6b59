import type { Git } from "./git.js";
import { withIndex } from "./temporary-index.js";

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
