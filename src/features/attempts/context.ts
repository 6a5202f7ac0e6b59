import type { Gate } from "../../kernel/permissions/gate.js";
import type { SessionCore } from "../../kernel/session/feature.js";
import type { Jobs } from "../../kernel/session/jobs.js";
import type { Tasks } from "../../kernel/session/tasks.js";
import type { WorktreesPort } from "../../kernel/session/worktrees-port.js";
import { UsageError } from "../../platform/errors.js";
import type { AttemptsJob } from "../../protocol/attempts.js";
import type { LandingService } from "../landing/index.js";

export interface AttemptsContext extends SessionCore {
  gate: Gate;
  jobs: Jobs;
  tasks: Tasks;
  worktrees: WorktreesPort;
  landing: LandingService;
}

export function jobOf({ journal }: AttemptsContext, jobId: string): AttemptsJob {
  const job = journal.tree.attemptsJobs[jobId];
  if (!job) throw new UsageError("These attempts were cut off before they began. Start them again.");
  return job;
}
