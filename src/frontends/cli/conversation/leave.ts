import type { Output } from "../screen/output.js";
import { describeSpending } from "../screen/tree-view.js";
import { describeUnlanded } from "../session/report.js";
import { STOPPING } from "../session/run-session.js";
import { isAtWork, type CurrentSession } from "./commands/current-session.js";

/** Closes the session once the terminal is restored, and says what is left and how to come back. */
export async function leave(current: CurrentSession, out: Output): Promise<void> {
  if (isAtWork(current.tree)) out.say(`\n${STOPPING}`, "yellow");
  await current.inTurn(() => Promise.resolve());
  const { session } = current;
  await current.close();
  if (!session || session.tree.agents.length === 0) return;
  out.say(`\nSpent: ${describeSpending(session.tree)}.`, "dim");
  for (const line of describeUnlanded(session.tree, true)) out.say(line);
  out.say(`To go on: skein --continue ${session.id}`);
}
