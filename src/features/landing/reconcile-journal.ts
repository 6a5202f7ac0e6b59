import { basename } from "node:path";
import type { Journal } from "../../kernel/journal/journal.js";
import { checksAsText, type Landing, type LandingOutcome } from "../../protocol/landing.js";
import type { AgentNode, Tree } from "../../protocol/tree.js";
import { ownFolderOf, type WorktreeRecord } from "../worktrees/index.js";
import { installsToOffer } from "./installs.js";
import { findLanding } from "./undo-log.js";
import { UserCheckout, type BranchWork } from "./user-checkout.js";

/** What became of a landing whose end was never recorded. Call it once the checkout has been recovered. */
export async function outcomeAfterCrash(
  checkout: UserCheckout,
  landing: Landing,
): Promise<{ outcome: LandingOutcome; works: BranchWork[] }> {
  const entry = await findLanding(checkout, landing.landingId);
  if (!entry) {
    const pushed = landing.step === "pushing" || (landing.pullRequest && landing.step === "applying");
    const reason = `The landing was interrupted${pushed ? ", and its branch may have been pushed" : ""}. Land again.`;
    return { works: [], outcome: { status: "refused", reason } };
  }
  const { before, after, works, toBranch, differs = false } = entry;
  if (landing.pullRequest)
    checkout.warn(
      `${toBranch} was pushed, but Skein was interrupted, so its pull request may not have been opened.`,
    );
  const where = toBranch === undefined ? await installsToOffer(checkout, before, after) : { toBranch };
  const comparison = await checkout.compare(before, after);
  return {
    works,
    outcome: { status: "landed", passed: checksAsText(landing), differs, ...where, ...comparison },
  };
}

/** The record of an agent's latest worktree or, if that has gone, of an earlier one that an undo brought back. */
function recordToShow(records: WorktreeRecord[], tree: Tree, agent: AgentNode): WorktreeRecord | undefined {
  const folder = ownFolderOf(tree, agent);
  if (!folder) return undefined;
  const latest = records.find(({ slug }) => slug === basename(folder));
  if (agent.worktree || latest?.ready) return latest;
  const earlier = records.findLast(
    ({ sessionId, agentId, ready }) => sessionId === tree.sessionId && agentId === agent.agentId && ready,
  );
  return earlier ?? latest;
}

/**
 * Records in the journal what `skein land`, `skein undo` and `skein worktrees` have done to this session's worktrees.
 * Returns the ids of the agents whose worktree had changed.
 */
export async function recordOutsideChanges(checkout: UserCheckout, journal: Journal): Promise<string[]> {
  const { store } = checkout;
  const moved: AgentNode[] = [];
  const hasWorktrees = journal.tree.agents.some((agent) => ownFolderOf(journal.tree, agent));
  const records = hasWorktrees ? await store.records.all() : [];
  for (const { agentId } of journal.tree.agents) {
    const found = recordToShow(records, journal.tree, journal.agent(agentId));
    if (!found || found.owner) continue;
    const wasDiscarded = (): boolean => journal.tree.landing.discarded[agentId] === found.branch;
    const isSame = journal.agent(agentId).worktree?.base === (found.gone ? undefined : found.base);
    if (isSame && wasDiscarded() === (found.gone === "discarded")) continue;

    const { branch, gone } = await store.reread(found.branch);
    if (gone === "discarded" && !wasDiscarded())
      journal.record({ type: "worktree.discarded", agentId, branch });
    if (gone !== "discarded" && wasDiscarded()) journal.record({ type: "worktree.restored", agentId });
    moved.push(journal.agent(agentId));
  }
  return moved.map(({ agentId }) => agentId);
}

/** Records the undo of each landing that has left the undo log, and whose branch is among those that have come back. */
export async function recordOutsideUndos(
  checkout: UserCheckout,
  journal: Journal,
  back: string[],
): Promise<void> {
  for (const { landingId, branches, outcome, undone } of journal.tree.landing.landings) {
    if (outcome?.status !== "landed" || undone || !branches.some((branch) => back.includes(branch))) continue;
    if (await findLanding(checkout, landingId)) continue;
    recordUndone(journal, landingId, branches);
  }
}

/** Records that a landing was taken back, and returns the agents whose work it held. */
export function recordUndone(journal: Journal, landingId: string, branches: string[]): string[] {
  const agentIds = journal.tree.agents
    .filter(({ worktree }) => worktree && branches.includes(worktree.branch))
    .map(({ agentId }) => agentId);
  journal.record({ type: "landing.undone", landingId, agentIds });
  return agentIds;
}
