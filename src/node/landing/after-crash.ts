import type { Landing, LandingOutcome } from "../../protocol/landing.js";
import { compare } from "./land.js";
import { findLanding } from "./ledger.js";
import { subjectFor } from "./merge.js";
import type { Site, Work } from "./site.js";

/** What became of a landing whose end was never recorded. Call it once the checkout has been recovered. */
export async function afterCrash(
  { repository }: Site,
  { landingId, branches, check: passed, toBranch }: Landing,
): Promise<{ outcome: LandingOutcome; works: Work[] }> {
  const { git } = repository;
  const entry = await findLanding(repository, landingId);
  if (entry) {
    const { before, after, works, differs = false } = entry;
    return { works, outcome: { status: "landed", passed, differs, ...(await compare(git, before, after)) } };
  }
  const tip = toBranch && (await git.resolve(`refs/heads/${toBranch}`));
  const base = tip && (await git.resolve(`${tip}~${branches.length}`));
  if (tip && base) {
    const subjects = await git.text([
      "rev-list",
      "--reverse",
      "--no-commit-header",
      "--format=%s",
      `${base}..${tip}`,
    ]);
    if (subjects === branches.map(subjectFor).join("\n")) {
      const comparison = await compare(git, base, tip);
      return { works: [], outcome: { status: "landed", passed, differs: false, toBranch, ...comparison } };
    }
  }
  return { works: [], outcome: { status: "refused", reason: "The landing was interrupted. Land again." } };
}
