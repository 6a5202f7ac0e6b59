/** The job: dispatches the attempts from one base, checks each as it ends, ranks them, and may land the best. */
import { listDefinitions } from "../../kernel/session/built-in-agents.js";
import { DEFAULT_TYPE } from "../../kernel/session/dispatch-rules.js";
import type { Definition } from "../../kernel/setup/setup.js";
import { messageOf } from "../../platform/errors.js";
import {
  attemptsOf,
  callIdOfAttempt,
  caveatOf,
  factsOf,
  mayWin,
  nameOfAttempt,
  rankAttempts,
  type Attempt,
} from "../../protocol/attempts.js";
import { describeOutcome, someOf } from "../../protocol/landing.js";
import { isLive } from "../../protocol/tree.js";
import attemptRules from "./attempt.md";
import { checkAttempt } from "./check-attempt.js";
import { jobOf, type AttemptsContext } from "./context.js";
import { keepOnly, landBest, landedAmong } from "./pick.js";

/** It runs again from its start after a crash, and finds in the tree what it has already done. */
export async function runAttempts(
  context: AttemptsContext,
  jobId: string,
  signal: AbortSignal,
): Promise<string> {
  const { journal, jobs } = context;
  const attempts = (): Attempt[] => attemptsOf(journal.tree, jobId);
  const isDecided = (): boolean => jobOf(context, jobId).picked !== undefined;

  if (!isDecided()) {
    const base = await dispatchMissing(context, jobId, signal);
    // An attempt that was stopped by itself has been checked since. The others were stopped with the job.
    for (const { agent, result } of attempts())
      if (!result && !isLive(agent) && agent.end?.status === "killed") jobs.retry(agent.agentId);
    const baseCheck = checkBase(context, jobId, base, signal);
    // A check that could not run before gets another try.
    let open = attempts().filter(({ result }) => !result || (result.status === "unchecked" && result.output));
    do {
      await settleAll([baseCheck, ...open.map(({ agent }) => follow(context, jobId, agent.agentId, signal))]);
      // The user may have sent an attempt back to work while the others were still running.
      open = attempts().filter(({ result }) => !result);
    } while (open.length > 0 && !isDecided());
  }

  const ranked = rankAttempts(attempts());
  journal.record({ type: "attempts.ranked", jobId, agentIds: ranked.map(({ agent }) => agent.agentId) });
  const { land, check, picked, isCleared } = jobOf(context, jobId);
  const [best] = ranked;
  const winner = picked ?? landedAmong(context, ranked)?.agent.agentId;
  if (winner !== undefined) {
    if (!isCleared) await keepOnly(context, jobId, winner);
    return report(context, jobId);
  }
  if (!best || best.result?.status === "empty")
    throw new Error(report(context, jobId, "No attempt changed anything."));
  if (check && !mayWin(best))
    throw new Error(report(context, jobId, "No attempt both finished and passed the check."));
  if (!land) return report(context, jobId, `${nameOfAttempt(best)} ranks first.`);
  try {
    await jobs.working(jobId, () => landBest(context, jobId, best, signal), signal);
  } catch (error) {
    throw new Error(
      report(context, jobId, `${nameOfAttempt(best)} ranks first, but did not land. ${messageOf(error)}`),
      { cause: error },
    );
  }
  return report(context, jobId);
}

/** The agent type that a name stands for. Any other name is a model's. */
export function definitionNamed(
  { setup }: Pick<AttemptsContext, "setup">,
  entrant: string,
): Definition | undefined {
  return listDefinitions(setup.current).find(({ name }) => name.toLowerCase() === entrant.toLowerCase());
}

