import { basename, resolve } from "node:path";
import * as vscode from "vscode";
import type { Comparison, FileChange } from "../../../protocol/landing.js";
import { findAgent, labelOf } from "../../../protocol/tree.js";
import { pickAgent } from "../session/steering-commands.js";
import type { SessionCommands } from "../session/editor-session.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { Refusal, type Reporter } from "../window/reporter.js";
import { uriOf, type Revision } from "./revisions.js";

/** Opens the editor's multi-file diff. */
export async function showComparison(
  title: string,
  cwd: string,
  comparison: Comparison,
  after: Revision = { cwd, commit: comparison.tip },
): Promise<void> {
  if (comparison.files.length === 0) throw new Refusal("There is no difference to show.");
  const sides = ({ path, from, status }: FileChange): (vscode.Uri | undefined)[] => [
    uriOf(path, after),
    status === "added" ? undefined : uriOf(from ?? path, { cwd, commit: comparison.base }),
    status === "deleted" ? undefined : uriOf(path, after),
  ];
  await vscode.commands.executeCommand("vscode.changes", title, comparison.files.map(sides));
}

export function diffCommands(project: Project, reporter: Reporter): SessionCommands {
  return {
    async openDiff({ tree }, { agentId, path }) {
      const agent = await pickAgent(tree, agentId, {
        fits: (one) => one.agentId in tree.landing.changes,
        title: "Skein: Open Diff",
        none: "No agent has changes to show.",
      });
      const changes = agent && tree.landing.changes[agent.agentId];
      if (!agent || !changes) return;
      const { cwd, sessionId } = tree;
      const latest = { cwd, sessionId, agentId: agent.agentId };
      const file = changes.files.find((one) => one.path === path);
      if (!file) return showComparison(labelOf(agent), cwd, changes, latest);
      const before = uriOf(file.from ?? file.path, { cwd, commit: changes.base });
      const title = `${basename(file.path)} (${labelOf(agent)})`;
      await vscode.commands.executeCommand("vscode.diff", before, uriOf(file.path, latest), title);
    },

    async openCombinedDiff({ tree }) {
      const branches = tree.agents.flatMap(({ agentId, worktree }) =>
        worktree && tree.landing.changes[agentId] ? [worktree.branch] : [],
      );
      if (branches.length === 0) throw new Refusal("No agent has changes to show.");
      const comparison = await (await loadEngine()).compareBranches(project.options(tree.cwd), branches);
      await showComparison("Combined result", tree.cwd, comparison);
    },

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
