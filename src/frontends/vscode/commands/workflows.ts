import * as vscode from "vscode";
import { messageOf } from "../../../platform/errors.js";
import { emptyDraft } from "../../../protocol/sidebar.js";
import type { Tree } from "../../../protocol/tree.js";
import type { WorkflowRun } from "../../../protocol/workflow.js";
import type { SessionCommands } from "../session/editor-session.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import { isEngineError, loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { escapeLinks, Refusal, showConfirmation, type Reporter } from "../window/reporter.js";

/** Shows a saved workflow's script, and runs it in a new session once the user has given its input. */
export async function runWorkflow(project: Project, sidebar: Sidebar, reporter: Reporter): Promise<void> {
  const { choices } = sidebar;
  const cwd = await project.pickFolder();
  if (cwd === undefined) return;
  const setup = await project.setup(cwd);
  await setup.reload();
  const { workflows } = await (await loadEngine()).listWorkflows(setup.current);
  const items = workflows.map((one) => ({
    one,
    label: one.name,
    description: one.source,
    detail: one.description,
  }));
  const picked = await vscode.window.showQuickPick(items, {
    title: "Skein: Run Workflow",
    matchOnDetail: true,
  });
  if (!picked) return;
  const { name, script, description } = picked.one;
  await reporter.showText(`${name}.js`, script);
  const input = await vscode.window.showInputBox({
    title: `Skein: Run ${name}`,
    prompt: escapeLinks(`${description} Its script is in the editor.`.trim()),
    placeHolder: "Its input, if it takes any: text or JSON",
    ignoreFocusOut: true,
  });
  if (input === undefined) return;
  await sidebar.reveal();
  await sidebar.startSession({ ...emptyDraft, text: `/${name} ${input}`.trim() }, choices, cwd);
}

/** The run with this id, or else the session's latest. */
function runOf({ workflows }: Tree, runId: string | undefined): [id: string, run: WorkflowRun] {
  const found = Object.entries(workflows).findLast(([id]) => id === (runId ?? id));
  if (!found) throw new Refusal("This session has run no workflow.", { "Run Workflow…": "runWorkflow" });
  return found;
}

export function workflowCommands(reporter: Reporter): SessionCommands {
  return {
    async openScript({ tree }, { agentId }) {
      const [, { name, script }] = runOf(tree, agentId);
      await reporter.showText(`${name}.js`, script);
    },

    async saveWorkflow({ tree, send }, { agentId }) {
      const [runId, { name }] = runOf(tree, agentId);
      const places = [
        { scope: "project", label: "For This Project", description: ".claude/workflows" },
        { scope: "user", label: "For All My Projects", description: "~/.claude/workflows" },
      ] as const;
      const place = await vscode.window.showQuickPick(places, { title: `Skein: Save ${name}` });
      if (!place) return;
      const save = { type: "saveWorkflow", runId, scope: place.scope } as const;
      try {
        await send(save);
      } catch (error) {
        if (!isEngineError(error, "WorkflowExists")) throw error;
        if (!(await vscode.window.showWarningMessage(escapeLinks(messageOf(error)), "Replace"))) return;
        await send({ ...save, replace: true });
      }
      showConfirmation(`Saved as /${name}`);
    },
  };
}
