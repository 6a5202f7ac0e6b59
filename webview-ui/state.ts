import { createContext } from "preact";
import { COORDINATOR } from "../src/protocol/agent.js";
import { foldTree } from "../src/protocol/fold.js";
import {
  emptyDraft,
  type SessionChoices,
  type Draft,
  type Streamed,
  type WindowState,
  type ToSidebar,
} from "../src/protocol/sidebar.js";
import type { Entry } from "../src/protocol/transcript.js";
import type { Tree } from "../src/protocol/tree.js";

/** What the user has done in the sidebar, which outlives the webview. */
export interface SavedState {
  /** The session that `page` and the drafts to subagents belong to. Agents of different sessions have the same ids. */
  sessionId?: string;
  /** The agent whose page is open. Absent on the overview. */
  page?: string;
  /** By recipient. */
  drafts: Record<string, Draft>;
  choices: Partial<SessionChoices>;
}

export interface Conversation {
  agentId: string;
  entries: readonly Entry[];
  streamed: Streamed;
}

export interface State {
  kept: SavedState;
  /** Absent until the host has answered. */
  windowState?: WindowState;
  tree?: Tree;
  conversation?: Conversation;
  /** Incremented each time that the host asks to focus the message box. */
  focusRequests: number;
}

export type Change =
  | ToSidebar
  | { type: "open"; page: string | undefined }
  | { type: "write"; to: string; draft: Draft }
  | { type: "choose"; choices: Partial<SessionChoices> };

/** Gives the tree to the few parts of a conversation that need it, so that the rest are not re-rendered. */
export const TreeContext = createContext<Tree | undefined>(undefined);

export function initialState(kept: SavedState = { drafts: {}, choices: {} }): State {
  return { kept, focusRequests: 0 };
}

export function reduce(state: State, change: Change): State {
  const keep = (kept: Partial<SavedState>): State => ({ ...state, kept: { ...state.kept, ...kept } });
  switch (change.type) {
    case "snapshot": {
      const { tree } = change;
      const { sessionId, page, drafts } = state.kept;
      const isSame = !tree || tree.sessionId === sessionId;
      const elsewhere = {
        sessionId: tree?.sessionId,
        page: undefined,
        drafts: { [COORDINATOR]: drafts[COORDINATOR] ?? emptyDraft },
      };
      return { ...keep(isSame ? { page: tree && page } : elsewhere), tree, conversation: undefined };
    }
    case "events":
      return { ...state, tree: state.tree && change.events.reduce(foldTree, state.tree) };
    case "conversation": {
      const { agentId, fresh, streamed } = change;
      const earlier = fresh ? [] : (state.conversation?.entries ?? []);
      const entries = change.entries.length > 0 ? [...earlier, ...change.entries] : earlier;
      return { ...state, conversation: { agentId, entries, streamed } };
    }
    case "windowState":
      return { ...state, windowState: change.windowState };
    case "compose": {
      const { to } = change;
      const drafts = {
        ...state.kept.drafts,
        [to]: joinDrafts(state.kept.drafts[to] ?? emptyDraft, change.draft),
      };
      const page = to === COORDINATOR ? undefined : to;
      return { ...keep({ drafts, page }), focusRequests: state.focusRequests + 1 };
    }
    case "open":
      return keep({ page: change.page });
    case "write":
      return keep({ drafts: { ...state.kept.drafts, [change.to]: change.draft } });
    case "choose":
      return keep({ choices: { ...state.kept.choices, ...change.choices } });
    case "completions":
      return state;
  }
}

function joinDrafts(a: Draft, b: Draft): Draft {
  return {
    text: [...new Set([a.text, b.text])].filter(Boolean).join("\n"),
    images: [...a.images, ...b.images],
    attachments: [...a.attachments, ...b.attachments],
  };
}
