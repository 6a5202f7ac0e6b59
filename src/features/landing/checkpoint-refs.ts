import { createHash } from "node:crypto";
import type { Git } from "../../platform/git/git.js";

const CHECKPOINTS = "refs/skein/checkpoints/";
const refsOf = (sessionId: string): string => `${CHECKPOINTS}${sessionId}/`;
/** A name may itself be something that a Read rule hides. */
const markOf = (path: string): string => createHash("sha256").update(path).digest("base64url").slice(0, 22);

/** Keeps a checkpoint from `git gc`, with a note of the files that were there and that it does not hold. */
export async function holdCheckpoint(
  git: Git,
  sessionId: string,
  commit: string,
  leftOut: string[] = [],
): Promise<void> {
  const lines = [`update ${refsOf(sessionId)}${commit} ${commit}\n`];
  if (leftOut.length > 0) {
    const note = await git.text(["hash-object", "-w", "--stdin"], {
      input: leftOut.map(markOf).join("\n") + "\n",
    });
    lines.push(`update ${refsOf(sessionId)}${commit}-without-${note} ${note}\n`);
  }
  await git.run(["update-ref", "--stdin"], { input: lines.join("") });
}

/** Gives a test of whether a file was left out of a checkpoint. */
export async function leftOutOf(git: Git, commit: string): Promise<(path: string) => boolean> {
  const list = ["for-each-ref", "--format=%(objectname)", `${CHECKPOINTS}*/${commit}-without-*`];
  const { stdout: input } = await git.run(list);
  const marks = new Set((await git.text(["cat-file", "--batch"], { input })).split("\n"));
  return (path) => marks.has(markOf(path));
}

/** The sessions that have worked in this repository, wherever its folder was at the time. */
export async function sessionsIn(git: Git): Promise<Set<string>> {
  const names = await git.text(["for-each-ref", "--format=%(refname:lstrip=3)", CHECKPOINTS]);
  return new Set(names.match(/^[^/\n]+/gm));
}

export function forgetCheckpoints(git: Git, sessionId: string): Promise<void> {
  return git.deleteRefs(refsOf(sessionId));
}
