// The engine's API: what the editor, the CLI and other programs use.
export { coldCacheCost } from "../kernel/budget/cap.js";
export { listDefinitions } from "../kernel/session/built-in-agents.js";
export { UsageError } from "../platform/errors.js";
export type { Settings } from "../kernel/setup/settings.js";
export type { Definition, Problem, Setup } from "../kernel/setup/setup.js";
export { changesBetween, fileAt } from "../platform/git/changes.js";
export { Git } from "../platform/git/git.js";
export { openGit } from "./project.js";
export { listFiles } from "./project-files.js";
export { SessionGroup } from "./session-group.js";
export { SessionInUse } from "./session-store.js";
export { openWorktreeStore } from "../features/worktrees/index.js";
export { listWorkflows } from "../features/workflows/index.js";
export type { Command } from "../protocol/commands.js";
export type { SkeinApi } from "../protocol/editor-api.js";
export type { JournalEvent, LiveEvent } from "../protocol/events.js";
export { foldTree } from "../protocol/fold.js";
export type { Session } from "../protocol/session.js";
export { emptyTree, type AgentNode, type Tree } from "../protocol/tree.js";
export { checkPermission } from "./check-permission.js";
export { demoOptions, loadDemo, type Demo } from "./demo.js";
export { openMcpServers, type ProjectServers } from "./mcp-servers.js";
export { resumeSession, startSession } from "./open-session.js";
export type { EditorLink, SessionOptions } from "./options.js";
export type { ProjectOptions } from "../kernel/setup/setup.js";
export { prepareInit, type ProjectTrial } from "../features/init/index.js";
export * from "./landing.js";
export {
  createAgentFile,
  homesOf,
  openSetup,
  saveProvider,
  settingsJsonSchema,
  trustFolder,
  UnreadableFile,
  type OpenSetup,
  type SetupOptions,
} from "../features/config/index.js";
export { probeEndpoint } from "./doctor.js";
export { readTranscript, recentMessages } from "./stored-conversations.js";
export { listModelChoices } from "./models.js";
export type { ModelChoice, ModelChoices, ProviderChoice } from "../protocol/models.js";
export { MissingKey, modelStatus } from "../features/models/index.js";
export {
  listSessions,
  pruneSessions,
  readEvents,
  repairSession,
  sessionFolder,
  type Repair,
  type SessionSummary,
} from "./stored-sessions.js";
