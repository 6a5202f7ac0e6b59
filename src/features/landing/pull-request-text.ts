import { plural } from "../../protocol/format.js";
import { oneLine, shorten } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { someOf, type LandingOutcome } from "../../protocol/landing.js";
import { unlandedWork } from "../../protocol/review.js";
import { findAgent, type Tree } from "../../protocol/tree.js";
import { commitsOf } from "./branch-commits.js";
import type { BranchWork, UserCheckout } from "./user-checkout.js";

/** `glab` takes the text as an argument, and a command line on Windows holds 32,767 characters. */
const SUMMARY_BYTES = 20_000;
const TITLE_BYTES = 200;

/** Gives a session's tree, for its task and its agents' reports, or undefined if that cannot be read. */
export type FindSession = (sessionId: string) => Promise<Tree | undefined>;

/** The title and summary, from the task and the agents' reports. No model is asked. */
export async function summarize(
  checkout: UserCheckout,
  works: readonly BranchWork[],
  findSession: FindSession,
): Promise<{ title: string; summary: string }> {
  const records = await checkout.find(works.map(({ branch }) => branch));
  const ids = [...new Set(records.map(({ sessionId }) => sessionId))];
  const trees = new Map(await Promise.all(ids.map(async (id) => [id, await findSession(id)] as const)));
  const reportOf = (tree: Tree | undefined, agentId: string): string => {
    const end = tree && findAgent(tree, agentId)?.end;
    return end?.status === "completed" ? end.result.trim() : "";
  };

  // The task and the coordinator's report are about all of a session's work, so they would overstate a part of it.
  const [only] = ids.length === 1 ? trees.values() : [];
  const isWhole =
    only && unlandedWork(only).every((work) => records.some(({ branch }) => branch === work.branch));
  const whole = isWhole ? only : undefined;
  const overall = reportOf(whole, COORDINATOR);
  const parts = records.map(({ sessionId, agentId, description }) => {
    const report = agentId === COORDINATOR && overall ? "" : reportOf(trees.get(sessionId), agentId);
    const share = Math.floor(SUMMARY_BYTES / (records.length + 1));
    return report ? `### ${oneLine(description)}\n\n${shorten(report, share)}` : `- ${oneLine(description)}`;
  });
  let summary = shorten([overall, ...parts].filter(Boolean).join("\n\n"), SUMMARY_BYTES);
  for (const folder of [...records.map(({ path }) => path), checkout.top])
    summary = summary.replaceAll(`${folder}/`, "");

  const commits = works.length === 1 && works[0] ? await commitsOf(checkout.git, works[0]) : [];
  const subject = commits.length === 1 ? commits[0]?.message.split("\n")[0] : undefined;
  const tasks = [...new Set(records.map(({ description }) => description))];
  // GitLab runs a line such as "/merge" as a command, and a model wrote these lines.
  return {
    title: oneLine(subject || whole?.title || someOf(tasks, 3), TITLE_BYTES),
    summary: summary.replace(/^\/(?=\w+(\s|$))/gm, "\\/"),
  };
}

export function bodyOf(
  summary: string,
  { passed, doubt, files }: Extract<LandingOutcome, { status: "landed" }>,
): string {
  let check = "**Unverified:** no check was run on this branch.";
  if (doubt) check = "**Unverified:** the check passed, but may not have tested this work.";
  else if (passed !== undefined)
    check = `This check **passed** on the branch's last commit:\n\n${passed.replace(/^/gm, "    ")}`;
  return `## Summary\n\n${summary}\n\n## Check\n\n${check}\n\n${plural(files.length, "file")} changed by agents, with Skein.\n`;
}
