import { join } from "node:path";
import { GitDirectories, GUARDED_FILES } from "../worktrees/git-directories.js";

/** A command in the worktree at `top` writes that worktree's own git directory, and only reads the user's. */
export async function gitPolicy(
  top: string,
): Promise<Record<"allowWrite" | "denyWrite" | "allowRead", string[]>> {
  const directories = new GitDirectories(top);
  const [{ path }, borrowed] = [directories.agent, await directories.borrowedFrom()];
  return {
    allowWrite: [path],
    denyWrite: GUARDED_FILES.map((name) => join(path, name)),
    allowRead: borrowed ? [path, borrowed] : [],
  };
}
