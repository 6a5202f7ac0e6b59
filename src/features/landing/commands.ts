/** What each of the user's review and landing commands does in a session. */
import { UsageError } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { Command } from "../../protocol/commands.js";
import { describeOutcome, someOf, type LandingCommand } from "../../protocol/landing.js";
import { labelOf, type AgentNode } from "../../protocol/tree.js";
import { afterLanding, commentsMessage } from "./agent-messages.js";
import type { SessionLandings } from "./session-landings.js";

type Handler<C> = (landings: SessionLandings, command: C) => Promise<void> | void;

const HANDLERS: { [C in LandingCommand as C["type"]]: Handler<C> } = {
  async land(landings, { type, ...request }) {
    await landings.checkpoints.taken;
    const outcome = await landings.land(request);
    if (outcome.status !== "landed") return;
    const summary = `landed ${someOf(request.branches)}. ${describeOutcome(outcome)}`;
    tellCoordinator(landings, [summary, ...afterLanding(outcome)].join("\n"));
  },
  cancelLanding: (landings) => landings.cancel(),
  sendBack(landings, { landingId }) {
    const failed = landings.journal.tree.landing.landings.find((one) => one.landingId === landingId);
    if (!failed) throw new UsageError("This session has no such landing.");
    return landings.sendBack(failed, true);
  },
  async undoLanding(landings) {
    tellCoordinator(landings, `undid the landing of ${someOf(await landings.undo())}.`);
  },
  comment({ journal, inboxes }, { agentId, comments }) {
    const agent = journal.agent(agentId);
    if (comments.length === 0) throw new UsageError("There are no comments to send.");
    inboxes.deliver(agent.agentId, { kind: "user", text: commentsMessage(comments) }, true);
  },
  leaveOut({ journal, changes, checkout }, { agentId, path, leftOut }) {
    const branch = branchOf(journal.agent(agentId));
    return changes.betweenMeasurements(agentId, async () => {
      const paths = await checkout.store.leaveOut(branch, path, leftOut);
      journal.record({ type: "worktree.leftOut", agentId, paths });
    });
  },
  async discard(landings, { agentId }) {
    const branch = branchOf(landings.journal.agent(agentId));
    await landings.checkout.store.discard(branch);
    landings.journal.record({ type: "worktree.discarded", agentId, branch });
    tellCoordinator(landings, `discarded the work on ${branch}.`);
  },
  async restoreDiscarded(landings, { agentId }) {
    const { journal, changes, checkout } = landings;
    const branch = journal.tree.landing.discarded[agentId];
    if (branch === undefined)
      throw new UsageError(`${labelOf(journal.agent(agentId))} has no discarded worktree.`);
    await checkout.store.restore(branch);
    journal.record({ type: "worktree.restored", agentId });
    await changes.refresh([agentId]);
    tellCoordinator(landings, `restored the discarded work on ${branch}.`);
  },
  async restoreCheckpoint(landings, { commit }) {
    const checkpoint = landings.journal.tree.landing.checkpoints.find((one) => one.commit === commit);
    if (!checkpoint) throw new UsageError("This session has no such checkpoint.");
    await landings.checkpoints.restore(commit);
    tellCoordinator(landings, `put the checkout's files back as they were at "${checkpoint.label}".`);
  },
};

/** Returns undefined for another feature's command. `open` throws where there is no repository. */
export function handleCommand(open: () => SessionLandings, command: Command): Promise<void> | undefined {
  if (!Object.hasOwn(HANDLERS, command.type)) return undefined;
  const handler = HANDLERS[command.type as LandingCommand["type"]] as Handler<Command>;
  return (async () => handler(open(), command))();
}

function branchOf(agent: AgentNode): string {
  if (!agent.worktree) throw new UsageError(`${labelOf(agent)} has no worktree.`);
  return agent.worktree.branch;
}

/** Tells the coordinator that the user changed the files or branches that it is working from. */
function tellCoordinator({ inboxes }: SessionLandings, action: string): void {
  inboxes.deliver(COORDINATOR, { kind: "note", text: `The user ${action}` }, false);
}
