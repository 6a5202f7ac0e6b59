import { lstat, realpath } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../platform/errors.js";
import type { Git } from "../../platform/git/git.js";
import type { Difference } from "../../platform/git/trees.js";
import { someOf } from "../../protocol/landing.js";
import { BRANCH_FOLDER } from "../worktrees/index.js";
import { Refusal, UserCheckout } from "./user-checkout.js";
import { inTheWay, statPath } from "../../platform/git/working-tree.js";

const OPERATIONS = [
  ["MERGE_HEAD", "merge"],
  ["rebase-merge", "rebase"],
  ["rebase-apply", "rebase"],
  ["CHERRY_PICK_HEAD", "cherry-pick"],
  ["REVERT_HEAD", "revert"],
] as const;

export async function refuseMidOperation({ git, gitDir }: UserCheckout): Promise<void> {
  for (const [file, operation] of OPERATIONS) {
    if (await unlessMissing(lstat(join(gitDir, file)))) {
      throw new Refusal(`A ${operation} is under way in the checkout. Finish or abort it, then try again.`);
    }
  }
  if (await git.text(["ls-files", "--unmerged"])) {
    throw new Refusal("The checkout has unresolved conflicts. Resolve them, then try again.");
  }
}

/** Refuses a name that a new branch cannot have. */
export async function refuseBranchName(git: Git, name: string): Promise<void> {
  const { exitCode } = await git.run(["check-ref-format", `refs/heads/${name}`], { tolerate: [1] });
  if (exitCode !== 0 || name.startsWith("-") || name === "HEAD")
    throw new Refusal(`"${name}" is not a valid branch name. Choose another.`);
  if (name === BRANCH_FOLDER)
    throw new Refusal(
      `A branch named ${name} would keep git from making agents' branches. Choose another name.`,
    );
  const taken = nestsWith(name, await localBranches(git));
  if (taken)
    throw new Refusal(
      `The branch ${taken} exists. Choose ${taken === name ? "a new name" : "a name that does not nest with it"}.`,
    );
}

export async function localBranches(git: Git): Promise<string[]> {
  return (await git.text(["for-each-ref", "--format=%(refname:strip=2)", "refs/heads/"])).split("\n");
}

/** The branch that rules out a new name. Git cannot have both `a` and `a/b`. */
export function nestsWith(name: string, branches: readonly string[]): string | undefined {
  return branches.find((other) => `${other}/`.startsWith(`${name}/`) || name.startsWith(`${other}/`));
}

/** Refuses changes that would destroy something which no snapshot holds, or that cannot be written. */
export async function refuseObstacles(checkout: UserCheckout, changes: readonly Difference[]): Promise<void> {
  const { top } = checkout;
  const refuse = (found: readonly Difference[], say: (paths: string) => string): void => {
    if (found.length > 0) throw new Refusal(say(someOf(found.map(({ path }) => path))));
  };
  refuse(
    changes.filter((change) => [change.old, change.new].some((side) => side?.startsWith("160000"))),
    (paths) => `This would change the submodule ${paths}. Leave it out, or land on a branch.`,
  );
  refuse(
    changes.filter(({ path }) => path.includes("\uFFFD")),
    (paths) => `The name of ${paths} is not UTF-8. Land on a branch instead.`,
  );

  const unsaved = await Promise.all(
    checkout.options.unsavedFiles().map((path) => realpath(path).catch(() => path)),
  );
  refuse(
    changes.filter(({ path }) => unsaved.includes(join(top, path))),
    (paths) => `The editor has unsaved changes to ${paths}. Save or revert them, then try again.`,
  );

  const { store } = checkout;
  const isHidden = await store.hiddenIn();
  const hidden = changes.filter(({ path }) => isHidden(path));
  const unseen = hidden.length > 0 ? (await store.snapshotAround(top)).leftOut : [];
  refuse(
    hidden.filter((change) => unseen.some(({ path }) => path === change.path)),
    (paths) =>
      `This would overwrite your uncommitted ${paths}, which a Read rule hides. Leave it out, or land on a branch.`,
  );

  const absent: Difference[] = [];
  for (const change of changes) if (change.old && !(await statPath(top, change.path))) absent.push(change);
  refuse(
    absent,
    (paths) => `${paths} is not on disk, as in a sparse checkout. Check it out, or land on a branch.`,
  );

  refuse(
    (await inTheWay(top, changes)).map((path) => ({ path })),
    (paths) =>
      `This would overwrite ${paths}, which git ignores or which is too large for a snapshot. Move it away, then try again.`,
  );
}
