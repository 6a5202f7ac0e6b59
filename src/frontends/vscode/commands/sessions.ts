import * as vscode from "vscode";
import { COORDINATOR } from "../../../protocol/agent.js";
import { costOf, formatCost, plural } from "../../../protocol/format.js";
import { emptyDraft, permissionModeWords } from "../../../protocol/sidebar.js";
import type { WindowSessions } from "../session/window-sessions.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import { isEngineError, loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { escapeLinks, Refusal } from "../window/reporter.js";
import type { Storage } from "../window/storage.js";
import type { Commands } from "./register.js";

function askForTask(title: string, prompt: string): Thenable<string | undefined> {
  return vscode.window.showInputBox({
    title,
    prompt: escapeLinks(prompt),
    placeHolder: "What should be done?",
    ignoreFocusOut: true,
    validateInput: (text) => (text.trim() ? undefined : "Describe the task first."),
  });
}

async function pickSession(project: Project): Promise<string | undefined> {
  const sessions = await project.pastSessions();
  if (sessions.length === 0)
    throw new Refusal("This folder has no sessions yet.", { "Dispatch Task": "dispatch" });
  const items = sessions.map(({ id, title, status, agents, updatedAt, ...cost }) => ({
    id,
    label: title || "Untitled",
    description: status,
    detail: `${new Date(updatedAt).toLocaleString()} · ${plural(agents, "agent")} · ${costOf(cost)}`,
  }));
  return (await vscode.window.showQuickPick(items, { title: "Skein: Open Session" }))?.id;
}

/** Commands that start work or open a session. A task goes to the running session, or else starts a new one. */
export function launchCommands(sessions: WindowSessions, project: Project, sidebar: Sidebar): Commands {
  return {
    async dispatch() {
      // The task goes where the prompt says, whatever happens to the session or the sidebar meanwhile.
      const { choices } = sidebar;
      let prompt = "This goes to the coordinator of the running session.";
      let fresh;
      if (!sessions.running) {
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
      await sidebar.submit({ ...emptyDraft, text }, COORDINATOR, fresh);
    },

    async runAgent() {
      const cwd = sessions.running?.tree.cwd ?? (await project.pickFolder());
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
        const session = sessions.running ?? (await sessions.start(cwd, sidebar.choices));
        await session.send({ type: "runAgent", agentType: picked.label, text });
      } catch (error) {
        await sidebar.compose({ text });
        throw error;
      }
    },

    async demo() {
      await sidebar.reveal();
      await sessions.playDemo();
    },

    async newSession() {
      await sessions.clear();
      await sidebar.compose({});
    },

    async openSession({ sessionId }) {
      const id = sessionId ?? (await pickSession(project));
      if (id === undefined) return;
      try {
        await sessions.show(id);
      } catch (error) {
        if (!isEngineError(error, "DamagedSession")) throw error;
        const text =
          "This session's files are damaged. Skein can repair them, and keeps a copy of each as it was.";
        if (!(await vscode.window.showWarningMessage(text, "Repair"))) return;
        // The repaired session has a notice that says what was lost.
        await (await loadEngine()).repairSession(id);
        await sessions.show(id);
      }
      await sidebar.reveal();
    },

    focus: () => sidebar.compose({}),
  };
}

const GREETED = "greeted in process";

/** `npm start` opens the editor on the sample project, and says in the environment how to begin. */
export async function beginFromNpmStart(
  storage: Storage,
  sessions: WindowSessions,
  project: Project,
  sidebar: Sidebar,
): Promise<void> {
  const { SKEIN_START: how, SKEIN_START_TASK: text = "" } = process.env;
  // Run only once per editor process, because the variables survive reloads and are inherited by other windows.
  if (!how || project.folder === undefined || (await storage.read(GREETED)) === process.ppid) return;
  await storage.write(GREETED, process.ppid);
  if (how !== "demo") return sidebar.compose({ text });
  await sidebar.reveal();
  await sessions.playDemo(project.folder);
}
