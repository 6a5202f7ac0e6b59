import { resolve } from "node:path";
import * as vscode from "vscode";
import { requestOf, someOf, type Checkpoint } from "../../../protocol/landing.js";
import { describeUndo, unlandedWork } from "../../../protocol/review.js";
import { findAgent, labelOf, type Tree } from "../../../protocol/tree.js";
import type { EditorSession, SessionCommands } from "../session/editor-session.js";
import { pickAgent } from "../session/steering-commands.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { escapeLinks, Refusal, runCommand } from "../window/reporter.js";
import { showComparison } from "./diff-tabs.js";
import { askForBranch, askForCheck, describeCheck, pickBranches, usualCheck } from "./pickers.js";
import { offerPullRequest } from "./pull-requests.js";

/** Asks how to check the result and where to put it. */
async function offerLanding(
  session: EditorSession,
  project: Project,
  branches: string[],
  check: string,
): Promise<void> {
  const { tree, send } = session;
  const isSaved = Boolean((await project.setup(tree.cwd)).current.settings.checkCommand);
  const first = describeCheck(check);
  const apply = { label: "Land in the Working Tree", detail: first };
  const branch = { label: "Land on a New Branch…", detail: `${first} Your files stay as they are.` };
  const offer = {
    label: "Create a Pull Request…",
    detail: "Lands on a new branch, and asks before it pushes.",
  };
  const change = {
    label: check ? "Change the Check…" : "Set a Check…",
    detail: "For this session's landings.",
  };
  const setUp = { label: "Set Up This Project…", detail: "Tries a check, and saves it for every landing." };
  const items = [apply, branch, offer, change, ...(isSaved ? [] : [setUp])];
  const picked = await vscode.window.showQuickPick(items, { title: "Skein: Land" });
  if (picked === apply) await send({ type: "land", branches, check });
  else if (picked === offer) await offerPullRequest(session, project, branches, check);
  else if (picked === setUp) await runCommand("init");
  else if (picked === branch) {
    const toBranch = await askForBranch(project, tree.cwd);
    if (toBranch) await send({ type: "land", branches, check, toBranch });
  } else if (picked === change) {
    const other = await askForCheck(check);
    if (other !== undefined) await offerLanding(session, project, branches, other);
  }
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
    async land(session, target) {
      const branches = await pickBranches(session, target, "Skein: Land whose work?");
      if (branches.length > 0)
        await offerLanding(session, project, branches, await usualCheck(session.tree, project));
    },

    /** Lands again on a branch, with those of the user's uncommitted changes that they choose. */
    async includeEdits({ tree, send }, { landingId }) {
      const landing = tree.landing.landings.find((one) => one.landingId === landingId);
      const uncommitted = landing?.outcome?.status === "refused" && landing.outcome.uncommitted;
      if (!landing || !uncommitted) throw new Refusal("That landing needs none of your uncommitted changes.");
      const title = `Skein: Commit your changes to these files on the branch${landing.pullRequest ? ", and push them" : ""}?`;
      const items = uncommitted.map((label) => ({ label, picked: uncommitted.length === 1 }));
      const picked = await vscode.window.showQuickPick(items, { title, canPickMany: true });
      if (!picked?.length) return;
      const include = [...(landing.include ?? []), ...picked.map(({ label }) => label)];
      await send({ type: "land", ...requestOf(landing), include });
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

    /** A card names its own landing. Otherwise the user is asked, since another process may have made the latest. */
    async undo({ tree, send }, { landingId }) {
      const point = await (await loadEngine()).nextUndo(project.options(tree.cwd));
      if (!point) throw new Refusal("There is no landing to undo in this checkout.");
      const title = `Undo ${describeUndo(point)}?`;
      const detail = someOf(
        point.files.map(({ path }) => path),
        10,
      );
      if (
        point.landingId !== landingId &&
        !(await vscode.window.showWarningMessage(title, { modal: true, detail }, "Undo"))
      )
        return;
      await send({ type: "undoLanding", landingId: point.landingId });
      void vscode.window.showInformationMessage(
        escapeLinks(`Undid ${describeUndo(point)}. The work is back in its worktrees.`),
      );
    },

    async discard({ tree, send }, target) {
      const earlier = unlandedWork(tree).find((work) => work.isEarlier && work.branch === target.branch);
      const agent = earlier
        ? findAgent(tree, earlier.agentId)
        : await pickAgent(tree, target.agentId, {
            fits: ({ worktree, end }) =>
              worktree !== undefined &&
              end !== undefined &&
              (target.branch ?? worktree.branch) === worktree.branch,
            title: "Skein: Discard Worktree",
            none: "Only the worktree of an agent that has ended can be discarded.",
          });
      if (!agent) return;
      const { agentId } = agent;
      const others = earlier ? undefined : tree.landing.leftBehind[agentId]?.map(({ name }) => name);
      await send({ type: "discard", agentId, branch: earlier?.branch });
      const restore = await vscode.window.showInformationMessage(
        escapeLinks(
          `Discarded the ${earlier ? "earlier " : ""}work of ${labelOf(agent)}${others ? `, with ${someOf(others)}` : ""}.`,
        ),
        "Restore",
      );
      if (restore) await send({ type: "restoreDiscarded", agentId });
    },

    async compareCheckpoint({ tree }) {
      const checkpoint = await pickCheckpoint(tree, "Skein: Compare with Checkpoint");
      if (!checkpoint) return;
      const { compareCheckpoint } = await loadEngine();
      const comparison = await compareCheckpoint(project.options(tree.cwd), checkpoint.commit);
      await showComparison("Since the checkpoint", tree.cwd, comparison);
    },

    async restoreCheckpoint(session) {
      const { tree, send } = session;
      const checkpoint = await pickCheckpoint(tree, "Skein: Restore Checkpoint");
      if (!checkpoint) return;
      const countUndone = (): number => session.tree.landing.landings.filter(({ undone }) => undone).length;
      const before = countUndone();
      await send({ type: "restoreCheckpoint", commit: checkpoint.commit });
      const undone = countUndone() > before ? " The work that had landed since is ready to land again." : "";
      void vscode.window.showInformationMessage(
        `The checkpoint is restored.${undone} Your files as they were are the newest checkpoint.`,
      );
    },
  };
}
