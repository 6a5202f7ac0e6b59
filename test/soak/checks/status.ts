/** Every status is true. */
import { foldTree } from "../../../src/protocol/fold.js";
import { isResting } from "../../../src/protocol/team.js";
import { emptyTree, findAgent, isLive, type AgentNode } from "../../../src/protocol/tree.js";
import { isLasting, REFUSED_REQUEST } from "../endpoint.js";
import { isSameTree, type Evidence } from "../evidence.js";
import { MOST_REPEATS } from "../model.js";
import { lineOf, type Blow } from "../plan.js";
import {
  callsOf,
  eventsOf,
  everywhere,
  FULL_DISK,
  holderOf,
  messagesOf,
  roleOf,
  textOf,
  wasNamedAsLeftOut,
  writesOf,
} from "./reading.js";

export function* sessionRunsToItsEnd({ diary }: Evidence) {
  yield* diary.breakdowns;
}

export function* nothingIsShownAsUnderWay({ diary }: Evidence) {
  const { agents, shells, landing, attempts, permissions, questions, processes } = diary.tree;
  const open = {
    agents: agents.filter((agent) => isLive(agent) && !isResting(agent)),
    calls: agents.flatMap(({ activities }) => activities.filter(({ state }) => state === "running")),
    shells: shells.filter(({ end }) => !end),
    landings: landing.landings.filter(({ outcome }) => !outcome),
    attempts,
    permissions,
    questions,
    processes,
  };
  for (const [what, list] of Object.entries(open))
    if (list.length > 0) yield `The session is over, and shows ${list.length} of its ${what} as under way.`;
  if (diary.listed.some(({ status, inUse }) => status === "running" || inUse))
    yield "The session was listed as running while no process had it.";
}

export function* journalGivesTheTreeShown({ journal, diary }: Evidence) {
  if (!isSameTree(journal.reduce(foldTree, emptyTree), diary.tree))
    yield "The stored journal does not add up to the tree that was shown.";
}

/** The session ends as its coordinator did, unless the endpoint or the user cut off work that it did not finish. */
export function* sessionsStatusIsTrue(evidence: Evidence) {
  const { diary, faults } = evidence;
  const { status, agents } = diary.tree;
  const end = agents[0]?.end?.status;
  const lastRequestOf = ({ agentId }: AgentNode) =>
    eventsOf(evidence, "request.ended").findLast((one) => one.agentId === agentId);
  // A request also ends with a fault when its thread is killed, and that is not the endpoint's doing.
  const cutOff = agents.filter(
    (agent) =>
      agent.end?.status === "failed" &&
      lastRequestOf(agent)?.fault &&
      !agent.end.result.startsWith("Its worker thread died"),
  );
  const wasStopped = agents.some((agent) => agent.end?.status === "killed");
  const possible = [
    end === "killed" ? "interrupted" : end,
    cutOff.length > 0 && "failed",
    wasStopped && diary.blows.some((blow) => STOPS.includes(blow)) && "interrupted",
  ];
  if (!possible.includes(status)) yield `The session is ${status}, and its coordinator ${end}.`;
  if (status !== "completed" || wasStopped) return;
  for (const agent of cutOff)
    if (isLasting(faults, roleOf(agent)))
      yield `The session is completed, and the endpoint stopped ${agent.agentId} before it was done.`;
}

