import { basename } from "node:path";
import { listSessions, pruneSessions, repairSession } from "../../../app/index.js";
import { UsageError } from "../../../platform/errors.js";
import { costOf, formatCost, plural } from "../../../protocol/format.js";
import { someOf } from "../../../protocol/landing.js";
import type { CommandContext } from "../common/flags.js";
import { localTime, printTable } from "../screen/layout.js";

export async function sessions({ flags, out }: CommandContext): Promise<void> {
  const all = await listSessions({ env: process.env, cwd: flags.cwd });
  if (flags.json) return out.json({ sessions: all });
  if (all.length === 0) return out.say('No sessions yet. Start one with: skein run "TASK"');
  printTable(
    out,
    ["ID", "LAST USED", "STATUS", "AGENTS>", "COST>", "CAP>", "FOLDER", "TASK"],
    all.map(({ id, updatedAt, status, inUse, agents, maxCostUsd, cwd, title, ...cost }) => [
      id,
      localTime(updatedAt),
      inUse && status !== "running" ? `${status}, open` : status,
      String(agents),
      costOf(cost),
      formatCost(maxCostUsd),
      basename(cwd),
      title,
    ]),
  );
}

export async function repair({ args: [id = ""], flags, out }: CommandContext): Promise<void> {
  const repaired = await repairSession(id, { env: process.env });
  if (flags.json) return out.json(repaired);
  const { copies, recoveredUsd, lostAgents, maxCostUsd } = repaired;
  if (copies.length === 0) return out.say(`Session ${repaired.id} needs no repair.`);
  out.say(`Repaired. It has used ${costOf(repaired)}, and its cap is ${formatCost(maxCostUsd)}.`);
  if (recoveredUsd > 0)
    out.say(`${formatCost(recoveredUsd)} of that is the most that its lost requests can have cost.`);
  if (lostAgents.length > 0)
    out.say(
      `These agents cannot go on: ${lostAgents.join(", ")}. "skein worktrees" lists their work.`,
      "yellow",
    );
  out.say(
    "A summary, a search, or a change of the cap or of permissions may be missing from the journal.",
    "yellow",
  );
  for (const copy of copies) out.say(`The file as it was: ${copy}`);
  out.say(`To go on: skein resume ${repaired.id}`);
}

export async function prune({ flags, out }: CommandContext<{ olderThan?: number }>): Promise<void> {
  if (flags.cwd) throw new UsageError("Pruning takes the sessions of every folder. Leave out --cwd.");
  const { removed, kept, deleted } = await pruneSessions({ env: process.env, olderThanMs: flags.olderThan });
  if (flags.json) return out.json({ removed, kept, deleted });
  out.say(`Removed ${plural(removed.length, "session")}.`);
  for (const { branch, paths } of deleted) out.say(`Deleted with ${branch}: ${someOf(paths, 20)}`);
  for (const { id, reason } of kept) out.say(`Kept ${id}: ${reason}`);
}
