/** Several attempts at one task: what their checks found, how they rank, and the words for both. */
import type { JournalEvent } from "./events.js";
import { costOf, formatDuration, plural } from "./format.js";
import { someOf, type FileChange } from "./landing.js";
import { agentStatusOf, statusLabels, workingTimeOf } from "./status.js";
import { childrenOf, findAgent, isLive, type AgentNode, type Tree } from "./tree.js";

export const MOST_ATTEMPTS = 16;

export interface AttemptResult {
  /** How many times the agent had ended when its work was checked. Later work makes the result out of date. */
  runs: number;
  /** `passed` means both with the base's tests put back and as the attempt left them. */
  status: "passed" | "failed" | "unchecked" | "empty";
  branch?: string;
  files: FileChange[];
  /** The base's tests that it changed or deleted, and the check's configuration that it touched. */
  changedTests: string[];
  addedTests: string[];
  /** For a failure: the one version of the tests with which it does pass, if there is one. */
  passesWith?: "own" | "base";
  /** The end of the failed check's output, why there was no check, or why a pass may not have tested the work. */
  output?: string;
}

/** A job whose agents each attempt the same task. */
export interface AttemptsJob {
  /** One model or agent type for each attempt. */
  entrants: string[];
  check?: string;
  /** The best attempt that passes is landed without asking. */
  land: boolean;
  /** Whether the check passes with no attempt's work. */
  basePasses?: boolean;
  /** By agent id. */
  results: Readonly<Record<string, AttemptResult>>;
  /** The agent whose work has landed. */
  picked?: string;
  /** The other attempts have been discarded. */
  isCleared?: boolean;
}

/** By the job's id. */
export type AttemptsJobs = Readonly<Record<string, AttemptsJob>>;

export type AttemptsEvent =
  | ({ type: "attempts.started"; jobId: string } & Pick<AttemptsJob, "entrants" | "check" | "land">)
  | { type: "attempts.dispatched"; jobId: string; agentId: string }
  | { type: "attempts.baseChecked"; jobId: string; passed: boolean }
  | ({ type: "attempts.checked"; jobId: string; agentId: string } & AttemptResult)
  /** The best comes first. This is for programs: the tree's ranking is computed from the results. */
  | { type: "attempts.ranked"; jobId: string; agentIds: string[] }
  | { type: "attempts.picked"; jobId: string; agentId: string }
  | { type: "attempts.cleared"; jobId: string };

export type AttemptsCommand =
  /** `with` names a model or an agent type for each attempt. `check` defaults to the `checkCommand` setting. */
  | { type: "runAttempts"; task: string; with: string[]; check?: string; land?: boolean }
  /** Lands one attempt and discards the rest. One that has not passed needs `anyway`, and lands unverified. */
  | { type: "pickAttempt"; agentId: string; anyway?: boolean };

export function foldAttempts(jobs: AttemptsJobs, event: JournalEvent): AttemptsJobs {
  const amend = (jobId: string, change: (job: AttemptsJob) => Partial<AttemptsJob>): AttemptsJobs =>
    jobs[jobId] ? { ...jobs, [jobId]: { ...jobs[jobId], ...change(jobs[jobId]) } } : jobs;
  switch (event.type) {
    case "attempts.started": {
      const { entrants, check, land } = event;
      return { ...jobs, [event.jobId]: { entrants, check, land, results: {} } };
    }
    case "attempts.baseChecked":
      return amend(event.jobId, () => ({ basePasses: event.passed }));
    case "attempts.checked": {
      const { type, time, jobId, agentId, ...result } = event;
      return amend(jobId, ({ results }) => ({ results: { ...results, [agentId]: result } }));
    }
    case "attempts.picked":
      return amend(event.jobId, () => ({ picked: event.agentId, isCleared: false }));
    case "attempts.cleared":
      return amend(event.jobId, () => ({ isCleared: true }));
    default:
      return jobs;
  }
}

export interface Attempt {
  /** Counted from 1, in the order of `entrants`. */
  number: number;
  entrant: string;
  agent: AgentNode;
  /** Undefined until its latest work has been checked. */
  result?: AttemptResult;
}

export function callIdOfAttempt(number: number): string {
  return `attempt-${number}`;
}

/** The attempts that have been dispatched, in order of their numbers. */
export function attemptsOf(tree: Tree, jobId: string): Attempt[] {
  const { entrants = [], results = {} } = tree.attemptsJobs[jobId] ?? {};
  const children = childrenOf(tree, jobId);
  return entrants.flatMap((entrant, index) => {
    const agent = children.find(({ callId }) => callId === callIdOfAttempt(index + 1));
    if (!agent) return [];
    const result = results[agent.agentId];
    const isCurrent = !isLive(agent) && result?.runs === agent.runs;
    return { number: index + 1, entrant, agent, result: isCurrent ? result : undefined };
  });
}

