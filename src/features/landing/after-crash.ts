import { checksAsText, type Landing, type LandingOutcome } from "../../protocol/landing.js";
import { installsToOffer } from "./installs.js";
import { compare } from "./land.js";
import { findLanding } from "./ledger.js";
import { subjectFor } from "./merge.js";
import type { Site, Work } from "./site.js";

/** What became of a landing whose end was never recorded. Call it once the checkout has been recovered. */
export async function afterCrash(
  site: Site,
  landing: Landing,
): Promise<{ outcome: LandingOutcome; works: Work[] }> {
  const { repository } = site;
  const { git } = repository;
  const { landingId, branches, toBranch } = landing;
  const passed = checksAsText(landing);
  const entry = await findLanding(repository, landingId);
  if (entry) {
    const { before, after, works, differs = false } = entry;
    const [offer, comparison] = await Promise.all([
      installsToOffer(site, before, after),
      compare(git, before, after),
    ]);
    return { works, outcome: { status: "landed", passed, differs, ...offer, ...comparison } };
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
