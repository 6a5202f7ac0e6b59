/** Checks and landings for other features, such as workflows and attempts. */
import { availableParallelism } from "node:os";
import type { Gate } from "../../kernel/permissions/gate.js";
import { placeOf } from "../../kernel/tools/working-folder.js";
import { Semaphore } from "../../platform/async.js";
import {
  checksAsText,
  describeConflict,
  type Comparison,
  type FileChange,
  type LandingOutcome,
  type LandingRequest,
} from "../../protocol/landing.js";
import { checkCommit, checkRunner } from "./check.js";
import { checksOf, commandsOf, type LandingPermissions } from "./land.js";
import { permissionsOf } from "./permissions.js";
import { planLanding, type PlanOptions } from "./plan.js";
import type { SessionLandings } from "./session-landings.js";
import { Refusal } from "./user-checkout.js";

/** With `agentId`, commands and files pass the gate as that agent. Without it the user has asked, so nothing is. */
interface Caller {
  signal: AbortSignal;
  agentId?: string;
}

/** With no branches, the checkout is checked as it is. */
type CheckRequest = Pick<LandingRequest, "branches" | "check" | "addedCheck"> &
  Pick<PlanOptions, "onto" | "without">;

interface CheckResult {
  status: "passed" | "failed" | "conflict" | "no-check";
  passed: boolean;
  /** The command that failed, or the whole check if it passed. */
  command?: string;
  /** The end of the failed command's output, or the conflict. */
  output: string;
  /** Why a check that passed may not have tested the work. */
  doubt?: string;
  files: FileChange[];
}

/** Every method rejects with a `UsageError` where there is no repository, or for an unknown branch. */
export interface LandingService {
  /** Merges and checks, and lands nothing. Rejects if a command is denied, or an agent is still at work. */
  check(request: CheckRequest, caller: Caller): Promise<CheckResult>;
  /** Waits for any landing that is under way. */
  land(
    request: Pick<LandingRequest, "branches" | "check" | "addedCheck" | "toBranch">,
    caller: Caller,
  ): Promise<LandingOutcome>;
  /** What one branch's agent changed. */
  work(branch: string): Promise<Comparison>;
  /** The user can restore the work. */
  discard(branch: string): Promise<void>;
}

export function landingService(open: () => SessionLandings, gate: Gate): LandingService {
  const checking = new Semaphore(availableParallelism());

  /** Asks for the check's own commands first, as the gate does before a call of the Land tool. */
  async function permit(
    commands: string[],
    { agentId, signal }: Caller,
  ): Promise<LandingPermissions | undefined> {
    if (agentId === undefined) return undefined;
    const { checkout, journal } = open();
    const place = placeOf(journal.tree, agentId, checkout.top);
    const permissions = permissionsOf(gate, checkout, { agentId, place, signal });
    for (const command of commands) await permissions.permit(command);
    return permissions;
  }

  return {
    async check(request, caller) {
      const { checkout, journal } = open();
      const { signal } = caller;
      const works = request.branches.length > 0 ? await checkout.landable(request.branches) : [];
      const { start, result, conflicts } = await planLanding(checkout, works, request);
      const { files } = await checkout.compare(start, result);
      const [conflict] = conflicts;
      if (conflict)
        return {
          status: "conflict",
          passed: false,
          output: `${describeConflict(conflict)}\n${conflict.output}`,
          files,
        };
      const commands = commandsOf(request, checkout);
      if (commands.length === 0)
        return { status: "no-check", passed: false, output: "No check is set.", files };

      const check = {
        ...(await permit(commands, caller)),
        commands,
        installed: request.onto === undefined ? start : await checkout.snapshot(),
        run: checkRunner(checkout.options, journal),
        onStep: () => undefined,
        signal,
      };
      const { failure, doubt } = await checking.run(() => checkCommit(checkout, check, result), signal);
      if (failure)
        return { status: "failed", passed: false, command: failure.command, output: failure.output, files };
      return {
        status: "passed",
        passed: true,
        command: checksAsText(checksOf(request, checkout)),
        output: "",
        doubt,
        files,
      };
    },

    async land({ branches, check, addedCheck, toBranch }, caller) {
      const landings = open();
      // The fields are copied one by one, since only the user may skip the check, include their files or push.
      const request = { branches, check, addedCheck, toBranch };
      try {
        const permissions = await permit(commandsOf(request, landings.checkout), caller);
        return await landings.landInTurn(request, permissions, caller.signal);
      } catch (error) {
        if (error instanceof Refusal) return { status: "refused", reason: error.message };
        throw error;
      }
    },

    async work(branch) {
      const { checkout } = open();
      const { base, tip } = await checkout.work(branch);
      return checkout.compare(base, tip);
    },

    discard: async (branch) => open().discard(branch),
  };
}
