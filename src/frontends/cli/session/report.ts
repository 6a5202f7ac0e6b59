import type { JournalEvent, LiveEvent, SessionStatus } from "../../../protocol/events.js";
import { formatDuration, plural } from "../../../protocol/format.js";
import { describeFailures } from "../../../protocol/status.js";
import { capHoldOf, labelOf, rootJobOf, totalsOf, type Tree } from "../../../protocol/tree.js";
import { describeNextPick, drawAttempts } from "../screen/attempts-view.js";
import { Display } from "../screen/display.js";
import type { Terminal } from "../screen/output.js";
import { describeSpending } from "../screen/tree-view.js";
import { retryAdvice } from "../screen/workflow-lines.js";

/** Prints a session's progress and result, as text for a person or as JSON for a program. */
export interface Report {
  show: (event: JournalEvent | LiveEvent) => void;
  /** Called once the session has closed. */
  finish(status: SessionStatus): void;
  /** Called instead of `finish` after an error, which the caller prints. */
  abandon?(reason: string): void;
}

type Ended = Extract<JournalEvent, { type: "session.ended" }>;

/** Closing a session records events too, so `session.ended` is kept back to be the last line. */
export function jsonReport({ out }: Terminal, tree: () => Tree): Report {
  let ended: Ended | undefined;
  const finish = (status: SessionStatus, result = ""): void => {
    if (ended?.status === status) return out.json(ended);
    const time = new Date().toISOString();
    out.json({
      type: "session.ended",
      sessionId: tree().sessionId,
      status,
      result,
      ...totalsOf(tree()),
      time,
    });
  };
  return {
    show(event) {
      if (event.type === "session.ended") ended = event;
      else if ("time" in event) out.json(event);
    },
    finish,
    abandon: (reason) => finish("failed", reason),
  };
}

/** Progress goes to standard error, and the coordinator's result alone to standard output. */
export function textReport({ out, err }: Terminal, display: Display, resumable: boolean): Report {
  let ended: Ended | undefined;
  const unanswered = new Set<string>();
  const { tree } = display;
  const startedAt = Date.now();
  return {
    show(event) {
      if (event.type === "session.ended") ended = event;
      if (event.type === "permission.answered" && event.by === "nobody") unanswered.add(event.requestId);
      display.show(event);
    },
    finish(status) {
      display.close();
      const whole = ended?.status === status ? ended.result.trim() : "";
      const attemptsId = finishedAttemptsIn(tree(), status);
      if (attemptsId) out.print(drawAttempts(tree(), attemptsId, out));
      // The rest of that job's result is its ranking, which the comparison has shown.
      const result = attemptsId ? whole.replace(/\n\n1\. Attempt [^]*/, "") : whole;
      if (result && status === "completed") out.say(result);
      else if (result) err.say(result, status === "failed" ? "red" : undefined);
      const summary = `${HEADLINES[status]} after ${formatDuration(Date.now() - startedAt)}. Spent: ${describeSpending(tree())}.`;
      const failures = status === "completed" && !attemptsId && describeFailures(tree());
      err.say(`\n${summary}`, status === "completed" && !failures ? "green" : "yellow");
      if (failures) err.say(failures, "yellow");
      if (unanswered.size > 0) {
        err.say(
          `Nobody could be asked, so ${plural(unanswered.size, "call")} ${unanswered.size > 1 ? "were" : "was"} denied. Use --allow, or run in a terminal.`,
        );
      }
      const next = attemptsId ? describeNextPick(tree(), attemptsId) : nextSteps(tree(), status, resumable);
      for (const line of next) err.say(line);
    },
  };
}

/** The id of the job, if the session is one of attempts and has run to its end. */
function finishedAttemptsIn(tree: Tree, status: SessionStatus): string | undefined {
  const job = rootJobOf(tree);
  const hasRun = job?.end && (status === "completed" || status === "failed");
  return hasRun && job.agentId in tree.attemptsJobs ? job.agentId : undefined;
}

const HEADLINES: Record<SessionStatus, string> = {
  completed: "Completed",
  failed: "Failed",
  paused: "Paused at the cost cap",
  interrupted: "Interrupted",
};

/** Names the work that has not landed, and with `offersLanding` the command that lands it. */
export function describeUnlanded(tree: Tree, offersLanding: boolean): string[] {
  const unlanded = tree.agents.flatMap((agent) => {
    const isLeft = !tree.landing.landed.includes(agent.agentId) && !agent.isolation?.throwaway;
    return agent.worktree && isLeft && !tree.landing.alternatives?.[agent.agentId]
      ? [{ ...agent.worktree, label: labelOf(agent) }]
      : [];
  });
  const earlier = Object.keys(tree.landing.earlier).filter(
    (name) => !unlanded.some(({ branch }) => branch === name),
  );
  const branches = [...earlier, ...unlanded.map(({ branch }) => branch)];
  const lines = [
    ...earlier.map((branch) => `Earlier work is on ${branch}`),
    ...unlanded.map(({ label, branch, path }) => `${label} left work on ${branch}, in ${path}`),
  ];
  if (branches.length > 0 && offersLanding) {
    const where = tree.cwd === process.cwd() ? "" : ` --cwd "${tree.cwd}"`;
    lines.push(`To land it: skein land ${branches.join(" ")}${where}`);
  }
  return [
    ...lines,
    ...Object.keys(offersLanding ? tree.attemptsJobs : {}).flatMap((jobId) => describeNextPick(tree, jobId)),
  ];
}

function nextSteps(tree: Tree, status: SessionStatus, resumable: boolean): string[] {
  const lines = describeUnlanded(tree, status === "completed");
  lines.push(...retryAdvice(tree));
  if (status === "completed" || !resumable) return lines;
  const raise =
    status === "paused"
      ? ` --max-cost ${Math.ceil(Math.max(tree.maxCostUsd * 2, capHoldOf(tree)?.neededCapUsd ?? 0))}`
      : "";
  return [...lines, `Nothing is lost. To go on: skein resume ${tree.sessionId}${raise}`];
}