/** An attempt that was cut short can pass on half of its work, so it is not landed unasked. */
export function mayWin({ agent, result }: Attempt): boolean {
  return result?.status === "passed" && agent.end?.status === "completed";
}

/**
 * The best comes first. Passing attempts lead, then the smaller change, then the lower cost. Among equal results, one
 * that finished beats one that did not, a verified pass beats an unverified one, and one that left the tests alone
 * beats one that changed them.
 */
export function rankAttempts(attempts: readonly Attempt[]): Attempt[] {
  const keysOf = ({ result, agent, number }: Attempt): number[] => [
    ["passed", "unchecked", "failed", undefined, "empty"].indexOf(result?.status),
    Number(agent.end?.status !== "completed"),
    Number(result?.status === "passed" && Boolean(result.output)),
    Number(Boolean(result?.changedTests.length)),
    result?.files.reduce((sum, { added = 1, removed = 0 }) => sum + added + removed, 0) ?? 0,
    Number(agent.costUnknown === true),
    agent.costUsd,
    number,
  ];
  return attempts.toSorted((a, b) => {
    const [left, right] = [keysOf(a), keysOf(b)];
    return left.map((key, at) => key - (right[at] ?? 0)).find((difference) => difference !== 0) ?? 0;
  });
}

export function nameOfAttempt({ number, entrant }: Pick<Attempt, "number" | "entrant">): string {
  // The name is often cut short on screen, and this start is the same for all of these models.
  return `Attempt ${number}: ${entrant.replace(/^(anthropic:)?claude-/, "")}`;
}

/** One attempt's entries in a comparison, which the terminal and the editor share. */
export interface AttemptFacts {
  check: string;
  tone: "good" | "warning" | "bad" | "plain";
  tests: string;
  change: string;
  cost: string;
  time: string;
  /** How its agent ended, or what became of its work. */
  state: string;
}

export function factsOf(tree: Tree, attempt: Attempt, now: number): AttemptFacts {
  const { agent, result } = attempt;
  const status = agentStatusOf(tree, agent);
  const clock = workingTimeOf(agent, status);
  const files = result?.files ?? tree.landing.changes[agent.agentId]?.files ?? [];
  const lines = (side: "added" | "removed"): number =>
    files.reduce((sum, file) => sum + (file[side] ?? 0), 0);
  const { changedTests = [], addedTests = [] } = result ?? {};
  const tests = [
    changedTests.length > 0 && `changed ${someOf(changedTests, 3)}`,
    addedTests.length > 0 && `added ${someOf(addedTests, 2)}`,
  ].filter(Boolean);
  const { landed, discarded } = tree.landing;
  const fate = landed.includes(agent.agentId)
    ? "landed"
    : agent.agentId in discarded
      ? "discarded"
      : undefined;
  return {
    ...checkOf(tree, attempt),
    tests: result ? tests.join("; ") || "untouched" : "",
    change:
      files.length > 0 ? `${plural(files.length, "file")}, +${lines("added")} −${lines("removed")}` : "none",
    cost: costOf(agent),
    time: clock ? formatDuration((clock.until ?? now) - clock.since) : "",
    state: fate ?? statusLabels[status],
  };
}

function checkOf(tree: Tree, { agent, result }: Attempt): Pick<AttemptFacts, "check" | "tone"> {
  const job = findAgent(tree, agent.parentId ?? "");
  if (!result) {
    if (isLive(agent)) return { check: "not yet", tone: "plain" };
    const isChecking = job !== undefined && agentStatusOf(tree, job) === "running";
    return { check: isChecking ? "checking" : "not checked", tone: "plain" };
  }
  const { status, passesWith, output, changedTests } = result;
  if (status === "empty") return { check: "nothing to check", tone: "plain" };
  if (status === "unchecked") return { check: "not checked", tone: "plain" };
  if (status === "failed") {
    const words = { own: "passes only with its own tests", base: "fails its own tests" };
    return { check: passesWith ? words[passesWith] : "fails", tone: "bad" };
  }
  if (output) return { check: "passes, but unverified", tone: "warning" };
  if (agent.end?.status !== "completed") return { check: "passes, but unfinished", tone: "warning" };
  return { check: "passes", tone: changedTests.length > 0 ? "warning" : "good" };
}

/** What a reader must know to judge the check's results. */
export function caveatOf({ check, basePasses }: AttemptsJob): string | undefined {
  if (!check) return "There is no check, so the attempts are ranked by size and cost alone.";
  return basePasses
    ? "The check passes without any attempt too, so a pass does not show that the task is done."
    : undefined;
}
