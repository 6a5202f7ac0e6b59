import { messageOf } from "../../../platform/errors.js";
import type { Command } from "../../../protocol/commands.js";
import type { Session } from "../../../protocol/session.js";
import { pausedByFault } from "../../../protocol/status.js";
import { isAtCap, labelOf, type Tree } from "../../../protocol/tree.js";
import { askForCap, askPermission, askQuestion, confirm, type Dialog } from "./prompts.js";

/** The user chose to leave the session as it is, for now. */
export type Leave = "paused" | "failed";

/** Runs `talk` with the screen and the keyboard. Its reads give up when `signal` aborts. */
export type OpenDialog = <T>(signal: AbortSignal, talk: (dialog: Dialog) => Promise<T>) => Promise<T>;

interface Matter {
  isOpen(tree: Tree): boolean;
  ask(dialog: Dialog): Promise<Command | Leave>;
}

/** The first thing that waits for the user. */
function nextMatter(tree: Tree): Matter | undefined {
  const [request] = tree.permissions;
  if (request) {
    const { requestId } = request;
    return {
      isOpen: ({ permissions }) => permissions.some((waiting) => waiting.requestId === requestId),
      ask: async (dialog) => ({
        type: "answerPermission",
        requestId,
        answer: await askPermission(dialog, tree, request),
      }),
    };
  }
  const [question] = tree.questions;
  if (question) {
    const { requestId } = question;
    return {
      isOpen: ({ questions }) => questions.some((waiting) => waiting.requestId === requestId),
      ask: async (dialog) => ({
        type: "answerQuestion",
        requestId,
        answers: await askQuestion(dialog, tree, question),
      }),
    };
  }
  if (isAtCap(tree)) {
    return {
      isOpen: isAtCap,
      ask: async (dialog) => {
        const maxCostUsd = await askForCap(dialog, tree);
        return maxCostUsd === undefined ? "paused" : { type: "setCap", maxCostUsd };
      },
    };
  }
  const [stuck] = pausedByFault(tree);
  return (
    stuck && {
      isOpen: (now) => pausedByFault(now).length > 0,
      ask: async (dialog) => {
        dialog.screen.say(`\n${labelOf(stuck)} is paused. ${stuck.hold?.reason}`, "yellow");
        return (await confirm(dialog, "Try again?")) ? { type: "resume" } : "failed";
      },
    }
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

/** Puts what waits for the user to them, one matter at a time, until they leave or `signal` aborts. */
export async function attend(
  session: Session,
  open: OpenDialog,
  signal: AbortSignal,
): Promise<Leave | undefined> {
  while (!signal.aborted) {
    await when(session, nextMatter, signal);
    // What the last answer or a resume has set going gets the chance to show in the tree.
    await new Promise(setImmediate);
    const matter = nextMatter(session.tree);
    if (!matter || signal.aborted) continue;

    const over = new AbortController();
    void when(session, (tree) => !matter.isOpen(tree), over.signal).then(() => over.abort());
    const end = (): void => over.abort();
    signal.addEventListener("abort", end);
    const leave = await open(over.signal, async (dialog) => {
      const answer = await matter.ask(dialog);
      if (over.signal.aborted) {
        if (!signal.aborted) dialog.screen.say("That needs no answer any more.", "dim");
      } else if (typeof answer === "string") return answer;
      else await session.send(answer).catch((error) => dialog.screen.say(messageOf(error), "red"));
      return undefined;
    });
    signal.removeEventListener("abort", end);
    end();
    if (leave) return leave;
  }
  return undefined;
}
