import { basename, resolve } from "node:path";
import * as vscode from "vscode";
import type { Comparison, FileChange } from "../../../protocol/landing.js";
import { findAgent, labelOf, type Tree } from "../../../protocol/tree.js";
import type { Commands } from "../commands/table.js";
import type { Documents } from "../window/documents.js";
import { loadEngine } from "../window/engine.js";
import { pickAgent } from "../session/agent-commands.js";
import { Refusal } from "../window/reporter.js";
import type { CurrentSession } from "../session/window-sessions.js";
import type { Project } from "../window/project.js";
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

/** The branches that have unlanded work, in order of dispatch. */
function unlanded(tree: Tree): string[] {
  return tree.agents.flatMap(({ agentId, worktree }) =>
    worktree && tree.landing.changes[agentId] ? [worktree.branch] : [],
  );
}

export function diffCommands(current: CurrentSession, project: Project, documents: Documents): Commands {
  return {
    async openDiff({ agentId, path }) {
      const tree = await current.requireTree();
      const agent = await pickAgent(tree, {
        agentId,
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
      await vscode.commands.executeCommand(
        "vscode.diff",
        before,
        uriOf(file.path, latest),
        `${basename(file.path)} (${labelOf(agent)})`,
      );
    },

    async openCombinedDiff() {
      const tree = await current.requireTree();
      const branches = unlanded(tree);
      if (branches.length === 0) throw new Refusal("No agent has changes to show.");
      const { compareBranches } = await loadEngine();
      await showComparison(
        "Combined result",
        tree.cwd,
        await compareBranches(project.options(tree.cwd), branches),
      );
    },

    /** What the latest landing changed, or the output of its failure. */
    async showLanding() {
      const tree = await current.requireTree();
      const outcome = tree.landing.landings.at(-1)?.outcome;
      if (outcome?.status === "landed") await showComparison("Landed", tree.cwd, outcome);
      else if (outcome && "output" in outcome) await documents.show("Landing.log", outcome.output);
    },

    async openFile({ agentId = "", path = "", line = 1 }) {
      const tree = await current.requireTree();
      const agent = findAgent(tree, agentId);
      // A worktree that has landed is gone, and its files are the project's now.
      const cwd = agent && (agent.worktree || !agent.isolation) ? agent.cwd : tree.cwd;
      const selection = new vscode.Range(Math.max(0, line - 1), 0, Math.max(0, line - 1), 0);
      await vscode.commands.executeCommand("vscode.open", vscode.Uri.file(resolve(cwd, path)), { selection });
    },
  };
}
