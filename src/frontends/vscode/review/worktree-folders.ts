import * as vscode from "vscode";
import { sleep } from "../../../platform/async.js";
import { pickAgent } from "../session/steering-commands.js";
import type { EditorSession } from "../session/editor-session.js";
import { isWorktreeFolder } from "../window/project.js";
import { Refusal } from "../window/reporter.js";
import type { Storage } from "../window/storage.js";

/** If this extension host is still alive after this long, the editor did not restart it after all. */
const RESTART_MS = 15_000;
const ADDED_AT = "folder added at";
const RECENT_MS = 60_000;

/** In a browser, a workspace that has just been made sometimes opens without its folders. A reload fixes that. */
export async function recoverLostFolders(storage: Storage): Promise<void> {
  if (!vscode.workspace.workspaceFile || vscode.workspace.workspaceFolders?.length) return;
  if (Date.now() - ((await storage.read<number>(ADDED_AT)) ?? 0) > RECENT_MS) return;
  await storage.write(ADDED_AT, undefined);
  await vscode.commands.executeCommand("workbench.action.reloadWindow");
}

/** `suspend` closes the window's session, and returns the function that opens it again. */
export async function openWorktree(
  { tree }: EditorSession,
  agentId: string | undefined,
  storage: Storage,
  suspend: () => Promise<() => Promise<void>>,
): Promise<void> {
  const agent = await pickAgent(tree, agentId, {
    fits: ({ worktree }) => worktree !== undefined,
    title: "Skein: Open Worktree",
    none: "No agent has a worktree.",
  });
  if (!agent?.worktree) return;
  const { path, branch } = agent.worktree;
  const uri = vscode.Uri.file(path);
  const here = {
    label: "Add to This Window",
    detail: "Agents may pause for a moment, and go on by themselves.",
  };
  const apart = { label: "Open in a New Window", detail: "This window is left as it is." };
  // An empty window would become the worktree's window, and could no longer find its session.
  const isEmpty = !vscode.workspace.workspaceFolders?.length;
  const where = isEmpty ? apart : await vscode.window.showQuickPick([here, apart], { title: branch });
  if (!where) return;
  if (where === apart)
    return vscode.commands.executeCommand<void>("vscode.openFolder", uri, { forceNewWindow: true });

  const folders = vscode.workspace.workspaceFolders ?? [];
  if (folders.some((folder) => folder.uri.fsPath === uri.fsPath))
    return vscode.commands.executeCommand<void>("revealInExplorer", uri);
  // The editor restarts the extension host when a window becomes multi-root.
  const restarts = vscode.workspace.workspaceFile === undefined;
  if (restarts) await storage.write(ADDED_AT, Date.now());
  const reopen = restarts ? await suspend() : undefined;
  const added = vscode.workspace.updateWorkspaceFolders(folders.length, 0, { uri, name: branch });
  if (restarts && added) await sleep(RESTART_MS);
  await reopen?.();
  if (!added) throw new Refusal(`The editor did not add ${path}. Open it in a new window.`);
}

/** After these events a worktree may be gone, and its folder should leave the window. */
export const WORKTREE_REMOVALS = ["agent.moved", "landing.ended", "worktree.discarded"];

/** The editor takes one change at a time, so this removes one folder and is called again after each change. */
export async function removeGoneWorktreeFolder(): Promise<void> {
  for (const folder of vscode.workspace.workspaceFolders?.filter(isWorktreeFolder) ?? []) {
    const exists = await vscode.workspace.fs.stat(folder.uri).then(Boolean, () => false);
    if (!exists) return void vscode.workspace.updateWorkspaceFolders(folder.index, 1);
  }
}
