import type { Journal } from "../../kernel/journal/journal.js";
import type { Gate } from "../../kernel/permissions/gate.js";
import type { Feature, Inboxes, ToolCall } from "../../kernel/session/feature.js";
import type { Snapshot } from "../../kernel/session/worktrees-port.js";
import type { SetupSource } from "../../kernel/setup/setup.js";
import { abortable } from "../../platform/async.js";
import { messageOf, UsageError } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { Command } from "../../protocol/commands.js";
import { describeOutcome, someOf, type LandingCommand } from "../../protocol/landing.js";
import { labelOf } from "../../protocol/tree.js";
import type { WorktreeStore } from "../worktrees/index.js";
import { ChangeWatch } from "./change-tracker.js";
import { checkRunner } from "./check.js";
import { Checkpoints, checkpointStore, restore } from "./checkpoints.js";
import { gatedLanding, landTool } from "./land-tool.js";
import { combined, compare } from "./land.js";
import { afterLanding, commentsMessage, faultIn } from "./messages.js";
import { followOtherProcesses } from "./reconcile-journal.js";
import { LandingRuns } from "./session-landings.js";
import { Site } from "./user-checkout.js";
export { Refusal } from "./user-checkout.js";
export { checkRunner } from "./check.js";
export { land } from "./land.js";
export { combined, sinceCheckpoint } from "./land.js";
export { Site } from "./user-checkout.js";
export { undo } from "./undo.js";
export { forgetCheckpoints, sessionsIn } from "./checkpoints.js";
export { type Failure } from "./check.js";

export interface LandingParts {
  journal: Journal;
  setup: SetupSource;
  gate: Gate;
  inboxes: Inboxes;
  cwd: string;
  /** Undefined where there is no repository. */
  store: WorktreeStore | undefined;
  unsavedFiles: () => string[];
  env: Record<string, string | undefined>;
}

export interface OpenLanding {
  feature: Feature;
  /** The user's checkout with these branches merged in, for a verifier. Rejects on a conflict. */
  combine: (branches: string[]) => Promise<Snapshot>;
}

const READERS = new Set(["Read", "Grep", "Glob"]);

export function openLanding(parts: LandingParts): OpenLanding {
  const { store } = parts;
  const desk = store && new LandingDesk(parts, store);
  const open = (): LandingDesk => {
    if (!desk) throw new UsageError(`${parts.cwd} is not in a git repository, so there is nothing to land.`);
    return desk;
  };
  const tool = landTool({
    accesses: (input, place) => open().gated.accesses(input, place),
    land: (input, context) => open().gated.land(input, context),
  });
  const handle = (command: Command): Promise<void> | undefined =>
    isLandingCommand(command) ? (async () => open().carryOut(command))() : undefined;
  return {
    feature: { tools: () => [tool], handle, ...desk?.hooks() },
    combine: async (branches) => open().combine(branches),
  };
}

const COMMANDS: Record<LandingCommand["type"], true> = {
  land: true,
  cancelLanding: true,
  sendBack: true,
  undoLanding: true,
  comment: true,
  leaveOut: true,
  discard: true,
  restoreDiscarded: true,
  restoreCheckpoint: true,
};

function isLandingCommand(command: Command): command is LandingCommand {
  return Object.hasOwn(COMMANDS, command.type);
}

/** Review, landing and checkpoints in a session that has a repository. */
class LandingDesk {
  readonly gated: ReturnType<typeof gatedLanding>;
  private readonly journal: Journal;
  private readonly inboxes: Inboxes;
  private readonly site: Site;
  private readonly watch: ChangeWatch;
  private readonly runs: LandingRuns;
  private readonly checkpoints: Checkpoints;

  constructor({ journal, setup, gate, inboxes, cwd, env, unsavedFiles }: LandingParts, store: WorktreeStore) {
    const { git } = store.repository;
    this.journal = journal;
    this.inboxes = inboxes;
    this.site = new Site(store, {
      cwd,
      env,
      get sessionId() {
        return journal.tree.sessionId;
      },
      settings: () => setup.current.settings,
      unsavedFiles,
      warn: (text) => journal.notice("warning", text),
    });
    this.watch = new ChangeWatch(journal, inboxes, async ({ branch }) => {
      const [work] = await this.site.works([branch]);
      return (
        work && {
          ...(await compare(git, work.base, work.tip)),
          leftOut: work.leftOut ?? [],
          leftBehind: work.leftBehind,
        }
      );
    });
    const run = checkRunner(env, () => setup.current.settings, journal);
    this.runs = new LandingRuns(this.site, journal, inboxes, this.watch, run);
    this.gated = gatedLanding(this.site, this.runs, gate);
    this.checkpoints = new Checkpoints(journal, checkpointStore(this.site, journal.tree.sessionId));
  }

  hooks(): Feature {
    return {
      start: () => this.start(),
      calls: {
        beforeCall: async (agent, call, signal) => {
          if (!READERS.has(call.tool)) await abortable(this.checkpoints.taken, signal);
          if (agent.agentId === COORDINATOR && call.tool === "SendMessage") await this.attachFailure(call);
          return undefined;
        },
      },
      agents: {
        beforeUserMessage: async (_agent, message) => {
          this.checkpoints.begin(message.text);
          if (!this.runs.isUnderWay) await this.catchUp();
          return message;
        },
        beforeComplete: (_agent, _report, signal) =>
          abortable(this.checkpoints.taken, signal).then(() => undefined),
        cleanUp: async ({ agentId }) => {
          // The ancestor whose worktree it wrote in may have ended already, and would not be measured again.
          const owner = this.watch.ownerOf(agentId) ?? agentId;
          await Promise.all([this.checkpoints.taken, this.watch.refresh(owner)]);
        },
      },
      close: async () => {
        await Promise.all([this.runs.cancel(), this.watch.close(), this.checkpoints.taken]);
      },
    };
  }

