/** No process, thread, lock or unchanged worktree is left. */
import type { Evidence } from "../evidence.js";
import { wasLeftAsItIs } from "./reading.js";

export function* noProcessIsLeft({ processes }: Evidence) {
  for (const process of processes) yield `A process is left: ${process}`;
}

export function* closedSessionsHoldNothing({ diary, root }: Evidence) {
  for (const { threads, files, keepers } of diary.closes) {
    if (threads > 0) yield `A closed session left ${threads} threads.`;
    // Node loses a file that a thread was opening as it died. Only the host opens the journal.
    const mayBeLost = (path: string) => diary.blows.includes("kill-worker") && !path.includes("journal");
    for (const file of files.filter((path) => path.startsWith(root) && !mayBeLost(path)))
      yield `A closed session left ${file} open.`;
    if (keepers.length > 0) yield `A closed session keeps its process alive: ${keepers.join(", ")}.`;
  }
}

export function* noLockIsLeft({ paths }: Evidence) {
  for (const path of paths.filter((path) => /[./]lock(ed)?$|\/locks\/[^/.]+$/.test(path)))
    yield `A lock is left: ${path}`;
}

export function* noDraftIsLeft({ checkout, worktrees }: Evidence) {
  for (const files of [checkout, ...worktrees.map(({ files }) => files)])
    for (const path of Object.keys(files).filter((path) => path.endsWith(".tmp")))
      yield `A half-written file is left among the user's: ${path}`;
}

export function* noIdleWorktreeIsLeft(evidence: Evidence) {
  const { worktrees, branches, registered, diary, gitCalls } = evidence;
  const isExcused = (branch: string) => wasLeftAsItIs(evidence, branch);
  for (const { branch, isChanged } of worktrees.filter(({ branch }) => !isExcused(branch))) {
    // A commit or a stash is a change, even if it leaves every file as it was.
    const usedGit = gitCalls.some(({ role }) => branch.startsWith(`skein/${role}-`));
    if (!isChanged && !usedGit) yield `The worktree ${branch} is unchanged, and was left.`;
    else if (!diary.tree.agents.some(({ worktree }) => worktree?.branch === branch))
      yield `The worktree ${branch} is left, and no agent is shown to have it.`;
  }
  for (const branch of new Set([...branches, ...registered.map((slug) => `skein/${slug}`)]))
    if (!worktrees.some((worktree) => worktree.branch === branch) && !isExcused(branch))
      yield `Git still knows of ${branch}, which has no folder.`;
}
