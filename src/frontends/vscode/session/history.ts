import * as vscode from "vscode";
import { costOf, plural } from "../../../protocol/format.js";
import type { PastSession } from "../../../protocol/sidebar.js";
import type { Commands } from "../commands/table.js";
import { loadEngine } from "../window/engine.js";
import { Refusal } from "../window/reporter.js";
import type { Project } from "../window/project.js";
import type { Sidebar } from "../sidebar/sidebar.js";
import type { CurrentSession } from "./window-sessions.js";
import { sessionAsMarkdown } from "./export.js";

/** The stored sessions of this window's folders, newest first. */
export async function pastSessions(project: Project): Promise<PastSession[]> {
  const engine = await loadEngine();
  const lists = await Promise.all(project.folders.map(({ uri }) => engine.listSessions({ cwd: uri.fsPath })));
  return lists.flat().sort((a, b) => b.updatedAt - a.updatedAt);
}

async function pickSession(project: Project): Promise<string | undefined> {
  const sessions = await pastSessions(project);
  if (sessions.length === 0)
    throw new Refusal("This folder has no sessions yet.", { "Dispatch Task": "dispatch" });
  const items = sessions.map(({ id, title, status, agents, costUsd, estimatedUsd, updatedAt }) => ({
    id,
    label: title || "Untitled",
    description: status,
    detail: `${new Date(updatedAt).toLocaleString()} · ${plural(agents, "agent")} · ${costOf({ costUsd, estimatedUsd })}`,
  }));
  return (await vscode.window.showQuickPick(items, { title: "Skein: Open Session" }))?.id;
}

/** Resolves to false if the user declines. The repaired session's own notice says what was lost. */
async function repair(id: string): Promise<boolean> {
  const text = "This session's files are damaged. Skein can repair them, and keeps a copy of each as it was.";
  if (!(await vscode.window.showWarningMessage(text, "Repair"))) return false;
  await (await loadEngine()).repairSession(id);
  return true;
}

export function historyCommands(current: CurrentSession, project: Project, sidebar: Sidebar): Commands {
  return {
    async openSession({ sessionId }) {
      const id = sessionId ?? (await pickSession(project));
      if (id === undefined) return;
      try {
        await current.show(id);
      } catch (error) {
        // The engine is another bundle, so its errors are known by name.
        if (!(error instanceof Error && error.name === "DamagedSession")) throw error;
        if (!(await repair(id))) return;
        await current.show(id);
      }
      await sidebar.reveal();
    },

    async exportSession() {
      const content = await sessionAsMarkdown(await current.requireSession());
      await vscode.window.showTextDocument(
        await vscode.workspace.openTextDocument({ language: "markdown", content }),
      );
    },
  };
}