  async combine(branches: string[]): Promise<Snapshot> {
    const { tip } = await combined(this.site, branches);
    return { base: tip, from: this.site.repository.top };
  }

  async carryOut(command: LandingCommand): Promise<void> {
    const { journal, site, runs } = this;
    const { landing } = journal.tree;
    switch (command.type) {
      case "land": {
        const { type, ...request } = command;
        await this.checkpoints.taken;
        const outcome = await runs.land(request);
        if (outcome.status === "landed")
          this.tell(
            [
              `landed ${someOf(request.branches)}. ${describeOutcome(outcome)}`,
              ...afterLanding(outcome),
            ].join("\n"),
          );
        return;
      }
      case "cancelLanding":
        return runs.cancel();
      case "sendBack": {
        const failed = landing.landings.find(({ landingId }) => landingId === command.landingId);
        if (!failed) throw new UsageError("This session has no such landing.");
        return runs.sendBack(failed, true);
      }
      case "undoLanding": {
        const works = await runs.undo();
        return this.tell(`undid the landing of ${someOf(works.map(({ branch }) => branch))}.`);
      }
      case "comment": {
        const { agentId } = journal.agent(command.agentId);
        if (command.comments.length === 0) throw new UsageError("There are no comments to send.");
        return this.inboxes.deliver(agentId, { kind: "user", text: commentsMessage(command.comments) }, true);
      }
      case "leaveOut": {
        const { agentId, branch } = this.worktreeOf(command.agentId);
        return this.watch.between(agentId, async () => {
          const paths = await site.store.leaveOut(branch, command.path, command.leftOut);
          journal.record({ type: "worktree.leftOut", agentId, paths });
        });
      }
      case "discard": {
        const { agentId, branch } = this.worktreeOf(command.agentId);
        await site.store.discard(branch);
        journal.record({ type: "worktree.discarded", agentId, branch });
        return this.tell(`discarded the work on ${branch}.`);
      }
      case "restoreDiscarded": {
        const agent = journal.agent(command.agentId);
        const branch = landing.discarded[agent.agentId];
        if (branch === undefined) throw new UsageError(`${labelOf(agent)} has no discarded worktree.`);
        await site.store.restore(branch);
        journal.record({ type: "worktree.restored", agentId: agent.agentId });
        await this.watch.refresh(agent.agentId);
        return this.tell(`restored the discarded work on ${branch}.`);
      }
      case "restoreCheckpoint": {
        const checkpoint = landing.checkpoints.find(({ commit }) => commit === command.commit);
        if (!checkpoint) throw new UsageError("This session has no such checkpoint.");
        await restore(site, checkpoint.commit, (now) =>
          this.checkpoints.keep(now, "Before restoring a checkpoint"),
        );
        return this.tell(`put the checkout's files back as they were at "${checkpoint.label}".`);
      }
    }
  }

  private worktreeOf(agentId: string): { agentId: string; branch: string } {
    const agent = this.journal.agent(agentId);
    if (!agent.worktree) throw new UsageError(`${labelOf(agent)} has no worktree.`);
    return { agentId, branch: agent.worktree.branch };
  }

  /** The coordinator must not go on from files or branches that are no longer as it left them. */
  private tell(deed: string): void {
    this.inboxes.deliver(COORDINATOR, { kind: "note", text: `The user ${deed}` }, false);
  }

  private async start(): Promise<void> {
    const { journal } = this;
    await this.runs.recover().catch((error: unknown) => journal.notice("error", messageOf(error)));
    await this.catchUp();
    await Promise.all(journal.tree.agents.map(({ agentId }) => this.watch.refresh(agentId)));
  }

  private async catchUp(): Promise<void> {
    try {
      const moved = await followOtherProcesses(this.site.store, this.journal);
      await Promise.all(moved.map(({ agentId }) => this.watch.refresh(agentId)));
    } catch (error) {
      this.journal.notice(
        "warning",
        `The agents' worktrees could not be looked through: ${messageOf(error)}`,
      );
    }
  }

  /** A message from the coordinator to an agent whose branch last failed to land takes the failure along. */
  private async attachFailure({ input }: ToolCall): Promise<void> {
    const { agents, landing } = this.journal.tree;
    const to = typeof input === "object" && input && "to" in input ? input.to : undefined;
    const recipient = agents.findLast(({ agentId, name }) => to === agentId || (name && to === name));
    if (!recipient?.worktree) return;
    const { agentId, worktree } = recipient;
    const latest = landing.landings.findLast(({ branches }) => branches.includes(worktree.branch));
    if (!latest || latest.sentBack || faultIn(latest.outcome)?.culprit?.agentId !== agentId) return;
    await this.runs.sendBack(latest, false).catch((error: unknown) => {
      this.journal.notice(
        "warning",
        `The failure could not go back to its agent: ${messageOf(error)}`,
        agentId,
      );
    });
  }
}
