import * as vscode from "vscode";
import type { SkeinApi } from "../../protocol/editor-api.js";
import { logEvents } from "./session/log.js";
import { showNotifications } from "./alerts/notifications.js";
import { PermissionDialogs } from "./alerts/permission-dialogs.js";
import { showStatus } from "./sidebar/status-bar.js";
import { registerCommands } from "./commands/table.js";
import { Documents } from "./window/documents.js";
import { Reporter } from "./window/reporter.js";
import { ReviewComments } from "./review/comments.js";
import { diffCommands } from "./review/diffs.js";
import { landingCommands } from "./review/landing.js";
import { Revisions } from "./review/revisions.js";
import { forgetRemovedWorktrees, recoverLostFolders, worktreeCommands } from "./review/worktree-folders.js";
import { CurrentSession } from "./session/window-sessions.js";
import { dispatchCommands } from "./commands/sessions.js";
import { editorCommands, offerQuickFix } from "./commands/from-editor.js";
import { historyCommands } from "./session/history.js";
import { greetNewcomer } from "./session/npm-start.js";
import { steeringCommands } from "./session/steering.js";
import { ApiKey } from "./window/api-key.js";
import { setupCommands } from "./setup/commands.js";
import { initProject } from "./commands/init.js";
import { showProblems } from "./window/problems.js";
import { Project } from "./window/project.js";
import { Sidebar } from "./sidebar/sidebar.js";
import { Storage } from "./window/storage.js";
import { Timeline } from "./sidebar/timeline.js";

/** The editor calls `deactivate` with no arguments, so this one thing lives outside `activate`. */
let suspend: (() => Promise<unknown>) | undefined;

export function activate(context: vscode.ExtensionContext): SkeinApi {
  const own = <T extends vscode.Disposable>(thing: T): T => {
    context.subscriptions.push(thing);
    return thing;
  };
  const log = own(vscode.window.createOutputChannel("Skein", { log: true }));
  const reporter = new Reporter(log);
  const storage = new Storage(context.globalStorageUri.fsPath);
  const apiKey = new ApiKey(context.secrets);
  const project = own(new Project(reporter));
  const current = own(new CurrentSession({ storage, project, apiKey, reporter }));
  const documents = own(new Documents());
  own(new Revisions(current));
  const comments = own(new ReviewComments(current, storage));
  const sidebar = own(
    new Sidebar({ root: context.extensionUri, current, project, apiKey, comments, reporter }),
  );
  const timeline = own(new Timeline(context.extensionUri, current, reporter));
  const dialogs = own(new PermissionDialogs(current, sidebar, documents, reporter));

  own(
    registerCommands(reporter, {
      ...dispatchCommands(current, project, sidebar),
      ...editorCommands(sidebar, project),
      ...steeringCommands(current),
      ...historyCommands(current, project, sidebar),
      ...diffCommands(current, project, documents),
      ...worktreeCommands(current, storage),
      ...landingCommands(current, project),
      ...setupCommands(current, project, apiKey),
      ...comments.commands,
      init: () => initProject(project, documents),
      openTimeline: () => timeline.show(),
      openRequest: ({ requestId }) => dialogs.showWhole(requestId),
      showLog: () => log.show(),
    }),
  );
  own(logEvents(current, log));
  own(showStatus(current, sidebar));
  own(showNotifications(current, sidebar, reporter));
  own(showProblems(project, reporter));
  own(forgetRemovedWorktrees(current));
  own(offerQuickFix());

  reporter.run(() => comments.restore());
  suspend = () => current.suspend();
  reporter.run(async () => {
    await recoverLostFolders(storage);
    await current.carryOn();
    await greetNewcomer(storage, current, project, sidebar);
  });

  return {
    version: 1,
    async dispatch(task, { cwd, ...choices } = {}) {
      if (!task.trim()) throw new Error("The task is empty. Say what should be done.");
      const session = await current.start(cwd ?? project.requireFolder(), choices);
      await session.send({ type: "message", text: task });
      return session;
    },
    get session() {
      return current.session;
    },
    onEvent: current.onEvent,
  };
}

export function deactivate(): Promise<unknown> | undefined {
  return suspend?.();
}