/** For each reason that an agent may give for failing: whether that really happened to it. */
function causes(agent: AgentNode, evidence: Evidence): [RegExp, boolean][] {
  const { plan, diary, faults } = evidence;
  const [role] = lineOf(plan, roleOf(agent));
  const met = (fault: string) =>
    faults.filter((one) => one.role === role?.name && one.fault === fault).length;
  const failures = eventsOf(evidence, "request.ended").filter(
    (end) => end.agentId === agent.agentId && end.fault,
  );
  return [
    [/^The model refused/, role?.ending === "refusal"],
    [/^It ended without a report/, role?.ending === "silence"],
    [/^It reached its turn limit/, role?.type === "hasty"],
    [/^Its worker thread died/, diary.blows.filter((blow) => blow === "kill-worker").length > 1],
    [/attempts failed/, !plan.interactive && failures.length >= plan.settings.maxAttempts],
    [/do not fit in the model's context/, met("too-long") > 0],
    [/^Its reply was cut off/, met("cut-off") > 1],
    [new RegExp(REFUSED_REQUEST), met("400") > 0],
    [/^The API key was rejected/, met("401") > 0],
    [/answered with a web page/, met("html") > 0],
    [/each may be billed/, !plan.interactive && failures.length > 1],
    [/repeated/, (evidence.repeats[roleOf(agent)] ?? 0) > 1],
    [FULL_DISK, diary.refusedWrites > 0],
    // Its parent's worktree went when it was landed, or found unchanged.
    [
      /a worktree that has since been removed/,
      agent.runs > 1 && lineOf(plan, role?.parent).some((r) => r.worktree),
    ],
  ];
}

const STOPS: Blow[] = ["interrupt", "stop-all", "stop-agent"];

export function* endsAreTrue(evidence: Evidence) {
  const { plan, diary, reports } = evidence;
  for (const end of eventsOf(evidence, "agent.ended")) {
    const { agentId, status, result, continues } = end;
    const before = evidence.journal.slice(0, evidence.journal.indexOf(end));
    const hasTeam = !before.some(({ type }) => type === "team.deleted");
    const agent = diary.tree.agents.find((one) => one.agentId === agentId)!;
    const line = lineOf(plan, roleOf(agent)).map(({ name }) => name);
    const isTrue = {
      completed: () =>
        agent.path === "teammate" && hasTeam
          ? callsOf(evidence).some(
              (call) => call.agentId === agentId && call.input.includes("shutdown_response"),
            )
          : reports.some(({ role, text }) => role === line[0] && result.includes(text)),
      failed: () => causes(agent, evidence).some(([reason, happened]) => happened && reason.test(result)),
      killed: () =>
        continues
          ? diary.blows.includes("ctrl-c")
          : diary.blows.some((blow) => STOPS.includes(blow)) ||
            plan.roles[0]!.steps.some((step) => "stop" in step && line.includes(step.stop)),
    }[status]();
    if (!isTrue) yield `${agentId} ended as ${status}, and nothing that happened bears that out: ${result}`;
  }
}

export function* retryPicksUpEveryAgent({ diary }: Evidence) {
  for (const { agentId, runs } of diary.retried) {
    const agent = findAgent(diary.tree, agentId)!;
    if (agent.end && Math.max(agent.runs, diary.runsSeen[agentId] ?? 0) === runs)
      yield `The endpoint stopped ${agentId}, and the user's retry left it as it was.`;
  }
}

export function* loopsAreNoticed({ repeats }: Evidence) {
  for (const [role, times] of Object.entries(repeats))
    if (times >= MOST_REPEATS) yield `${role} made the same failing call ${times} times, and was not halted.`;
}

/** An agent that completed has seen a result for each of its calls, whatever ids the endpoint gave them. */
export function* everyCallIsAnswered({ diary, transcripts }: Evidence) {
  for (const { agentId } of diary.tree.agents.filter(
    ({ end, path }) => end?.status === "completed" && path !== "teammate",
  )) {
    const records = transcripts[agentId] ?? [];
    const blocks = records.flatMap((record) => (record.type === "reply" ? record.content : []));
    const calls = blocks.filter(({ type }) => type === "tool_use").length;
    const results = records.filter(({ type }) => type === "result").length;
    if (results < calls) yield `${agentId} completed with ${results} results for its ${calls} calls.`;
  }
}

export function* notificationsAreTrue(evidence: Evidence) {
  const ends = eventsOf(evidence, "agent.ended").filter(({ continues }) => !continues);
  const queued = eventsOf(evidence, "message.queued").map(({ message }) => message.id);
  const { blows, refusedWrites } = evidence.diary;
  const mayLoseAnEnd = refusedWrites > 0 || blows.includes("kill");
  for (const { id, text } of messagesOf(evidence)) {
    const [, agentId, run] = /^(.*)#(\d+):\w+$/.exec(id) ?? [];
    const end = ends.filter((one) => one.agentId === agentId)[Number(run) - 1];
    // After an end that was notified and lost, a teammate may go on to rest instead.
    const rests = !end && evidence.diary.tree.agents.some((one) => one.agentId === agentId && isResting(one));
    const isCorrected =
      mayLoseAnEnd && (rests || queued.indexOf(`${agentId}#${run}:${end?.status}`) > queued.indexOf(id));
    if (agentId && !isCorrected && !text.includes(`<status>${end?.status}</status>`))
      yield `The notification ${id} does not say that its agent ended as ${end?.status}.`;
  }
}

export function* refusedCallsDidNothing(evidence: Evidence) {
  const text = everywhere(evidence);
  for (const { token, call } of writesOf(evidence).filter(({ token }) => text.includes(token))) {
    if (!call) yield `${token} took effect, and is in no transcript.`;
    else if (/was not run|Permission denied|may not call/.test(call.text))
      yield `${token} took effect, and its agent was told: ${call.text}`;
  }
}

export function* landingsAreTrue(evidence: Evidence) {
  const { landing, agents } = evidence.diary.tree;
  const checkout = textOf(evidence.checkout);
  for (const write of writesOf(evidence).filter(({ call }) => call?.isDone)) {
    const holder = holderOf(evidence, write);
    if (
      holder &&
      landing.landed.includes(holder.agentId) &&
      !checkout.includes(write.token) &&
      !wasNamedAsLeftOut(evidence, write)
    )
      yield `The work of ${holder.agentId} is shown as landed, and the checkout lacks ${write.token}.`;
  }
  for (const { agentId, worktree } of agents)
    if (worktree && !evidence.worktrees.some(({ branch }) => branch === worktree.branch))
      yield `${agentId} is shown with the worktree ${worktree.branch}, which is not there.`;
}

export function* noErrorWithoutACause(evidence: Evidence) {
  for (const { level, text } of eventsOf(evidence, "notice"))
    if (level === "error" && !(evidence.diary.refusedWrites > 0 && FULL_DISK.test(text)))
      yield `The user was shown an error that no fault explains: ${text}`;
}

/** The board has one task, which passes to another member only when its owner has ended. */
export function* claimsAreTrue(evidence: Evidence) {
  const { agents, board } = evidence.diary.tree;
  const claims = callsOf(evidence).filter(({ tool, isDone }) => tool === "TaskUpdate" && isDone);
  const holders = agents.filter(
    ({ agentId, runs }) => runs === 0 && claims.some((one) => one.agentId === agentId),
  );
  if (holders.length > 1)
    yield `${holders.map(roleOf).join(" and ")} were each told that the task is theirs.`;
  for (const { owner, status } of board.tasks)
    if (status !== "completed" && agents.some(({ agentId, end }) => agentId === owner && end))
      yield `The task is shown as in the hands of ${owner}, which has ended.`;
}
