import type { Project } from "../window/project.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import type { Storage } from "../window/storage.js";
import type { CurrentSession } from "./window-sessions.js";

const GREETED = "greeted in process";

/** `npm start` opens the editor on the sample project, and says in the environment how to begin. */
export async function greetNewcomer(
  storage: Storage,
  current: CurrentSession,
  project: Project,
  sidebar: Sidebar,
): Promise<void> {
  const { SKEIN_START: how, SKEIN_START_TASK: text = "" } = process.env;
  // The variables last as long as the editor does: through reloads, and into other folders' windows.
  if (!how || project.folder === undefined || (await storage.read(GREETED)) === process.ppid) return;
  await storage.write(GREETED, process.ppid);
  if (how !== "demo") return sidebar.compose({ text });
  await sidebar.reveal();
  await current.playDemo(project.folder);
}
