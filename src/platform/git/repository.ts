import { createHash } from "node:crypto";
import { realpath } from "node:fs/promises";
import { basename, dirname, relative, sep } from "node:path";
import { asArgument } from "./changes.js";
import { NoRepositoryError, type Git } from "./git.js";

/** One working tree of a repository: the user's, or a worktree. */
export interface Checkout {
  /** Runs at `top`. */
  git: Git;
  top: string;
  /** This checkout's own HEAD and index are here, and any merge or rebase under way. */
  gitDir: string;
}

export interface Repository extends Checkout {
  /** What all its checkouts share: objects, refs and configuration. */
  commonDir: string;
  /** `NAME-HASH`, the same from each of its checkouts. */
  key: string;
}

/** The repository around `git.cwd`. Rejects with `NoRepositoryError` where there is none, or no git. */
export async function findRepository(git: Git): Promise<Repository> {
  const args = ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"];
  const lines = (await git.text(args)).split("\n");
  const [top = "", gitDir = "", commonDir = ""] = await Promise.all(lines.map((line) => realpath(line)));
  const folder = basename(basename(commonDir) === ".git" ? dirname(commonDir) : commonDir);
  const name =
    folder
      .replace(/[^\w-]+/g, "-")
      .replace(/^-+|-+$/g, "")
      .slice(0, 32) || "repository";
  const hash = createHash("sha256").update(commonDir).digest("hex").slice(0, 8);
  return { git: git.at(top), top, gitDir, commonDir, key: `${name}-${hash}` };
}

/** Rejects with `NoRepositoryError` for a folder that the repository around it ignores: no snapshot holds its files. */
export async function refuseIgnored({ git, top }: Checkout, folder: string): Promise<void> {
  if (folder === top) return;
  const path = asArgument(relative(top, folder).replaceAll(sep, "/"));
  const { exitCode } = await git.run(["check-ignore", "--quiet", path], { tolerate: [1] });
  if (exitCode === 0)
    throw new NoRepositoryError(
      `The repository at ${top} ignores ${folder}. Run "git init" there, or work without worktrees.`,
    );
}