/** Resolves to the commit that every attempt starts from. */
async function dispatchMissing(
  context: AttemptsContext,
  jobId: string,
  signal: AbortSignal,
): Promise<string> {
  const { journal, jobs, worktrees } = context;
  const { entrants, check } = jobOf(context, jobId);
  const { brief, cwd } = journal.agent(jobId);
  const earlier = attemptsOf(journal.tree, jobId);
  const isolation = earlier[0]?.agent.isolation ?? { ...(await worktrees.snapshot(cwd)), throwaway: false };
  const prompt = check ? `${brief}\n\n${attemptRules.trim()}\n${check}` : brief;
  for (const [index, entrant] of entrants.entries()) {
    const number = index + 1;
    const type = definitionNamed(context, entrant)?.name;
    const who = type ? { subagent_type: type } : { subagent_type: DEFAULT_TYPE, model: entrant };
    const input = {
      ...who,
      description: nameOfAttempt({ number, entrant }),
      prompt,
      isolation: "worktree",
    } as const;
    const agentId =
      earlier.find((one) => one.number === number)?.agent.agentId ??
      (await jobs.dispatch(jobId, input, { callId: callIdOfAttempt(number), isolation }, signal));
    if (!journal.tree.landing.alternatives?.[agentId])
      journal.record({ type: "attempts.dispatched", jobId, agentId });
  }
  return isolation.base;
}

/** This only adds a caveat to the comparison, so it never rejects. */
async function checkBase(
  context: AttemptsContext,
  jobId: string,
  base: string,
  signal: AbortSignal,
): Promise<void> {
  const { journal, jobs, landing } = context;
  const { check, basePasses } = jobOf(context, jobId);
  if (!check || basePasses !== undefined) return;
  const checking = jobs.working(
    jobId,
    () => landing.check({ branches: [], check, onto: base }, { signal }),
    signal,
  );
  const result = await checking.catch(() => undefined);
  if (result) journal.record({ type: "attempts.baseChecked", jobId, passed: result.passed });
}

async function follow(
  context: AttemptsContext,
  jobId: string,
  agentId: string,
  signal: AbortSignal,
): Promise<void> {
  const { journal, jobs } = context;
  const agent = await jobs.wait(agentId, signal);
  const { check, picked } = jobOf(context, jobId);
  if (picked !== undefined) return;
  const result = await jobs.working(jobId, () => checkAttempt(context, agent, check, signal), signal);
  journal.record({ type: "attempts.checked", jobId, agentId, ...result });
}

/** Unlike `Promise.all`, this rejects only when no check is left running. */
async function settleAll(works: Promise<void>[]): Promise<void> {
  await Promise.allSettled(works);
  await Promise.all(works);
}

/** The conclusion is the first paragraph, and the ranking the second. Without `conclusion`, an attempt was picked. */
function report(context: AttemptsContext, jobId: string, conclusion = describePick(context, jobId)): string {
  const { tree } = context.journal;
  const lines = rankAttempts(attemptsOf(tree, jobId)).map((attempt, index) => {
    const { check, tests, change, cost, state } = factsOf(tree, attempt, Date.now());
    const facts = [
      `check: ${check}`,
      tests && `tests: ${tests}`,
      `change: ${change}`,
      `cost: ${cost}`,
      attempt.result?.branch,
    ];
    return `${index + 1}. ${nameOfAttempt(attempt)} (${state}). ${facts.filter(Boolean).join("; ")}`;
  });
  const first = [conclusion.replace(/\n{2,}/g, "\n"), caveatOf(jobOf(context, jobId))]
    .filter(Boolean)
    .join("\n");
  return `${first}\n\n${lines.join("\n")}`;
}

function describePick(context: AttemptsContext, jobId: string): string {
  const { tree } = context.journal;
  const attempt = attemptsOf(tree, jobId).find(({ agent }) => agent.agentId === jobOf(context, jobId).picked);
  if (!attempt) return "An attempt was picked.";
  const { agent, result } = attempt;
  const landing = tree.landing.landings.findLast(({ branches }) => branches.includes(result?.branch ?? ""));
  const outcome = landing?.undone
    ? "Its landing has been undone."
    : landing?.outcome && describeOutcome(landing.outcome);
  const leftOut =
    tree.landing.leftOut[agent.agentId]?.filter((path) => result?.changedTests.includes(path)) ?? [];
  return [
    `${nameOfAttempt(attempt)} was picked.`,
    outcome,
    leftOut.length > 0 && `Its changes to ${someOf(leftOut)} were left out, since they alter the check.`,
  ]
    .filter(Boolean)
    .join(" ");
}
