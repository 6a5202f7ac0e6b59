// The engine's API: what the editor, the CLI and other programs use.
export { coldCacheCost } from "../core/budget/cap.js";
export { listDefinitions } from "../core/dispatch/built-ins.js";
export { UsageError } from "../core/errors.js";
export type { Settings } from "../core/setup/settings.js";
export type { Definition, Problem, Setup } from "../core/setup/setup.js";
export { changesBetween, fileAt } from "../node/git/changes.js";
export { Git } from "../node/git/git.js";
export { SessionInUse } from "../node/storage/session-store.js";
export { openWorktreeStore } from "../node/worktrees/store.js";
export type { Command } from "../protocol/commands.js";
export type { SkeinApi } from "../protocol/editor-api.js";
export type { JournalEvent, LiveEvent } from "../protocol/events.js";
export { foldTree } from "../protocol/fold.js";
export type { Session } from "../protocol/session.js";
export { emptyTree, type AgentNode, type Tree } from "../protocol/tree.js";
export { checkPermission } from "./check.js";
export { demoOptions, loadDemo, type Demo } from "./demo.js";
export { resumeSession, startSession } from "./open-session.js";
export type { EditorLink, ProjectOptions, SessionOptions } from "./options.js";
export { prepareInit, type ProjectTrial } from "./parts/init.js";
export * from "./parts/landing-project.js";
export * from "./parts/setup.js";
export { probeEndpoint } from "./probe.js";
export { MissingKey } from "./project.js";
export {
  listSessions,
  pruneSessions,
  readEvents,
  repairSession,
  sessionFolder,
  type Repair,
  type SessionSummary,
} from "./stored-sessions.js";
