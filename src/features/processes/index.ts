/** Records a session's child processes in its journal, so that a resume can end those that outlived a crash. */
import type { Journal } from "../../kernel/journal/journal.js";
import { startTimeOf } from "../../platform/process/identity.js";
import { endGroup, type ProcessGroup } from "../../platform/process/process-group.js";

export interface JournalledProcess extends ProcessGroup {
  /** Resolves when the start is in the journal. */
  recorded: Promise<void>;
}

/** Records that a process has started. Calling `end` on the result ends the process and records that too. */
export function journalProcess(journal: Journal, agentId: string, group: ProcessGroup): JournalledProcess {
  const { pid } = group;
  const recorded = startTimeOf(pid)
    .catch(() => undefined)
    .then((startTime = "") => journal.record({ type: "process.started", agentId, pid, startTime }));
  let ending: Promise<void> | undefined;
  const end = (): Promise<void> =>
    (ending ??= Promise.all([recorded, group.end()]).then(() =>
      journal.record({ type: "process.ended", pid }),
    ));
  return { ...group, recorded, end };
}

/** Ends the processes that the journal lists as running. A pid that now belongs to another process is left alone. */
export async function endSurvivingProcesses(journal: Journal): Promise<void> {
  await Promise.all(
    journal.tree.processes.map(async ({ pid, startTime }) => {
      if ((await startTimeOf(pid).catch(() => undefined)) === startTime) await endGroup(pid);
      journal.record({ type: "process.ended", pid });
    }),
  );
}
