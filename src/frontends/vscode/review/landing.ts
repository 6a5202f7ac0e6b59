import { resolve } from "node:path";
import * as vscode from "vscode";
import { plural } from "../../../protocol/format.js";
import { someOf, type Checkpoint, type LandingRequest } from "../../../protocol/landing.js";
import { labelOf, type Tree } from "../../../protocol/tree.js";
import { runCommand, type Commands } from "../commands/table.js";
import { loadEngine } from "../window/engine.js";
import { itemFor, pickAgent } from "../session/agent-commands.js";
import { inert, Refusal } from "../window/reporter.js";
import type { CurrentSession } from "../session/window-sessions.js";
import type { Project } from "../window/project.js";
import { showComparison } from "./diffs.js";

async function pickBranches(tree: Tree, only: string | undefined): Promise<string[]> {
  const ready = tree.agents.filter(
    ({ agentId, end }) => end && agentId in tree.landing.changes && (only ?? agentId) === agentId,
  );
  if (ready.length === 0) throw new Refusal("No agent has finished work to land.");
  const items = ready.map((agent) => ({
    ...itemFor(agent),
    detail: `${plural(tree.landing.changes[agent.agentId]?.files.length ?? 0, "file")}, ${agent.end?.status}`,
    picked: agent.end?.status === "completed",
  }));
  const picked =
    items.length === 1
      ? items
      : await vscode.window.showQuickPick(items, { title: "Skein: Land whose work?", canPickMany: true });
  return items.filter((item) => picked?.includes(item)).flatMap(({ agent }) => agent.worktree?.branch ?? []);
}

/** How to check the result and where to put it. Undefined if the user changes their mind. */
async function pickTerms(
  check: string,
  isSaved: boolean,
): Promise<Omit<LandingRequest, "branches"> | undefined> {
  const first = check
    ? `First runs ${check} on the merged result.`
    : "No check is set, so the result is unverified.";
  const apply = { label: "Land in the Working Tree", detail: first };
  const branch = { label: "Land on a New Branch…", detail: `${first} Your files stay as they are.` };
  const change = {
    label: check ? "Change the Check…" : "Set a Check…",
    detail: "For this session's landings.",
  };
  const setUp = { label: "Set Up This Project…", detail: "Tries a check, and saves it for every landing." };
  const items = [apply, branch, change, ...(isSaved ? [] : [setUp])];
  const picked = await vscode.window.showQuickPick(items, { title: "Skein: Land" });
  if (picked === setUp) return runCommand("init").then(() => undefined);
  if (picked === apply) return { check };
  if (picked === branch) {
    const validateInput = (name: string): string | undefined =>
      name.trim() ? undefined : "Name the branch.";
    const name = await vscode.window.showInputBox({ title: "The new branch", validateInput });
    return name === undefined ? undefined : { check, toBranch: name.trim() };
  }
  const prompt = "A command that must pass before anything lands. Leave it empty for none.";
  const other = picked && (await vscode.window.showInputBox({ title: "The check", prompt, value: check }));
  return other === undefined ? undefined : pickTerms(other.trim(), isSaved);
}

async function pickCheckpoint({ landing }: Tree, title: string): Promise<Checkpoint | undefined> {
  if (landing.checkpoints.length === 0)
    throw new Refusal(
      "There is no checkpoint yet. One is taken before each of your messages, in a git repository.",
    );
  const items = landing.checkpoints.toReversed().map((checkpoint) => ({
    checkpoint,
    label: `Before: ${checkpoint.label}`,
    description: new Date(checkpoint.at).toLocaleString(),
  }));
  return (await vscode.window.showQuickPick(items, { title }))?.checkpoint;
}

export function landingCommands(current: CurrentSession, project: Project): Commands {
  return {
    async land({ agentId }) {
      const tree = await current.requireTree();
      const branches = await pickBranches(tree, agentId);
      if (branches.length === 0) return;
      const lastCheck = tree.landing.landings.findLast(({ by }) => by === "user")?.check;
      const terms = await pickTerms(
        lastCheck ?? (await (await loadEngine()).suggestCheck(project.options(tree.cwd))) ?? "",
        Boolean((await project.setup(tree.cwd)).current.settings.checkCommand),
      );
      if (terms) await current.send({ type: "land", branches, ...terms });
    },

    /** Runs in a terminal, where the user sees the output and can answer a package manager's questions. */
    async installDependencies() {
      const { cwd, landing } = await current.requireTree();
      const installs = landing.landings
        .flatMap(({ outcome, undone }) =>
          outcome?.status === "landed" && !undone && outcome.installs ? [outcome.installs] : [],
        )
        .at(-1);
      if (!installs) throw new Refusal("No landing of this session has changed dependencies.");
      for (const folder of new Set(installs.map((install) => install.folder))) {
        const terminal = vscode.window.createTerminal({ name: "Skein: Install", cwd: resolve(cwd, folder) });
        terminal.show(true);
        const commands = installs
          .filter((install) => install.folder === folder)
          .map(({ command }) => command);
        terminal.sendText(commands.join("; "));
      }
    },

    async undo() {
      await current.send({ type: "undoLanding" });
      void vscode.window.showInformationMessage(
        "The landing is undone. The agents' work is back in their worktrees.",
      );
    },

    async discard({ agentId }) {
      const tree = await current.requireTree();
      const agent = await pickAgent(tree, {
        agentId,
        fits: ({ worktree, end }) => worktree !== undefined && end !== undefined,
        title: "Skein: Discard Worktree",
        none: "Only the worktree of an agent that has ended can be discarded.",
      });
      if (!agent) return;
      const others = tree.landing.leftBehind[agent.agentId]?.map(({ name }) => name);
      await current.send({ type: "discard", agentId: agent.agentId });
      const restore = await vscode.window.showInformationMessage(
        inert(`Discarded the work of ${labelOf(agent)}${others ? `, with ${someOf(others)}` : ""}.`),
        "Restore",
      );
      if (restore && current.session?.id === tree.sessionId)
        await current.send({ type: "restoreDiscarded", agentId: agent.agentId });
    },

    async compareCheckpoint() {
      const tree = await current.requireTree();
      const checkpoint = await pickCheckpoint(tree, "Skein: Compare with Checkpoint");
      if (!checkpoint) return;
      const { compareCheckpoint } = await loadEngine();
      await showComparison(
        "Since the checkpoint",
        tree.cwd,
        await compareCheckpoint(project.options(tree.cwd), checkpoint.commit),
      );
    },

    async restoreCheckpoint() {
      const checkpoint = await pickCheckpoint(await current.requireTree(), "Skein: Restore Checkpoint");
      if (!checkpoint) return;
      await current.send({ type: "restoreCheckpoint", commit: checkpoint.commit });
      void vscode.window.showInformationMessage(
        "The checkpoint is restored. Your files as they were are the newest checkpoint.",
      );
    },
  };
}
