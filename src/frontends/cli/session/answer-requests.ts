import { messageOf } from "../../../platform/errors.js";
import type { Command } from "../../../protocol/commands.js";
import type { Session } from "../../../protocol/session.js";
import { pausedByFault } from "../../../protocol/status.js";
import { isAtCap, type Tree } from "../../../protocol/tree.js";
import { askForCap, askPermission, askQuestion, askToRetry, type Dialog } from "./ask-user.js";

/** The status in which the user chose to leave the session for now. */
type LeftAs = "paused" | "failed";

/** Gives `talk` exclusive use of the screen and keyboard. Its reads return undefined once `signal` aborts. */
export type OpenDialog = <T>(signal: AbortSignal, talk: (dialog: Dialog) => Promise<T>) => Promise<T>;

interface PendingRequest {
  isOpen: (tree: Tree) => boolean;
  ask: (dialog: Dialog) => Promise<Command | LeftAs>;
}

/** The first thing that waits for the user. */
function nextRequest(tree: Tree): PendingRequest | undefined {
  const [permission] = tree.permissions;
  const [question] = tree.questions;
  const [stuck] = pausedByFault(tree);
  const waiting = permission ?? question;
  const isOpen = ({ permissions, questions }: Tree): boolean =>
    [...permissions, ...questions].some(({ requestId }) => requestId === waiting?.requestId);
  if (permission) return { isOpen, ask: (dialog) => askPermission(dialog, tree, permission) };
  if (question) return { isOpen, ask: (dialog) => askQuestion(dialog, tree, question) };
  if (isAtCap(tree)) return { isOpen: isAtCap, ask: (dialog) => askForCap(dialog, tree) };
  return (
    stuck && { isOpen: (now) => pausedByFault(now).length > 0, ask: (dialog) => askToRetry(dialog, stuck) }
  );
}

/** Resolves when the tree meets the condition, or `signal` aborts. */
function when(session: Session, condition: (tree: Tree) => unknown, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const check = (): void => {
      if (!signal.aborted && !condition(session.tree)) return;
      unsubscribe();
      signal.removeEventListener("abort", check);
      resolve();
    };
    const unsubscribe = session.subscribe(check);
    signal.addEventListener("abort", check);
    check();
  });
}

/** Asks the user about each thing that waits for them, one at a time, until they leave or `signal` aborts. */
export async function answerRequests(
  session: Session,
  open: OpenDialog,
  signal: AbortSignal,
): Promise<LeftAs | undefined> {
  while (!signal.aborted) {
    await when(session, nextRequest, signal);
    // This pause lets the effects of the last answer, or of a resume, reach the tree.
    await new Promise(setImmediate);
    const request = nextRequest(session.tree);
    if (!request || signal.aborted) continue;

    const closed = new AbortController();
    void when(session, (tree) => !request.isOpen(tree), closed.signal).then(() => closed.abort());
    const either = AbortSignal.any([closed.signal, signal]);
    const leave = await open(either, async (dialog) => {
      const answer = await request.ask(dialog);
      if (either.aborted) {
        if (!signal.aborted) dialog.screen.say("That needs no answer any more.", "dim");
      } else if (typeof answer === "string") return answer;
      else await session.send(answer).catch((error) => dialog.screen.say(messageOf(error), "red"));
      return undefined;
    });
    closed.abort();
    if (leave) return leave;
  }
  return undefined;
}
