import * as vscode from "vscode";
import { sleep } from "../../../platform/async.js";
import type { Worktree } from "../../../protocol/agent.js";
import type { Commands } from "../commands/table.js";
import { pickAgent } from "../session/agent-commands.js";
import { Refusal } from "../window/reporter.js";
import type { CurrentSession } from "../session/window-sessions.js";
import { isWorktreeFolder } from "../window/project.js";
import type { Storage } from "../window/storage.js";

/** If this host is still alive after so long, the editor did not restart it after all. */
const RESTART_MS = 15_000;
const ADDED_AT = "folder added at";
const RECENT_MS = 60_000;

/** In a browser, the editor sometimes opens a workspace that it has just made without its folders, until a reload. */
export async function recoverLostFolders(storage: Storage): Promise<void> {
  if (!vscode.workspace.workspaceFile || vscode.workspace.workspaceFolders?.length) return;
  if (Date.now() - ((await storage.read<number>(ADDED_AT)) ?? 0) > RECENT_MS) return;
  await storage.write(ADDED_AT, undefined);
  await vscode.commands.executeCommand("workbench.action.reloadWindow");
}

export function worktreeCommands(current: CurrentSession, storage: Storage): Commands {
  const addFolder = async ({ path, branch }: Worktree): Promise<void> => {
    const uri = vscode.Uri.file(path);
    const folders = vscode.workspace.workspaceFolders ?? [];
    if (folders.some((folder) => folder.uri.fsPath === uri.fsPath)) {
      return void (await vscode.commands.executeCommand("revealInExplorer", uri));
    }
    // The editor restarts the extension host when a window becomes multi-root.
    const restarts = vscode.workspace.workspaceFile === undefined;
    if (restarts) await storage.write(ADDED_AT, Date.now());
    const takeBack = restarts ? await current.suspend() : undefined;
    const added = vscode.workspace.updateWorkspaceFolders(folders.length, 0, { uri, name: branch });
    if (restarts && added) await sleep(RESTART_MS);
    await takeBack?.();
    if (!added) throw new Refusal(`The editor did not add ${path}. Open it in a new window.`);
  };

  return {
    async openWorktree({ agentId }) {
      const agent = await pickAgent(await current.requireTree(), {
        agentId,
        fits: ({ worktree }) => worktree !== undefined,
        title: "Skein: Open Worktree",
        none: "No agent has a worktree.",
      });
      const worktree = agent?.worktree;
      if (!worktree) return;
      const here = {
        label: "Add to This Window",
        detail: "Agents may pause for a moment, and go on by themselves.",
      };
      const apart = { label: "Open in a New Window", detail: "This window is left as it is." };
      // An empty window would become the worktree's, and lose sight of its session.
      const isEmpty = !vscode.workspace.workspaceFolders?.length;
      const where = isEmpty
        ? apart
        : await vscode.window.showQuickPick([here, apart], { title: worktree.branch });
      if (where === here) await addFolder(worktree);
      if (where === apart) {
        await vscode.commands.executeCommand("vscode.openFolder", vscode.Uri.file(worktree.path), {
          forceNewWindow: true,
        });
      }
    },
  };
}

/** Takes a worktree's folder out of the window once the worktree has been landed or discarded. */
export function forgetRemovedWorktrees(current: CurrentSession): vscode.Disposable {
  // The editor takes one change at a time, so each change of folders looks for the next.
  const removeOne = async (): Promise<void> => {
    for (const folder of vscode.workspace.workspaceFolders?.filter(isWorktreeFolder) ?? []) {
      const exists = await vscode.workspace.fs.stat(folder.uri).then(Boolean, () => false);
      if (!exists) return void vscode.workspace.updateWorkspaceFolders(folder.index, 1);
    }
  };
  return vscode.Disposable.from(
    current.onEvent(
      ({ type }) => ["agent.moved", "landing.ended", "worktree.discarded"].includes(type) && removeOne(),
    ),
    vscode.workspace.onDidChangeWorkspaceFolders(removeOne),
  );
}
