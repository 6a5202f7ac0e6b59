/** Lands one attempt, and then discards the others. */
import { join } from "node:path";
import { isProtected } from "../../kernel/permissions/roots.js";
import { covers } from "../../kernel/permissions/rule-matching.js";
import { nameOf } from "../../kernel/permissions/rules.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import {
  attemptsOf,
  factsOf,
  nameOfAttempt,
  type Attempt,
  type AttemptResult,
  type AttemptsCommand,
} from "../../protocol/attempts.js";
import { describeOutcome, hasSucceeded, pathsOf, type LandingOutcome } from "../../protocol/landing.js";
import { findAgent, isLive } from "../../protocol/tree.js";
import { jobOf, type AttemptsContext } from "./context.js";

/** The user's own choice lands whole, with any changes to the tests. */
export async function pickAttempt(
  context: AttemptsContext,
  { agentId, anyway }: Extract<AttemptsCommand, { type: "pickAttempt" }>,
): Promise<void> {
  const { journal, features } = context;
  const { tree } = journal;
  const jobId = findAgent(tree, agentId)?.parentId ?? "";
  const attempts = attemptsOf(tree, jobId);
  const attempt = attempts.find(({ agent }) => agent.agentId === agentId);
  if (!attempt) throw new UsageError(`${agentId} is not an attempt.`);
  const { check } = jobOf(context, jobId);
  const { agent, result } = attempt;
  const name = nameOfAttempt(attempt);

  const landed = landedAmong(context, attempts);
  if (landed && landed !== attempt)
    throw new UsageError(`${nameOfAttempt(landed)} has landed. Undo that landing before you pick another.`);
  if (!landed) {
    if (isLive(agent)) throw new UsageError(`${name} has not finished. Wait for it, or stop it.`);
    if (result?.status === "empty") throw new UsageError(`${name} changed nothing.`);
    // The landing's own check would run the attempt's tests, and could pass on tests that it had weakened.
    if (check && result?.status !== "passed" && !anyway)
      throw new UsageError(
        `${name} has not passed the check (${factsOf(tree, attempt, 0).check}). It can only land anyway, unverified.`,
      );
    if (agentId in tree.landing.discarded) await features.handle({ type: "restoreDiscarded", agentId });
    const branch = journal.agent(agentId).worktree?.branch;
    if (branch === undefined) throw new UsageError(`${name} has no work left to land.`);
    await features.handle({ type: "land", branches: [branch], check, anyway });
    refuseUnlessLanded(
      journal.tree.landing.landings.findLast(({ branches }) => branches.includes(branch))?.outcome,
    );
  }
  await keepOnly(context, jobId, agentId);
}

/** Lands the attempt for `--land`. Nobody has seen its changes to the base's tests, so those stay out. */
export async function landBest(
  context: AttemptsContext,
  jobId: string,
  { agent, result }: Attempt,
  signal: AbortSignal,
): Promise<void> {
  const { features, landing } = context;
  const { agentId } = agent;
  const leaveOutTests = async (leftOut: boolean): Promise<void> => {
    for (const path of result?.changedTests ?? [])
      await features.handle({ type: "leaveOut", agentId, path, leftOut });
  };
  const request = { branches: result?.branch ? [result.branch] : [], check: jobOf(context, jobId).check };
  if (result) await refuseBeyondRights(context, jobId, result);
  await leaveOutTests(true);
  try {
    refuseUnlessLanded(await landing.land(request, { signal }));
  } catch (error) {
    await leaveOutTests(false);
    throw error;
  }
  await keepOnly(context, jobId, agentId);
}

/** A command or an external agent can change a file without the gate, and nobody has read this work. */
async function refuseBeyondRights(
  { gate }: AttemptsContext,
  jobId: string,
  { files, changedTests }: AttemptResult,
): Promise<void> {
  const { modes, rules, roots } = await gate.rightsOf(jobId);
  const advice = "Read its diff, and pick it yourself. Every attempt is kept.";
  if (modes.includes("plan")) throw new Error(`In plan mode nothing is changed. ${advice}`);
  for (const path of files.filter((file) => !changedTests.includes(file.path)).flatMap(pathsOf)) {
    const real = join(roots.checkout, path);
    const write = { kind: "write", given: real, real } as const;
    const rule = rules.find((one) => one.effect === "deny" && covers(one, write, "Land", roots));
    if (rule) throw new Error(`It changes ${path}, which the ${nameOf(rule)} matches. ${advice}`);
    if (isProtected(roots, real))
      throw new Error(`It changes ${path}, which configures Skein, git or the editor. ${advice}`);
  }
}

export function landedAmong({ journal }: AttemptsContext, attempts: readonly Attempt[]): Attempt | undefined {
  return attempts.find(({ agent }) => journal.tree.landing.landed.includes(agent.agentId));
}

/** Stops and discards every other attempt. After a crash, a second call does what is left. */
export async function keepOnly(context: AttemptsContext, jobId: string, agentId: string): Promise<void> {
  const { journal, tasks, landing } = context;
  journal.record({ type: "attempts.picked", jobId, agentId });
  const others = attemptsOf(journal.tree, jobId).flatMap(({ agent }) =>
    agent.agentId === agentId ? [] : agent.agentId,
  );
  await Promise.all(others.map((other) => tasks.stop(other, "Another attempt was picked.")));
  for (const other of others) {
    const { worktree } = journal.agent(other);
    if (!worktree) continue;
    await landing
      .discard(worktree.branch)
      .catch((error: unknown) =>
        journal.notice("warning", `${worktree.branch} was not discarded: ${messageOf(error)}`, other),
      );
  }
  journal.record({ type: "attempts.cleared", jobId });
}

function refuseUnlessLanded(outcome: LandingOutcome | undefined): void {
  if (hasSucceeded(outcome)) return;
  const output = outcome && "output" in outcome ? `\n${outcome.output}` : "";
  throw new Error(
    `${outcome ? describeOutcome(outcome) : "Nothing was landed."} Every attempt is kept.${output}`,
  );
}
