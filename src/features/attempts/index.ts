import type { Feature } from "../../kernel/session/feature.js";
import { checkMessage } from "../../kernel/session/tasks.js";
import { UsageError } from "../../platform/errors.js";
import { oneLine } from "../../platform/text.js";
import { MOST_ATTEMPTS, type AttemptsCommand } from "../../protocol/attempts.js";
import { plural } from "../../protocol/format.js";
import { knownAgentCommand } from "../config/index.js";
import type { AttemptsContext } from "./context.js";
import { pickAttempt } from "./pick.js";
import { definitionNamed, runAttempts } from "./run-attempts.js";

const JOB_TYPE = "attempts";

/** Runs one task several times, in worktrees of one base, so that the best result can be landed. */
export function attemptsFeature(context: AttemptsContext): Feature {
  const driver = context.jobs.driver((jobId, signal) => runAttempts(context, jobId, signal));
  return {
    routing: {
      driverFor: ({ path, agentType }) => (path === "job" && agentType === JOB_TYPE ? driver : undefined),
    },
    handle(command) {
      if (command.type === "runAttempts") return start(context, command);
      return command.type === "pickAttempt" ? pickAttempt(context, command) : undefined;
    },
  };
}

/** Refuses what is bound to fail, before anything is spent. */
async function start(
  context: AttemptsContext,
  command: Extract<AttemptsCommand, { type: "runAttempts" }>,
): Promise<void> {
  const { journal, jobs, settings, worktrees, models } = context;
  const { task, with: entrants, land = false } = command;
  const check = (command.check ?? settings().checkCommand)?.trim();
  checkMessage(task, settings());
  if (entrants.length === 0 || entrants.length > MOST_ATTEMPTS)
    throw new UsageError(`Make from 1 to ${MOST_ATTEMPTS} attempts, not ${entrants.length}.`);
  if (worktrees.checkout === undefined)
    throw new UsageError(`Each attempt needs a worktree, and ${context.cwd} is not in a git repository.`);
  if (journal.tree.permissionMode === "plan")
    throw new UsageError(
      "In plan mode nothing is changed, so there can be no attempts. Choose another permission mode.",
    );
  if (land && !check)
    throw new UsageError(
      'Only an attempt that passes a check is landed unasked. Give one with --check, or set "checkCommand".',
    );
  for (const entrant of new Set(entrants)) {
    const definition = definitionNamed(context, entrant);
    const program = knownAgentCommand(entrant);
    if (definition?.readOnly)
      throw new UsageError(`${definition.name} is read-only, so it cannot make an attempt.`);
    if (!definition && program)
      throw new UsageError(
        `There is no program "${program}" on the PATH. Install it, or add ${entrant} to the "externalAgents" setting.`,
      );
    if (!definition) await models.resolve(entrant, journal.tree.model);
  }
  const description = `${plural(entrants.length, "attempt")}: ${oneLine(task, 60)}`;
  const jobId = jobs.start({ agentType: JOB_TYPE, description, brief: task, repeatable: true });
  journal.record({ type: "attempts.started", jobId, entrants, check, land });
}
