/** Ways of reading the evidence that several checks share. */
import type { JournalEvent } from "../../../src/protocol/events.js";
import type { AgentNode } from "../../../src/protocol/tree.js";
import type { Deed } from "../calls.js";
import type { Evidence, Files } from "../evidence.js";
import { tokensIn } from "../model.js";
import { lineOf, type Action } from "../plan.js";

/** A check gives a sentence for each thing that is wrong. */
export type Check = (evidence: Evidence) => Iterable<string>;

export function eventsOf<Type extends JournalEvent["type"]>({ journal }: Evidence, type: Type) {
  return journal.filter((event): event is Extract<JournalEvent, { type: Type }> => event.type === type);
}

export const roleOf = ({ name }: AgentNode) => name ?? "r0";
export const textOf = (files: Files) => Object.values(files).join("\n");
export const timesIn = (text: string, token: string) => text.split(token).length - 1;
const leavesToken = (action: Action) => /^(write|append|edit|clash|run-denied)/.test(action);

/** Every call in a transcript, with what its agent was told of it. */
export function callsOf({ transcripts }: Evidence) {
  return Object.entries(transcripts).flatMap(([agentId, records]) => {
    const results = records.flatMap((record) => (record.type === "result" ? record.block : []));
    const blocks = records.flatMap((record) => (record.type === "reply" ? record.content : []));
    return blocks.flatMap((block) => {
      if (block.type !== "tool_use") return [];
      const result = results.find(({ tool_use_id }) => tool_use_id === block.id);
      const input = JSON.stringify(block.input);
      const [token] = tokensIn(input);
      const text = JSON.stringify(result?.content ?? "");
      return {
        agentId,
        id: block.id,
        tool: block.name,
        input,
        token,
        text,
        isDone: !!result && !result.is_error,
      };
    });
  });
}

/** The calls that would leave their token in a file, with what their agents were told. */
export function writesOf(evidence: Evidence) {
  const calls = callsOf(evidence);
  return evidence.deeds
    .filter(({ action }) => leavesToken(action))
    .map((deed) => ({ ...deed, call: calls.find(({ token }) => token === deed.token) }));
}

export function messagesOf({ transcripts }: Evidence) {
  return Object.entries(transcripts).flatMap(([agentId, records]) =>
    records.flatMap((record) =>
      record.type === "message" ? { agentId, id: record.id, text: JSON.stringify(record.blocks) } : [],
    ),
  );
}

/** The agent in whose worktree a deed was done, by the plan. Undefined if it was done in the checkout. */
export function holderOf({ plan, diary }: Evidence, { role }: Deed) {
  const holder = lineOf(plan, role).find(({ worktree }) => worktree);
  return holder && diary.tree.agents.find(({ name }) => name === holder.name);
}

/** Every file of the checkout and of every worktree and branch, as one text. */
export function everywhere({ checkout, worktrees, history }: Evidence) {
  return [
    history,
    textOf(checkout),
    ...worktrees.flatMap(({ files, committed }) => [textOf(files), committed]),
  ].join();
}

/** Whether Skein told the user of a text. An agent's own calls, and the requests about them, do not count. */
function wasTold({ journal }: Evidence, text: string) {
  return journal.some(
    (event) => /^(notice|worktree\.|landing\.)/.test(event.type) && JSON.stringify(event).includes(text),
  );
}

/**
 * Whether a write in a worktree is one that need not land, and the user was told so. It is an ignored file, or
 * its agent has stashed it, has gone on from another commit, or is in a rebase that was cut short.
 */
export function wasNamedAsLeftOut(evidence: Evidence, write: Deed) {
  const holder = holderOf(evidence, write);
  if (!holder) return false;
  if (write.action === "write-ignored") return wasTold(evidence, write.token);
  const wasCutShort = (token: string) =>
    callsOf(evidence).some((call) => call.token === token && !call.isDone);
  const mayStray = evidence.gitCalls.some(
    ({ role, habit, token }) =>
      role === write.role && (/^(stash|compare)/.test(habit) || (habit === "rebase" && wasCutShort(token))),
  );
  const wasNamedAtItsEnd = eventsOf(evidence, "notice").some(
    ({ agentId, text }) => agentId === holder.agentId && text.includes("Not on the branch"),
  );
  // A full disk can keep Skein from reading the worktree as its agent ends. The review must then name the work.
  const isNamedInReview =
    holder.worktree !== undefined &&
    wasLeftAsItIs(evidence, holder.worktree.branch) &&
    (evidence.diary.tree.landing.leftBehind[holder.agentId] ?? []).some(({ kind }) => kind === "elsewhere");
  return mayStray && (wasNamedAtItsEnd || isNamedInReview);
}

/**
 * Whether a landing reverted this file of the checkout, and said so. It counts only after a git command was killed
 * as it checked out `main`: HEAD has not moved then, so the files that git had replaced are the agent's own changes.
 */
export function wasRevertedByKilledGit(evidence: Evidence, name: string) {
  const calls = callsOf(evidence);
  const wasKilled = evidence.gitCalls.some(
    ({ habit, token }) =>
      /^(reset-hard|compare|rebase)$/.test(habit) &&
      calls.some((call) => call.token === token && /Outcome unknown|may have run in part/.test(call.text)),
  );
  return (
    wasKilled &&
    eventsOf(evidence, "notice").some(
      ({ text }) => text.startsWith("This landing deleted or reverted") && text.includes(name),
    )
  );
}

/** Whether a full disk kept Skein from committing or removing a worktree, and it said so. */
export function wasLeftAsItIs(evidence: Evidence, branch: string) {
  const slug = branch.replace("skein/", "");
  return eventsOf(evidence, "notice").some(
    ({ text }) => text.includes(slug) && evidence.diary.refusedWrites > 0 && FULL_DISK.test(text),
  );
}

export const FULL_DISK = /ENOSPC|File too large|git [\w-]+ failed/;
