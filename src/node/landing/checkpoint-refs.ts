import type { Git } from "../git/git.js";

const refsOf = (sessionId: string): string => `refs/skein/checkpoints/${sessionId}/`;

/** Keeps a checkpoint from `git gc`. */
export async function holdCheckpoint(git: Git, sessionId: string, commit: string): Promise<void> {
  await git.run(["update-ref", refsOf(sessionId) + commit, commit]);
}

export function forgetCheckpoints(git: Git, sessionId: string): Promise<void> {
  return git.deleteRefs(refsOf(sessionId));
}
