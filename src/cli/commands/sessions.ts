import { basename } from "node:path";
import { UsageError } from "../../core/errors.js";
import { listSessions, pruneSessions } from "../../engine/index.js";
import { formatCost, plural } from "../../protocol/format.js";
import type { Call } from "../program.js";
import { localTime, printTable } from "../screen/layout.js";

export async function list({ flags, out }: Call): Promise<void> {
  const sessions = await listSessions({ env: process.env, cwd: flags.cwd });
  if (flags.json) return out.json({ sessions });
  if (sessions.length === 0) return out.say('No sessions yet. Start one with: skein run "TASK"');
  printTable(
    out,
    ["ID", "LAST USED", "STATUS", "AGENTS>", "COST>", "CAP>", "FOLDER", "TASK"],
    sessions.map(({ id, updatedAt, status, inUse, agents, costUsd, maxCostUsd, cwd, title }) => [
      id,
      localTime(updatedAt),
      inUse && status !== "running" ? `${status}, open` : status,
      String(agents),
      formatCost(costUsd),
      formatCost(maxCostUsd),
      basename(cwd),
      title,
    ]),
  );
}

export async function prune({ flags, out }: Call<{ olderThan?: number }>): Promise<void> {
  if (flags.cwd) throw new UsageError("Pruning takes the sessions of every folder. Leave out --cwd.");
  const { removed, kept } = await pruneSessions({ env: process.env, olderThanMs: flags.olderThan });
  if (flags.json) return out.json({ removed, kept });
  out.say(`Removed ${plural(removed.length, "session")}.`);
  for (const { id, reason } of kept) out.say(`Kept ${id}: ${reason}`);
}
