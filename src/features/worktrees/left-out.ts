import type { LeftOut } from "../../platform/git/snapshot.js";
import { someOf } from "../../protocol/landing.js";
const REASONS: Record<LeftOut["reason"], string> = {
  large: "it is untracked and larger than the maxUntrackedBytes setting",
  total: "the untracked files together are larger than the maxUntrackedBytes setting",
  repository: "it is a git repository of its own",
  unreadable: "it cannot be read",
  hidden: "a Read rule hides it, so only what you have committed of it is there",
};

/** One sentence for each reason. */
export function describeLeftOut(files: LeftOut[], what = "the snapshot"): string[] {
  return Object.entries(REASONS).flatMap(([reason, why]) => {
    const paths = files.filter((file) => file.reason === reason).map(({ path }) => path);
    return paths.length > 0 ? [`${someOf(paths)} is left out of ${what}: ${why}.`] : [];
  });
}
