import * as vscode from "vscode";
import type { SkeinApi } from "../../protocol/editor-api.js";
import type { JournalEvent } from "../../protocol/events.js";
import { showNotifications } from "./alerts/notifications.js";
import { PermissionDialogs, showRequest } from "./alerts/permission-dialogs.js";
import { attemptsCommands } from "./commands/attempts.js";
import { configurationCommands, showRules } from "./commands/configuration.js";
import { editorCommands, offerQuickFix } from "./commands/from-editor.js";
import { initProject } from "./commands/init.js";
import { showMcpServers } from "./commands/mcp-servers.js";
import { beginFromNpmStart, launchCommands } from "./commands/sessions.js";
import { registerCommands } from "./commands/register.js";
import { watchLanguageModels } from "./session/language-models.js";
import { modelCommands } from "./models/picker.js";
import { runWorkflow, workflowCommands } from "./commands/workflows.js";
import { ReviewComments } from "./review/comments.js";
import { diffCommands } from "./review/diff-commands.js";
import { landingCommands } from "./review/landing.js";
import { OpenReviews } from "./review/open-reviews.js";
import { pullRequestCommands } from "./review/pull-requests.js";
import {
  openWorktree,
  recoverLostFolders,
  removeGoneWorktreeFolder,
  WORKTREE_REMOVALS,
} from "./review/worktree-folders.js";
import { steeringCommands } from "./session/steering-commands.js";
import { exportSession } from "./session/export.js";
import { logEvents } from "./session/log.js";
import { WindowSessions } from "./session/window-sessions.js";
import { Sidebar } from "./sidebar/sidebar.js";
import { showStatus } from "./sidebar/status-bar.js";
import { showProblems } from "./window/problems.js";
import { Project } from "./window/project.js";
import { Reporter } from "./window/reporter.js";
import { Storage } from "./window/storage.js";

/** The editor calls `deactivate` with no arguments, so this is the one thing kept outside `activate`. */
let suspend: (() => Promise<unknown>) | undefined;

export function activate(context: vscode.ExtensionContext): SkeinApi {
  const reporter = new Reporter(context);
  const storage = new Storage(context.globalStorageUri.fsPath);
  const project = new Project(context, reporter);
  const sessions = new WindowSessions(context, storage, project, reporter);
  const reviews = new OpenReviews(context, { sessions, project, storage, reporter });
  const comments = new ReviewComments(context, { sessions, project, storage, reporter }, reviews);
  const sidebar = new Sidebar(context, { sessions, project, comments, reporter, window: storage.window });
  reviews.watchKeyboard(sidebar);
  const dialogs = new PermissionDialogs(sessions, sidebar, reporter);
  const events = new vscode.EventEmitter<JournalEvent>();

  // What is attached to a session here is disposed when that session closes.
  sessions.onOpen((session) => {
    reporter.run(() => Promise.all([reviews.track(session), comments.restore(session)]));
    dialogs.follow(session);
    logEvents(session, reporter.log);
    showNotifications(session, sidebar, reporter);
    session.onEvent(({ type }) => WORKTREE_REMOVALS.includes(type) && removeGoneWorktreeFolder());
    session.onEvent((event) => session === sessions.current && events.fire(event));
  });

  context.subscriptions.push(
    ...registerCommands(
      sessions,
      reporter,
      {
        ...launchCommands(sessions, project, sidebar),
        ...attemptsCommands(sessions, project, sidebar),
        ...editorCommands(sidebar, project),
        ...configurationCommands(project),
        ...modelCommands(project, sessions, sidebar),
        mcpServers: () => showMcpServers(project),
        init: () => initProject(project, reporter),
        showRules: () => showRules(project, sessions.current),
        addComment: (reply: vscode.CommentReply) => comments.add(reply),
        deleteComment: (thread: vscode.CommentThread) => comments.remove([thread]),
        addCommentAndSend: (reply: vscode.CommentReply) => comments.add(reply, true),
        runWorkflow: () => runWorkflow(project, sidebar, reporter),
        openWideView: () => sidebar.openWide(),
        showLog: () => reporter.log.show(),
      },
      {
        ...steeringCommands,
        ...diffCommands(reviews, reporter),
        ...workflowCommands(reporter),
        ...landingCommands(project),
        ...pullRequestCommands(project),
        openWorktree: (session, { agentId }) =>
          openWorktree(session, agentId, storage, () => sessions.suspend()),
        sendComments: (session, { agentId }) => comments.send(session, agentId),
        openRequest: (session, { requestId }) => showRequest(session, requestId, reporter),
        openTimeline: () => sidebar.openWide({ pane: "Timeline", expanded: true }),
        closeSession: (session) => sessions.close(session),
        openProject: ({ tree }) =>
          vscode.commands.executeCommand("vscode.openFolder", vscode.Uri.file(tree.cwd), {
            forceNewWindow: true,
          }),
        exportSession,
      },
    ),
    showStatus(sessions, sidebar),
    showProblems(project, reporter),
    vscode.workspace.onDidChangeWorkspaceFolders(removeGoneWorktreeFolder),
    offerQuickFix(),
    watchLanguageModels(),
  );

  suspend = () => sessions.suspend();
  reporter.run(async () => {
    await recoverLostFolders(storage);
    await sessions.resumeAfterReload();
    await beginFromNpmStart(storage, sessions, project, sidebar);
  });

  return {
    version: 1,
    async dispatch(task, { cwd, ...choices } = {}) {
      if (!task.trim()) throw new Error("The task is empty. Say what should be done.");
      const { engine } = await sessions.start(cwd ?? project.requireFolder(), choices);
      await engine.send({ type: "message", text: task });
      return engine;
    },
    get session() {
      return sessions.current?.engine;
    },
    get sessions() {
      return sessions.all.map(({ engine }) => engine);
    },
    onEvent: events.event,
  };
}

export function deactivate(): Promise<unknown> | undefined {
  return suspend?.();
}
