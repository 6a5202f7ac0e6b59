import { basename } from "node:path";
import * as vscode from "vscode";
import { costOf, formatCost, plural } from "../../../protocol/format.js";
import { stageLabels } from "../../../protocol/session-list.js";
import { emptyDraft, permissionModeWords } from "../../../protocol/sidebar.js";
import type { WindowSessions } from "../session/window-sessions.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import { isEngineError, loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { escapeLinks, Refusal } from "../window/reporter.js";
import type { Storage } from "../window/storage.js";
import type { Commands } from "./register.js";

type SessionItem = vscode.QuickPickItem & { id?: string };

export function askForTask(title: string, prompt: string): Thenable<string | undefined> {
  return vscode.window.showInputBox({
    title,
    prompt: escapeLinks(prompt),
    placeHolder: "What should be done?",
    ignoreFocusOut: true,
    validateInput: (text) => (text.trim() ? undefined : "Describe the task first."),
  });
}

/** The open sessions come first, and then those that are only stored. */
async function pickSession(sessions: WindowSessions, project: Project): Promise<string | undefined> {
  await sessions.restore();
  const open = sessions.list;
  const stored = (await project.pastSessions()).filter(({ id }) => !open.some((one) => one.id === id));
  if (open.length + stored.length === 0)
    throw new Refusal("This folder has no sessions yet.", { "Dispatch Task": "dispatch" });
  const folderOf = (cwd: string): string => (project.folders.length > 1 ? ` · ${basename(cwd)}` : "");
  const separator = (label: string): SessionItem => ({ label, kind: vscode.QuickPickItemKind.Separator });
  const items: SessionItem[] = [
    separator("open"),
    ...open.map((one) => ({
      id: one.id,
      label: one.title || "Untitled",
      description: `${stageLabels[one.stage]}${folderOf(one.cwd)}`,
      detail: `${one.headline} · ${costOf(one)}`,
    })),
    separator("earlier"),
    ...stored.map((one) => ({
      id: one.id,
      label: one.title || "Untitled",
      description: `${one.inUse ? "open elsewhere" : one.status}${folderOf(one.cwd)}`,
      detail: `${new Date(one.updatedAt).toLocaleString()} · ${plural(one.agents, "agent")} · ${costOf(one)}`,
    })),
  ];
  return (await vscode.window.showQuickPick(items, { title: "Skein: Open Session" }))?.id;
}

/** Commands that start work or open a session. */
export function launchCommands(sessions: WindowSessions, project: Project, sidebar: Sidebar): Commands {
  const showNext = (step: number) => async (): Promise<void> => {
    const current = await sessions.settled();
    const { all } = sessions;
    const next = all.at(current ? (all.indexOf(current) + step) % all.length : Math.min(step, 0));
    if (next) await sessions.show(next.engine.id);
    await sidebar.reveal();
  };
  return {
    async dispatch() {
      // The task starts as the prompt says, whatever happens in the sidebar meanwhile.
      const { choices } = sidebar;
      const cwd = await project.pickFolder();
      if (cwd === undefined) return;
      const { model, maxCostUsd, permissionMode } = {
        ...(await project.setup(cwd)).current.settings,
        ...choices,
      };
      const prompt = `A new session: ${model}, ${formatCost(maxCostUsd)} cap, permissions "${permissionModeWords[permissionMode]}". The sidebar changes these.`;
      const text = await askForTask("Skein: Dispatch Task", prompt);
      if (text === undefined) return;
      await sidebar.reveal();
      await sidebar.startSession({ ...emptyDraft, text }, choices, cwd);
    },

    async runAgent() {
      // The agent joins the session that is on screen now, even if the user looks at another meanwhile.
      const { running } = sessions;
      const cwd = running?.tree.cwd ?? (await project.pickFolder());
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
        const session = running ?? (await sessions.start(cwd, sidebar.choices));
        await session.send({ type: "runAgent", agentType: picked.label, text });
      } catch (error) {
        // A task that was meant for a new session must not end up in the box of the one on screen.
        if (!running) await sessions.clear();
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
      const id = sessionId ?? (await pickSession(sessions, project));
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

    nextSession: showNext(1),
    previousSession: showNext(-1),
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
