import * as vscode from "vscode";
import type { WindowState } from "../../../protocol/sidebar.js";
import { awaitsResume } from "../../../protocol/status.js";
import { readModelState } from "../session/model-status.js";
import type { ReviewComments } from "../review/comments.js";
import type { WindowSessions } from "../session/window-sessions.js";
import { loadEngine } from "../window/engine.js";
import type { Project } from "../window/project.js";
import type { Reporter } from "../window/reporter.js";
import type { WindowRecord } from "../window/window-record.js";

/** What the views need of their window. */
export interface WindowParts {
  sessions: WindowSessions;
  project: Project;
  comments: ReviewComments;
  reporter: Reporter;
  window: WindowRecord;
}

/** `chosen` is the folder for the next session. It is absent if the window has several and the user has not said. */
export async function readWindowState(
  { sessions, project, comments, reporter }: WindowParts,
  chosen: string | undefined,
  model?: string,
): Promise<WindowState> {
  const tree = sessions.current?.tree;
  const cwd = tree?.cwd ?? chosen ?? project.folder;
  // The view is drawn even if a read fails. The user sees the error when they dispatch.
  const { logWarning } = reporter;
  const [engine, source, models, history] = await Promise.all([
    loadEngine(),
    cwd === undefined ? undefined : project.setup(cwd).catch(logWarning),
    readModelState(project, cwd, tree?.model ?? model).catch(logWarning),
    tree ? [] : project.pastSessions().catch(logWarning),
  ]);
  const settings = source?.current.settings;
  const folders = project.folders.map(({ name, uri }) => ({ name, path: uri.fsPath }));
  const open = new Set(sessions.all.map(({ engine }) => engine.id));
  return {
    hasFolder: project.folder !== undefined,
    folders: folders.length > 1 ? folders : undefined,
    ...(models ?? { hasKey: true }),
    trusted: vscode.workspace.isTrusted,
    lacksCheck: settings !== undefined && !settings.checkCommand,
    // Each folder has its own cap, so none is shown before the folder is known.
    defaults:
      settings && chosen !== undefined
        ? {
            model: settings.model,
            mode: settings.mode,
            permissionMode: settings.permissionMode,
            maxCostUsd: settings.maxCostUsd,
          }
        : undefined,
    history: history?.filter(({ id }) => !open.has(id)) ?? [],
    coldCacheUsd: tree && settings && awaitsResume(tree) ? engine.coldCacheCost(tree, settings) : undefined,
    comments: comments.countsByAgent(tree?.sessionId),
  };
}
