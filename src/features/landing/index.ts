import type { Gate } from "../../kernel/permissions/gate.js";
import { READING_TOOLS } from "../../kernel/permissions/rules.js";
import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import type { Snapshot } from "../../kernel/session/worktrees-port.js";
import { abortable } from "../../platform/async.js";
import { UsageError } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { WorktreeStore } from "../worktrees/index.js";
import { handleCommand } from "./commands.js";
import { landTool } from "./land-tool.js";
import { previewMerge } from "./review.js";
import { landingService, type LandingService } from "./service.js";
import { SessionLandings } from "./session-landings.js";
import { UserCheckout } from "./user-checkout.js";

/**
 * Review and landing. To follow one landing, start at land.ts, which calls plan.ts, check.ts and apply.ts in
 * turn. review.ts shows the same plan. apply.ts records what it writes in undo-log.ts, and undo.ts reverses it.
 */
export { changesSinceCheckpoint, forgetCheckpoints, sessionsIn } from "./checkpoints.js";
export { checkRunner, failureOf, type Failure } from "./check.js";
export { branchAtLine } from "./comments.js";
export { land } from "./land.js";
export { refuseBranchName } from "./preconditions.js";
export { landAsPullRequest, planPullRequest } from "./pull-request.js";
export { previewMerge, review } from "./review.js";
export type { LandingService } from "./service.js";
export { nextUndo, undo } from "./undo.js";
export { openCheckout, type UserCheckout } from "./user-checkout.js";
export { Refusal } from "./user-checkout.js";

interface LandingInputs extends Pick<SessionContext, "journal" | "setup" | "inboxes" | "cwd" | "env"> {
  gate: Gate;
  /** Undefined where there is no repository. */
  store: WorktreeStore | undefined;
  unsavedFiles: () => string[];
}

/** `snapshotWithBranches` gives a verifier the user's checkout with some branches merged in. It rejects on a conflict. */
export function openLanding({
  journal,
  setup,
  inboxes,
  gate,
  store,
  cwd,
  env,
  unsavedFiles,
}: LandingInputs): {
  feature: Feature;
  service: LandingService;
  snapshotWithBranches: (branches: string[]) => Promise<Snapshot>;
} {
  const options = {
    cwd,
    env,
    unsavedFiles,
    sessionId: journal.tree.sessionId,
    settings: () => setup.current.settings,
    warn: (text: string) => journal.notice("warning", text),
  };
  const landings = store && new SessionLandings(new UserCheckout(store, options), journal, inboxes);
  const open = (): SessionLandings => {
    if (!landings) throw new UsageError(`${cwd} is not in a git repository, so there is nothing to land.`);
    return landings;
  };
  const tool = landTool(open, gate);
  return {
    feature: {
      tools: () => [tool],
      handle: (command) => handleCommand(open, command),
      ...(landings && hooksFor(landings)),
    },
    service: landingService(open, gate),
    async snapshotWithBranches(branches) {
      const { checkout } = open();
      return { base: (await previewMerge(checkout, branches)).tip, from: checkout.top };
    },
  };
}

function hooksFor(landings: SessionLandings): Feature {
  const { checkpoints, changes } = landings;
  // A job that the user starts can change their files too, and has no message to take the checkpoint at.
  landings.journal.subscribe((event) => {
    if (event.type === "agent.created" && event.path === "job" && !event.callId)
      checkpoints.begin(event.brief);
  });
  return {
    start: () => landings.start(),
    calls: {
      async beforeCall({ agentId }, { tool, input }, signal) {
        if (!READING_TOOLS.includes(tool)) await abortable(checkpoints.taken, signal);
        if (agentId === COORDINATOR && tool === "SendMessage") await landings.attachFailure(input);
        return undefined;
      },
      async afterCall({ agentId }, { tool }) {
        if (tool === "EnterWorktree" || tool === "ExitWorktree") await landings.refresh([agentId]);
        return undefined;
      },
    },
    agents: {
      async beforeUserMessage(_agent, message) {
        checkpoints.begin(message.text);
        await landings.followOtherProcesses();
        return message;
      },
      beforeComplete: (_agent, _report, signal) => abortable(checkpoints.taken, signal).then(() => undefined),
      async cleanUp({ agentId }) {
        // The agent may have written in the worktree of a finished ancestor, whose changes nothing else would refresh.
        await Promise.all([checkpoints.taken, changes.refresh([changes.ownerOf(agentId) ?? agentId])]);
      },
    },
    async close() {
      await Promise.all([landings.cancel(), changes.close(), checkpoints.taken]);
    },
  };
}
