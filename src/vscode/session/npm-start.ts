import type * as vscode from "vscode";
import type { Project } from "../setup/project.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import type { CurrentSession } from "./current-session.js";

const GREETED = "skein.greetedIn.v1";

/** `npm start` opens the editor on the sample project, and says in the environment how to begin. */
export async function greetNewcomer(state: vscode.Memento, current: CurrentSession, project: Project, sidebar: Sidebar): Promise<void> {
  const { SKEIN_START: how, SKEIN_START_TASK: text = "" } = process.env;
  // The variables last as long as the editor does: through reloads, and into other folders' windows.
  if (!how || project.folder === undefined || state.get(GREETED) === process.ppid) return;
  await state.update(GREETED, process.ppid);
  if (how !== "demo") return sidebar.compose({ text });
  await sidebar.reveal();
  await current.playDemo(project.folder);
}
