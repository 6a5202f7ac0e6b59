/** No work is lost, and none is done twice. */
import type { Evidence } from "../evidence.js";
import {
  callsOf,
  eventsOf,
  everywhere,
  holderOf,
  messagesOf,
  textOf,
  timesIn,
  wasLeftAsItIs,
  wasNamedAsLeftOut,
  wasRevertedByKilledGit,
  writesOf,
} from "./reading.js";

/** An agent may write over a file that it has written itself, and so may its fork, which has seen that. */
function isReplacedOnPurpose(
  evidence: Evidence,
  { token, action, call }: ReturnType<typeof writesOf>[number],
) {
  const clashes = writesOf(evidence).filter((write) => write.action === "clash");
  const later = action === "clash" ? clashes.slice(clashes.findIndex((one) => one.token === token) + 1) : [];
  return later.some((write) => {
    const by = evidence.diary.tree.agents.find(({ agentId }) => agentId === write.call?.agentId);
    const hasSeen = by?.agentId === call!.agentId || (by?.path === "fork" && by.parentId === call!.agentId);
    return hasSeen && everywhere(evidence).includes(write.token);
  });
}

export function* writesAreKept(evidence: Evidence) {
  const checkout = textOf(evidence.checkout);
  const writes = writesOf(evidence).filter(({ call }) => call?.isDone);
  for (const write of writes.filter((one) => !isReplacedOnPurpose(evidence, one))) {
    const branch = holderOf(evidence, write)?.worktree?.branch;
    const kept = evidence.worktrees.find((worktree) => worktree.branch === branch);
    const uncommitted = kept && wasLeftAsItIs(evidence, kept.branch) ? textOf(kept.files) : "";
    if ([checkout, kept?.committed, uncommitted].join().includes(write.token)) continue;
    const what = `${write.token} (${write.action}) was written`;
    if (![everywhere(evidence), ...evidence.paths].join().includes(write.token))
      yield `${what}, and is gone.`;
    else if (!wasNamedAsLeftOut(evidence, write) && !wasRevertedByKilledGit(evidence, write.token))
      yield `${what}, is neither in the checkout nor on its agent's branch, and the user was not told.`;
  }
}

export function* pruningLosesNothing(evidence: Evidence) {
  const { afterPrune } = evidence;
  if (afterPrune === undefined) return;
  for (const write of writesOf(evidence).filter(({ call }) => call?.isDone))
    if (
      !afterPrune.includes(write.token) &&
      !wasNamedAsLeftOut(evidence, write) &&
      !isReplacedOnPurpose(evidence, write)
    )
      yield `${write.token} (${write.action}) went with the pruned session, and the user was not told.`;
}

export function* nothingRunsTwice(evidence: Evidence) {
  for (const files of [evidence.checkout, ...evidence.worktrees.map(({ files }) => files)])
    for (const [path, text] of Object.entries(files))
      for (const { token } of evidence.deeds.filter(({ token }) => timesIn(text, token) > 1))
        if (!text.includes("<<<<<<<")) yield `${token} is in ${path} twice.`;
}

export function* usersWorkIsUntouched(evidence: Evidence) {
  const { checkout, userFiles, gitState } = evidence;
  for (const [path, text] of Object.entries(userFiles))
    if (checkout[path] !== text && !wasRevertedByKilledGit(evidence, path))
      yield `The user's ${path} now holds ${JSON.stringify(checkout[path])}.`;
  if (gitState.before !== gitState.after) yield "The user's branch, index or stash has changed.";
}

export function* transcriptsAreWhole(evidence: Evidence) {
  const stored = new Set(callsOf(evidence).map(({ id }) => id));
  for (const id of evidence.api.resultIds)
    if (!stored.has(id)) yield `The model was sent the result of ${id}, a call that is in no transcript.`;
}

/** A message may still wait for an agent that was stopped or failed, and one that wakes nobody for any agent. */
export function* messagesArriveOnce(evidence: Evidence) {
  const { agents } = evidence.diary.tree;
  const read = messagesOf(evidence);
  const waiting = agents.flatMap(({ agentId, inbox, end }) =>
    inbox
      .filter(({ wakes }) => !wakes || (end && end.status !== "completed"))
      .map((message) => ({ ...message, agentId })),
  );
  const unread = waiting.filter(
    ({ id, agentId }) => !read.some((one) => one.id === id && one.agentId === agentId),
  );
  const all = [...read, ...unread];

  const letters = callsOf(evidence).filter(
    ({ tool, token, isDone }) => tool === "SendMessage" && token && isDone,
  );
  for (const token of [...evidence.diary.messages, ...letters.map(({ token }) => token!)]) {
    const times = all.filter(({ text }) => text.includes(token)).length;
    if (times !== 1) yield `The message ${token} arrived ${times} times.`;
  }
  for (const { agentId, message } of eventsOf(evidence, "message.queued")) {
    const times = all.filter((one) => one.id === message.id && one.agentId === agentId).length;
    if (times !== 1) yield `The ${message.kind} ${message.id} reached ${agentId} ${times} times.`;
  }
  for (const { agentId, runs, end } of agents.filter(({ background, end }) => background && end)) {
    const times = all.filter(({ id }) => id === `${agentId}#${runs}:${end!.status}`).length;
    if (times !== 1) yield `The last end of ${agentId} was notified ${times} times.`;
  }
}
