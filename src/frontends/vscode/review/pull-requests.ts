import * as vscode from "vscode";
import { someOf } from "../../../protocol/landing.js";
import {
  describePullRequestPlan,
  type PullRequestPlan,
  type PullRequestResult,
} from "../../../protocol/pull-request.js";
import type { Tree } from "../../../protocol/tree.js";
import type { EditorSession, SessionCommands } from "../session/editor-session.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { openPage, Refusal, showConfirmation } from "../window/reporter.js";
import { askForBranch, askForCheck, describeCheck, pickBranches, usualCheck } from "./pickers.js";

/** Says where the work would go, and pushes only if the user then chooses to. */
export async function offerPullRequest(
  session: EditorSession,
  project: Project,
  branches: string[],
  usual: string,
): Promise<void> {
  const { cwd } = session.tree;
  const { planPullRequest } = await loadEngine();
  const progress = {
    location: vscode.ProgressLocation.Notification,
    title: "Reading the remote's branches…",
    cancellable: true,
  };
  const planned = await vscode.window.withProgress(progress, (_report, token) => {
    const stop = new AbortController();
    token.onCancellationRequested(() => stop.abort());
    return planPullRequest(project.options(cwd), { branches }, stop.signal).catch((error: unknown) => {
      if (!stop.signal.aborted) throw error;
    });
  });
  if (!planned) return;

  const plan: PullRequestPlan = { ...planned };
  for (let check = usual; ;) {
    const open = {
      label: "Push and Open a Pull Request",
      description: `${plan.remote}/${plan.toBranch} into ${plan.base}`,
      detail: describeCheck(check),
    };
    const draft = { label: "Push and Open a Draft" };
    const title = { label: "Change the Title…", description: plan.title };
    const name = { label: "Change the Branch's Name…", description: plan.toBranch };
    const base = { label: "Change the Branch to Merge Into…", description: plan.base };
    const other = { label: check ? "Change the Check…" : "Set a Check…", description: check };
    const separator = { label: "", kind: vscode.QuickPickItemKind.Separator };
    if (plan.unpushed.length > 0)
      open.detail = `Also pushes your commits: ${someOf(plan.unpushed, 2)}. ${open.detail}`;
    const items: vscode.QuickPickItem[] = [open, draft, separator, title, name, base, other];
    const picked = await vscode.window.showQuickPick(items, {
      title: "Skein: Create Pull Request",
      placeHolder: describePullRequestPlan(plan),
    });
    if (!picked) return;
    if (picked === open || picked === draft) {
      // An empty remote has no base yet, and a base that is named must exist.
      const { toBranch } = plan;
      return session.send({
        type: "pullRequest",
        branches,
        check,
        toBranch,
        title: plan.title,
        base: plan.base === planned.base ? undefined : plan.base,
        draft: picked === draft,
      });
    }
    if (picked === title) plan.title = (await askForText("The title", plan.title)) || plan.title;
    if (picked === base) plan.base = (await askForText("The branch to merge into", plan.base)) || plan.base;
    if (picked === name) plan.toBranch = (await askForBranch(project, cwd, plan.toBranch)) ?? plan.toBranch;
    if (picked === other) check = (await askForCheck(check)) ?? check;
  }
}

async function askForText(title: string, value: string): Promise<string | undefined> {
  return (await vscode.window.showInputBox({ title, value }))?.trim();
}

function pullRequestOf({ landing }: Tree, landingId: string | undefined): PullRequestResult {
  const outcome = landing.landings.find((one) => one.landingId === landingId)?.outcome;
  if (outcome?.status === "landed" && outcome.pullRequest) return outcome.pullRequest;
  throw new Refusal("That landing made no pull request.");
}

export function pullRequestCommands(project: Project): SessionCommands {
  return {
    async pullRequest(session, target) {
      const branches = await pickBranches(session, target, "Skein: Whose work goes in the pull request?");
      if (branches.length > 0)
        await offerPullRequest(session, project, branches, await usualCheck(session.tree, project));
    },

    async openPullRequest({ tree }, { landingId }) {
      const { url } = pullRequestOf(tree, landingId);
      if (url) await openPage(url);
    },

    async copyPullRequest({ tree }, { landingId }) {
      await vscode.env.clipboard.writeText(pullRequestOf(tree, landingId).body);
      showConfirmation("The pull request's text is copied.");
    },
  };
}
