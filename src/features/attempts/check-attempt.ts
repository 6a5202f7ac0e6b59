import { relative, sep } from "node:path";
import { messageOf } from "../../platform/errors.js";
import { fileAt } from "../../platform/git/changes.js";
import { Git } from "../../platform/git/git.js";
import { tail } from "../../platform/text.js";
import type { AttemptResult } from "../../protocol/attempts.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { AttemptsContext } from "./context.js";
import { findTestChanges } from "./test-files.js";

const KEPT_OUTPUT_BYTES = 4000;

/** Checks an ended agent's work on the commit that it started from. It rejects only if `signal` is aborted. */
export async function checkAttempt(
  { landing, worktrees, cwd, env }: AttemptsContext,
  { worktree, runs }: AgentNode,
  check: string | undefined,
  signal: AbortSignal,
): Promise<AttemptResult> {
  let found: Omit<AttemptResult, "status"> = {
    runs,
    branch: worktree?.branch,
    files: [],
    changedTests: [],
    addedTests: [],
  };
  if (!worktree) return { ...found, status: "empty" };
  try {
    const work = await landing.work(worktree.branch);
    if (work.files.length === 0) return { ...found, status: "empty" };
    const git = new Git(worktrees.checkout ?? cwd, env);
    const tests = await findTestChanges(work.files, {
      check: check ?? "",
      folder: relative(worktrees.checkout ?? cwd, cwd).replaceAll(sep, "/"),
      read: async (side, path) => (await fileAt(git, work[side], path))?.toString() ?? "",
    });
    found = { ...found, files: work.files, ...tests };
    if (!check) return { ...found, status: "unchecked" };

    // Even a new test is left out, since one that exits early or has `.only` would keep the base's from running.
    const touched = new Set([...tests.changedTests, ...tests.addedTests]);
    const request = { branches: [worktree.branch], check, onto: work.base };
    const base = await landing.check({ ...request, without: ({ path }) => touched.has(path) }, { signal });
    const own = touched.size > 0 ? await landing.check(request, { signal }) : base;
    if (base.passed && own.passed) return { ...found, status: "passed", output: base.doubt ?? own.doubt };
    const passesWith = own.passed ? "own" : base.passed ? "base" : undefined;
    return {
      ...found,
      status: "failed",
      passesWith,
      output: tail((base.passed ? own : base).output, KEPT_OUTPUT_BYTES),
    };
  } catch (error) {
    signal.throwIfAborted();
    return { ...found, status: "unchecked", output: messageOf(error) };
  }
}
