import * as vscode from "vscode";
import type { WindowState } from "../../../protocol/sidebar.js";
import { awaitsResume } from "../../../protocol/status.js";
import { loadEngine } from "../window/engine.js";
import type { Reporter } from "../window/reporter.js";
import type { ReviewComments } from "../review/comments.js";
import type { CurrentSession } from "../session/window-sessions.js";
import { pastSessions } from "../session/history.js";
import type { ApiKey } from "../window/api-key.js";
import type { Project } from "../window/project.js";

export interface Sources {
  current: CurrentSession;
  project: Project;
  apiKey: ApiKey;
  comments: ReviewComments;
  reporter: Reporter;
}

export async function readSurroundings({
  current,
  project,
  apiKey,
  comments,
  reporter,
}: Sources): Promise<WindowState> {
  // The sidebar is drawn all the same. The fault is reported when the user dispatches.
  const shrug = (error: unknown): undefined => void reporter.log.warn(String(error));
  const { tree } = current;
  const cwd = tree?.cwd ?? project.folder;
  const [engine, source, key, history] = await Promise.all([
    loadEngine(),
    cwd === undefined ? undefined : project.setup(cwd).catch(shrug),
    apiKey.get().catch(shrug),
    tree ? [] : pastSessions(project).catch(shrug),
  ]);
  const settings = source?.current.settings;
  const env = { ...process.env, ...source?.current.env };
  const needsKey = (settings?.provider ?? "anthropic") === "anthropic";
  return {
    hasFolder: project.folder !== undefined,
    hasKey: !needsKey || Boolean(key || env.ANTHROPIC_API_KEY || env.ANTHROPIC_AUTH_TOKEN),
    trusted: vscode.workspace.isTrusted,
    lacksCheck: settings !== undefined && !settings.checkCommand,
    defaults: settings && {
      model: settings.model,
      mode: settings.mode,
      permissionMode: settings.permissionMode,
      maxCostUsd: settings.maxCostUsd,
    },
    history: history ?? [],
    coldCacheUsd: tree && settings && awaitsResume(tree) ? engine.coldCacheCost(tree, settings) : undefined,
    comments: comments.counts,
  };
}
