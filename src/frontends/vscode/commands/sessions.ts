import * as vscode from "vscode";
import { formatCost } from "../../../protocol/format.js";
import { emptyDraft, permissionModeWords } from "../../../protocol/sidebar.js";
import type { Commands } from "./table.js";
import { loadEngine } from "../window/engine.js";
import { inert } from "../window/reporter.js";
import type { Project } from "../window/project.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import type { CurrentSession } from "../session/window-sessions.js";
import type { Submission } from "../session/submit.js";

function askForTask(title: string, prompt: string): Thenable<string | undefined> {
  return vscode.window.showInputBox({
    title,
    prompt: inert(prompt),
    placeHolder: "What should be done?",
    ignoreFocusOut: true,
    validateInput: (text) => (text.trim() ? undefined : "Describe the task first."),
  });
}

/** The ways to start work. A running session takes the task; otherwise a new one starts. */
export function dispatchCommands(current: CurrentSession, project: Project, sidebar: Sidebar): Commands {
  return {
    async dispatch() {
      // The task goes where the prompt says, whatever happens to the session or the sidebar meanwhile.
      const { choices } = sidebar;
      let prompt = "This goes to the coordinator of the running session.";
      let fresh: Submission["fresh"];
      if (!current.isRunning) {
        const cwd = await project.pickFolder();
        if (cwd === undefined) return;
        fresh = { choices, cwd };
        const { model, maxCostUsd, permissionMode } = {
          ...(await project.setup(cwd)).current.settings,
          ...choices,
        };
        prompt = `A new session: ${model}, ${formatCost(maxCostUsd)} cap, permissions "${permissionModeWords[permissionMode]}". The sidebar changes these.`;
      }
      const text = await askForTask("Skein: Dispatch Task", prompt);
      if (text === undefined) return;
      await sidebar.reveal();
      await sidebar.submit({ draft: { ...emptyDraft, text }, fresh });
    },

    async runAgent() {
      const cwd = current.isRunning ? current.tree?.cwd : await project.pickFolder();
      if (cwd === undefined) return;
      const setup = await project.setup(cwd);
      await setup.reload();
      const definitions = (await loadEngine()).listDefinitions(setup.current);
      const picked = await vscode.window.showQuickPick(
        definitions.map(({ name, source, description }) => ({
          label: name,
          description: source,
          detail: description,
        })),
        { title: "Skein: Run Agent", matchOnDetail: true },
      );
      const text =
        picked && (await askForTask(`Skein: Run ${picked.label}`, "It starts from this brief alone."));
      if (!picked || text === undefined) return;
      await sidebar.reveal();
      try {
        if (!current.isRunning) await current.start(cwd, sidebar.choices);
        await current.send({ type: "runAgent", agentType: picked.label, text });
      } catch (error) {
        await sidebar.compose({ text });
        throw error;
      }
    },

    async demo() {
      await sidebar.reveal();
      await current.playDemo();
    },

    async newSession() {
      await current.clear();
      await sidebar.compose({});
    },

    focus: () => sidebar.compose({}),
  };
}
