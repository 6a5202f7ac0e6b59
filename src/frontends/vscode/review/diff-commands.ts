import { basename, resolve } from "node:path";
import * as vscode from "vscode";
import { labelOfWork, unlandedWork } from "../../../protocol/review.js";
import { findAgent } from "../../../protocol/tree.js";
import type { SessionCommands } from "../session/editor-session.js";
import { pickAgent } from "../session/steering-commands.js";
import { Refusal, type Reporter } from "../window/reporter.js";
import { showComparison } from "./diff-tabs.js";
import type { OpenReviews } from "./open-reviews.js";
import { uriOf, type Revision } from "./revisions.js";

export function diffCommands(reviews: OpenReviews, reporter: Reporter): SessionCommands {
  return {
    async openDiff(session, { agentId, branch, path }) {
      const { tree } = session;
      const { cwd, sessionId } = tree;
      const all = unlandedWork(tree).filter((one) => (branch ?? one.branch) === one.branch);
      const none = "No agent has changes to show.";
      const fits = (one: { agentId: string }): boolean => all.some((work) => work.agentId === one.agentId);
      const agent = await pickAgent(tree, agentId, { fits, title: "Skein: Open Diff", none });
      if (!agent) return;
      const work = all.findLast((one) => one.agentId === agent.agentId);
      if (!work) throw new Refusal(none);
      const subject = { sessionId, agentId: work.agentId, branch: work.isEarlier ? work.branch : undefined };
      const label = labelOfWork(tree, work);
      const own = work.files.find((one) => one.path === path);
      if (!own) return reviews.show(session, subject, label);

      const isLeftOut = work.leftOut.includes(own.path);
      const review = isLeftOut ? undefined : await reviews.compute(session, subject);
      const file = review?.files.find((one) => one.path === own.path);
      // A file that does not land is shown as the agent changed it, under a title that says so.
      const [before, after]: [Revision, Revision] = file
        ? [
            { cwd, ...subject, isOld: true },
            { cwd, ...subject },
          ]
        : [
            { cwd, commit: work.base },
            { cwd, commit: work.tip },
          ];
      const mark = file ? "" : isLeftOut ? ", left out" : ", does not land at this path";
      const sides = [uriOf((file ?? own).from ?? own.path, before), uriOf(own.path, after)];
      await vscode.commands.executeCommand(
        "vscode.diff",
        ...sides,
        `${basename(own.path)} (${label}${mark})`,
      );
    },

    openCombinedDiff: (session) =>
      reviews.show(session, { sessionId: session.tree.sessionId }, "Combined result"),

    /** Shows what the latest landing changed, or the output of its failure. */
    async showLanding({ tree }) {
      const outcome = tree.landing.landings.at(-1)?.outcome;
      if (outcome?.status === "landed") await showComparison("Landed", tree.cwd, outcome);
      else if (outcome && "output" in outcome) await reporter.showText("Landing.log", outcome.output);
    },

    async openFile({ tree }, { agentId = "", path = "", line = 1 }) {
      const agent = findAgent(tree, agentId);
      // A worktree is removed once it has landed, so open the project's copy of the file instead.
      const cwd = agent && (agent.worktree || !agent.isolation) ? agent.cwd : tree.cwd;
      const selection = new vscode.Range(Math.max(0, line - 1), 0, Math.max(0, line - 1), 0);
      await vscode.commands.executeCommand("vscode.open", vscode.Uri.file(resolve(cwd, path)), { selection });
    },
  };
}
