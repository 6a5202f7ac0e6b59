/** What each of the user's review and landing commands does in a session. */
import { UsageError } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { Command } from "../../protocol/commands.js";
import { describeOutcome, someOf, type LandingCommand, type LandingRequest } from "../../protocol/landing.js";
import { describeUndo } from "../../protocol/review.js";
import { labelOf, type AgentNode } from "../../protocol/tree.js";
import { afterLanding } from "./agent-messages.js";
import { commentsMessage } from "./comments.js";
import type { SessionLandings } from "./session-landings.js";

type Handler<C> = (landings: SessionLandings, command: C) => Promise<void> | void;

const HANDLERS: { [C in LandingCommand as C["type"]]: Handler<C> } = {
  land: (landings, { type, ...request }) => landForUser(landings, request),
  pullRequest(landings, { type, title, body, base, remote, draft, ...request }) {
    return landForUser(landings, { ...request, pullRequest: { title, body, base, remote, draft } });
  },
  cancelLanding: (landings) => landings.cancel(),
  sendBack(landings, { landingId }) {
    const failed = landings.journal.tree.landing.landings.find((one) => one.landingId === landingId);
    if (!failed) throw new UsageError("This session has no such landing.");
    return landings.sendBack(failed, true);
  },
  async undoLanding(landings, { landingId }) {
    tellCoordinator(landings, `undid ${describeUndo(await landings.undo(landingId))}.`);
  },
  async comment({ journal, inboxes, checkout }, { agentId, branch, comments }) {
    const written = comments.filter(({ text }) => text.trim());
    if (written.length === 0) throw new UsageError("There are no comments to send.");
    const text = await commentsMessage(checkout, journal.tree, journal.agent(agentId), written, branch);
    inboxes.deliver(agentId, { kind: "user", text }, true);
  },
  leaveOut: (landings, { agentId, branch, path, leftOut }) =>
    landings.leaveOut(branch ?? branchOf(landings.journal.agent(agentId)), path, leftOut),
  async discard(landings, { agentId, branch = branchOf(landings.journal.agent(agentId)) }) {
    await landings.discard(branch);
    tellCoordinator(landings, `discarded the work on ${branch}.`);
  },
  async refreshChanges(landings, { agentIds }) {
    await landings.followOtherProcesses();
    const kept = landings.journal.tree.agents.filter(({ worktree }) => worktree);
    await landings.changes.refresh(agentIds ?? kept.map(({ agentId }) => agentId));
  },
  async restoreDiscarded(landings, { agentId }) {
    const { journal, checkout } = landings;
    const branch = journal.tree.landing.discarded[agentId];
    if (branch === undefined)
      throw new UsageError(`${labelOf(journal.agent(agentId))} has no discarded worktree.`);
    await checkout.store.restore(branch);
    journal.record({ type: "worktree.restored", agentId });
    await landings.refresh([agentId]);
    tellCoordinator(landings, `restored the discarded work on ${branch}.`);
  },
  async restoreCheckpoint(landings, { commit }) {
    const checkpoint = landings.journal.tree.landing.checkpoints.find((one) => one.commit === commit);
    if (!checkpoint) throw new UsageError("This session has no such checkpoint.");
    const branches = await landings.restoreCheckpoint(checkpoint);
    const undone = branches.length > 0 ? ` That undid the landing of ${someOf(branches)}.` : "";
    tellCoordinator(
      landings,
      `put the checkout's files back as they were at "${checkpoint.label}".${undone}`,
    );
  },
};

/** Returns undefined for another feature's command. `open` throws where there is no repository. */
export function handleCommand(open: () => SessionLandings, command: Command): Promise<void> | undefined {
  if (!Object.hasOwn(HANDLERS, command.type)) return undefined;
  const handler = HANDLERS[command.type as LandingCommand["type"]] as Handler<Command>;
  return (async () => handler(open(), command))();
}

async function landForUser(landings: SessionLandings, request: LandingRequest): Promise<void> {
  await landings.checkpoints.taken;
  const outcome = await landings.land(request);
  if (outcome.status !== "landed") return;
  const summary = `landed ${someOf(request.branches)}. ${describeOutcome(outcome)}`;
  tellCoordinator(landings, [summary, ...afterLanding(outcome)].join("\n"));
}

function branchOf(agent: AgentNode): string {
  if (!agent.worktree) throw new UsageError(`${labelOf(agent)} has no worktree.`);
  return agent.worktree.branch;
}

/** Tells the coordinator that the user changed the files or branches that it is working from. */
function tellCoordinator({ inboxes }: SessionLandings, action: string): void {
  inboxes.deliver(COORDINATOR, { kind: "note", text: `The user ${action}` }, false);
}
