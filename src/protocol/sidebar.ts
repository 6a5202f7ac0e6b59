/** The messages between the extension and its webviews. */
import type { Image, PermissionMode } from "./agent.js";
import type { Command } from "./commands.js";
import type { JournalEvent, SessionConfig } from "./events.js";
import type { OpenSession } from "./session-list.js";
import type { Entry } from "./transcript.js";
import type { Tree } from "./tree.js";

/** What the user may choose when dispatching. */
export type SessionChoices = Pick<SessionConfig, "model" | "mode" | "permissionMode" | "maxCostUsd">;

export const permissionModeWords: Record<PermissionMode, string> = {
  default: "Ask",
  acceptEdits: "Accept edits",
  plan: "Plan only",
  dontAsk: "Deny without asking",
  bypassPermissions: "Never ask",
};

/** A message as it is being written. */
export interface Draft {
  text: string;
  images: Image[];
  /** Extra context, such as the editor's selection. The label is shown; the text goes to the model. */
  attachments: { label: string; text: string }[];
}

export const emptyDraft: Draft = { text: "", images: [], attachments: [] };

export interface PastSession {
  id: string;
  title: string;
  cwd: string;
  status: Tree["status"];
  costUsd: number;
  estimatedUsd: number;
  costUnknown?: boolean;
  agents: number;
  updatedAt: number;
  inUse: boolean;
}

/** What the sidebar shows besides the session. */
export interface WindowState {
  hasFolder: boolean;
  /** The folders to choose from. Absent if the window has only one. */
  folders?: { name: string; path: string }[];
  /** A key is stored or in the environment, or the provider needs none. */
  hasKey: boolean;
  /** How many language models the editor offers. They are counted only if there is no key. */
  editorModels?: number;
  /** The provider that "sonnet" and the like mean, if it is not one of Claude's. */
  usualProvider?: string;
  trusted: boolean;
  /** The settings have been read, and name no check. */
  lacksCheck: boolean;
  /** Absent until a folder has been chosen and its settings have been read. */
  defaults?: SessionChoices;
  history: PastSession[];
  /** What it would cost the open session's agents to fill the cache again. */
  coldCacheUsd?: number;
  /** Review comments that have not been sent, by agent. */
  comments: Record<string, number>;
}

/** The reply that is streaming now. */
export interface Streamed {
  text: string;
  thinking: string;
}

export interface Completion {
  /** Replaces the word at the caret, including its `@` or `/`. */
  text: string;
  kind: "file" | "folder" | "agent" | "command";
  detail?: string;
}

/** The tabs of the wide view. The conversation is one only where there is no room for it beside the others. */
export type Pane = "Conversation" | "Changes" | "Timeline";

export type ToSidebar =
  /** The session on screen. `open` has the ids of all the window's sessions. */
  | { type: "snapshot"; tree: Tree | undefined; open?: string[] }
  | { type: "sessions"; sessions: OpenSession[] }
  | { type: "events"; events: JournalEvent[] }
  /** More of the watched agent's conversation, or with `fresh` all of it. */
  | { type: "conversation"; agentId: string; fresh: boolean; entries: Entry[]; streamed: Streamed }
  | { type: "windowState"; windowState: WindowState }
  /** Adds to an agent's message box, and puts the caret there. The session is the one on screen unless it is named. */
  | { type: "compose"; to: string; draft: Draft; sessionId?: string }
  | { type: "completions"; word: string; completions: Completion[] }
  | { type: "choose"; choices: Partial<SessionChoices> }
  | { type: "showPane"; pane: Pane; expanded?: boolean }
  /** The journal, from the event numbered `from`. */
  | { type: "timeline"; sessionId: string; from: number; events: JournalEvent[] }
  /** Without `text`, the patch could not be read or is too long. */
  | { type: "patch"; tip: string; path: string; text?: string };

/** What a command of the editor acts on. A command asks for whatever is missing. */
export interface CommandTarget {
  agentId?: string;
  path?: string;
  line?: number;
  requestId?: string;
  provider?: string;
  sessionId?: string;
  branch?: string;
  landingId?: string;
}

/** The editor's commands that the sidebar may run, without their `skein.` prefix. */
export const sidebarActions = [
  "demo",
  "init",
  "setApiKey",
  "chooseModel",
  "openFolder",
  "manageTrust",
  "openSession",
  "newSession",
  "closeSession",
  "openProject",
  "openScript",
  "saveWorkflow",
  "raiseCap",
  "showLog",
  "openFile",
  "openRequest",
  "openDiff",
  "openCombinedDiff",
  "openWorktree",
  "sendComments",
  "discard",
  "land",
  "undo",
  "installDependencies",
  "showLanding",
  "compareAttempts",
  "includeEdits",
  "openPullRequest",
  "copyPullRequest",
] as const;
export type SidebarAction = (typeof sidebarActions)[number];

/** Whether the sidebar has keyboard focus and, if so, whether the user is typing or pointing there. */
export type KeyboardUse = "elsewhere" | "busy" | "idle";

export type FromSidebar =
  /** `windowId` outlives a reload, and differs between windows. */
  | { type: "ready"; windowId?: string }
  | { type: "keyboard"; use: KeyboardUse }
  /** Only this agent's conversation is sent. */
  | { type: "watch"; agentId: string }
  /** What the user has changed in the pickers for the next session. */
  | { type: "choose"; choices: Partial<SessionChoices>; folder?: string }
  | { type: "watchTimeline"; isShown: boolean }
  | { type: "readPatch"; agentId: string; path: string }
  /** With no `sessionId`, it starts a session. */
  | { type: "submit"; sessionId?: string; to: string; draft: Draft }
  | { type: "command"; sessionId?: string; command: Command }
  | { type: "select"; sessionId: string }
  | { type: "action"; action: SidebarAction; target: CommandTarget }
  | { type: "complete"; word: string };
