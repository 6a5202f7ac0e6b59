import type { Git } from "./git.js";

export interface Merge {
  /** With conflict markers, if it is not clean. */
  tree: string;
  clean: boolean;
  conflicts: string[];
  /** Git's account of each conflict. */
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
