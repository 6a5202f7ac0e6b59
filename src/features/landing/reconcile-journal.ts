import { basename } from "node:path";
import type { Journal } from "../../kernel/journal/journal.js";
import { checksAsText, type Landing, type LandingOutcome } from "../../protocol/landing.js";
import type { AgentNode, Tree } from "../../protocol/tree.js";
import { ownFolderOf, type WorktreeRecord } from "../worktrees/index.js";
import { installsToOffer } from "./installs.js";
import { subjectFor } from "./merge.js";
import { findLanding } from "./undo-log.js";
import { UserCheckout, type BranchWork } from "./user-checkout.js";

/** What became of a landing whose end was never recorded. Call it once the checkout has been recovered. */
export async function outcomeAfterCrash(
  checkout: UserCheckout,
  landing: Landing,
): Promise<{ outcome: LandingOutcome; works: BranchWork[] }> {
  const { git } = checkout;
  const { landingId, branches, toBranch } = landing;
  const passed = checksAsText(landing);
  const entry = await findLanding(checkout, landingId);
  if (entry) {
    const { before, after, works, differs = false } = entry;
    const [offer, comparison] = [
      await installsToOffer(checkout, before, after),
      await checkout.compare(before, after),
    ];
    return { works, outcome: { status: "landed", passed, differs, ...offer, ...comparison } };
  }
  const tip = toBranch && (await git.resolve(`refs/heads/${toBranch}`));
  const base = tip && (await git.resolve(`${tip}~${branches.length}`));
  if (tip && base) {
    const listSubjects = ["rev-list", "--reverse", "--no-commit-header", "--format=%s"];
    const subjects = await git.text([...listSubjects, `${base}..${tip}`]);
    if (subjects === branches.map(subjectFor).join("\n")) {
      const comparison = await checkout.compare(base, tip);
      return { works: [], outcome: { status: "landed", passed, differs: false, toBranch, ...comparison } };
    }
  }
  return { works: [], outcome: { status: "refused", reason: "The landing was interrupted. Land again." } };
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
  for (const { landingId, branches, outcome, undone, toBranch } of journal.tree.landing.landings) {
    const back = moved.filter(({ worktree }) => worktree && branches.includes(worktree.branch));
    if (outcome?.status !== "landed" || undone || toBranch || back.length === 0) continue;
    if (!(await findLanding(checkout, landingId)))
      journal.record({ type: "landing.undone", landingId, agentIds: back.map(({ agentId }) => agentId) });
  }
  return moved.map(({ agentId }) => agentId);
}
