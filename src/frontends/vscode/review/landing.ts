import { resolve } from "node:path";
import * as vscode from "vscode";
import { plural } from "../../../protocol/format.js";
import { someOf, type Checkpoint, type LandingRequest } from "../../../protocol/landing.js";
import { labelOf, type Tree } from "../../../protocol/tree.js";
import { itemFor, pickAgent } from "../session/steering-commands.js";
import type { SessionCommands } from "../session/editor-session.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { escapeLinks, Refusal, runCommand } from "../window/reporter.js";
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

/** Asks how to check the result and where to put it. Returns undefined if the user cancels. */
async function pickLandingOptions(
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
  return other === undefined ? undefined : pickLandingOptions(other.trim(), isSaved);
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

export function landingCommands(project: Project): SessionCommands {
  return {
    async land({ tree, send }, { agentId }) {
      const branches = await pickBranches(tree, agentId);
      if (branches.length === 0) return;
      const lastCheck = tree.landing.landings.findLast(({ by }) => by === "user")?.check;
      const options = await pickLandingOptions(
        lastCheck ?? (await (await loadEngine()).suggestCheck(project.options(tree.cwd))) ?? "",
        Boolean((await project.setup(tree.cwd)).current.settings.checkCommand),
      );
      if (options) await send({ type: "land", branches, ...options });
    },

    /** Runs in a terminal, where the user sees the output and can answer a package manager's questions. */
    installDependencies({ tree: { cwd, landing } }) {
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

    async undo({ send }) {
      await send({ type: "undoLanding" });
      void vscode.window.showInformationMessage(
        "The landing is undone. The agents' work is back in their worktrees.",
      );
    },

    async discard({ tree, send }, { agentId }) {
      const agent = await pickAgent(tree, agentId, {
        fits: ({ worktree, end }) => worktree !== undefined && end !== undefined,
        title: "Skein: Discard Worktree",
        none: "Only the worktree of an agent that has ended can be discarded.",
      });
      if (!agent) return;
      const others = tree.landing.leftBehind[agent.agentId]?.map(({ name }) => name);
      await send({ type: "discard", agentId: agent.agentId });
      const restore = await vscode.window.showInformationMessage(
        escapeLinks(`Discarded the work of ${labelOf(agent)}${others ? `, with ${someOf(others)}` : ""}.`),
        "Restore",
      );
      if (restore) await send({ type: "restoreDiscarded", agentId: agent.agentId });
    },

    async compareCheckpoint({ tree }) {
      const checkpoint = await pickCheckpoint(tree, "Skein: Compare with Checkpoint");
      if (!checkpoint) return;
      const { compareCheckpoint } = await loadEngine();
      const comparison = await compareCheckpoint(project.options(tree.cwd), checkpoint.commit);
      await showComparison("Since the checkpoint", tree.cwd, comparison);
    },

    async restoreCheckpoint({ tree, send }) {
      const checkpoint = await pickCheckpoint(tree, "Skein: Restore Checkpoint");
      if (!checkpoint) return;
      await send({ type: "restoreCheckpoint", commit: checkpoint.commit });
      void vscode.window.showInformationMessage(
        "The checkpoint is restored. Your files as they were are the newest checkpoint.",
      );
    },
  };
}
