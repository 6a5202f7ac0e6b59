import * as vscode from "vscode";
import { MOST_ATTEMPTS } from "../../../protocol/attempts.js";
import { describeModel } from "../../../protocol/models.js";
import { modelOptions } from "../session/model-status.js";
import type { WindowSessions } from "../session/window-sessions.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import { Refusal } from "../window/reporter.js";
import type { Commands } from "./register.js";
import { askForTask } from "./sessions.js";

const TITLE = "Skein: Run Attempts";
const REPEATS = [2, 3, 5];

type EntrantItem = vscode.QuickPickItem & { entrant?: string };

export function attemptsCommands(sessions: WindowSessions, project: Project, sidebar: Sidebar): Commands {
  const compareAttempts = (): void => sidebar.openWide({ pane: "Changes", expanded: true });
  return {
    compareAttempts,
    async attempts() {
      const { choices } = sidebar;
      const cwd = await project.pickFolder();
      if (cwd === undefined) return;
      const task = await askForTask(TITLE, "Each attempt gets this task, and a worktree of its own.");
      if (task === undefined) return;
      try {
        const entrants = await pickEntrants(project, cwd);
        const check =
          entrants && (await askForCheck((await project.setup(cwd)).current.settings.checkCommand));
        if (!entrants || check === undefined) return;
        // Each model that is named is checked for a key, and external agents need none.
        const session = await sessions.start(cwd, choices, { mayLackKey: true });
        await session.send({ type: "runAttempts", task, with: entrants, check });
        compareAttempts();
      } catch (error) {
        // The task goes to the box for a new session, so that it need not be typed again.
        await sessions.clear();
        await sidebar.compose({ text: task });
        throw error;
      }
    },
  };
}

async function pickEntrants(project: Project, cwd: string): Promise<string[] | undefined> {
  const [engine, setup] = await Promise.all([loadEngine(), project.setup(cwd)]);
  // An agent may have been installed since the settings were last read.
  await setup.reload();
  const { providers } = await engine.listModelChoices(await modelOptions(project, cwd));
  const group = (label: string, items: EntrantItem[]): EntrantItem[] =>
    items.length > 0 ? [{ label, kind: vscode.QuickPickItemKind.Separator }, ...items] : [];
  const items = [
    ...group(
      "external agents",
      setup.current.definitions.flatMap(({ name, program }) =>
        program ? { label: name, entrant: name, description: "its own model and login" } : [],
      ),
    ),
    ...providers.flatMap(({ title, status, models }) =>
      group(
        title,
        (status === "ready" ? models : []).map((model) => ({
          label: model.id,
          entrant: model.name,
          description: [...model.aliases, describeModel(model)].join(" · "),
        })),
      ),
    ),
  ];
  if (items.length === 0)
    throw new Refusal("There is no model or external agent to make an attempt.", {
      "Set API Key": "setApiKey",
    });
  const picked = await vscode.window.showQuickPick(items, {
    title: `${TITLE}: Models and Agents`,
    placeHolder: `Tick up to ${MOST_ATTEMPTS} for one attempt each, or one to run it several times`,
    canPickMany: true,
    matchOnDescription: true,
    ignoreFocusOut: true,
  });
  const names = picked?.flatMap(({ entrant }) => entrant ?? []);
  if (names?.length === 0) throw new Refusal("Nothing was ticked. Tick at least one model or agent.");
  const [only, ...others] = names ?? [];
  if (only === undefined || others.length > 0) return names;
  const times = await vscode.window.showQuickPick(
    REPEATS.map((count) => ({ label: `${count} attempts`, description: `by ${only}`, count })),
    { title: `${TITLE}: How Many`, ignoreFocusOut: true },
  );
  return times && Array<string>(times.count).fill(only);
}

function askForCheck(usual: string | undefined): Thenable<string | undefined> {
  return vscode.window.showInputBox({
    title: `${TITLE}: Check`,
    prompt: "The command that tests each attempt. With none, they are ranked by size and cost alone.",
    placeHolder: "npm test",
    value: usual,
    ignoreFocusOut: true,
  });
}
