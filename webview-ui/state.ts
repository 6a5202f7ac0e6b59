import { createContext } from "preact";
import { COORDINATOR } from "../src/protocol/agent.js";
import { foldTree } from "../src/protocol/fold.js";
import type { OpenSession } from "../src/protocol/session-list.js";
import {
  emptyDraft,
  type Pane,
  type SessionChoices,
  type Draft,
  type Streamed,
  type WindowState,
  type ToSidebar,
} from "../src/protocol/sidebar.js";
import type { Entry } from "../src/protocol/transcript.js";
import type { Tree } from "../src/protocol/tree.js";

/** Where the user is in one session. Agents of different sessions have the same ids. */
interface Place {
  /** The agent whose page is open. Absent on the overview. */
  page?: string;
  /** By recipient. */
  drafts: Record<string, Draft>;
}

/** What the user has ticked or typed on a card, and not yet sent. */
export interface Answer {
  picked: string[];
  words: string;
}

/** What the user has done in a view, which outlives the webview. */
export interface SavedState extends Place {
  /** The session on screen. Absent on the page that starts one. */
  sessionId?: string;
  /** The places in the other sessions. The key of the page that starts a session is empty. */
  elsewhere?: Record<string, Place>;
  answers?: Record<string, Answer>;
  choices: Partial<SessionChoices>;
  /** The folder for the next session, in a window that has several. */
  folder?: string;
  /** The wide view's tab. With `expanded`, it also takes the conversation's room. */
  pane?: Pane;
  expanded?: boolean;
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
  sessions: readonly OpenSession[];
  tree?: Tree;
  conversation?: Conversation;
  /** Incremented each time that the host asks to focus the message box. */
  focusRequests: number;
}

export type Change =
  | ToSidebar
  | { type: "open"; page: string | undefined }
  | { type: "write"; to: string; draft: Draft }
  | { type: "answer"; key: string; answer: Answer | undefined }
  | { type: "chooseFolder"; folder: string };

/** Gives the tree to the few parts of a conversation that need it, so that the rest are not re-rendered. */
export const TreeContext = createContext<Tree | undefined>(undefined);

const NEW_SESSION = "";
/** An answer whose request was withdrawn is never sent, so only the latest few are kept. */
const KEPT_ANSWERS = 20;

export function initialState(kept: SavedState = { drafts: {}, choices: {} }): State {
  return { kept, sessions: [], focusRequests: 0 };
}

export function reduce(state: State, change: Change): State {
  const keep = (kept: Partial<SavedState>): State => ({ ...state, kept: { ...state.kept, ...kept } });
  switch (change.type) {
    case "snapshot": {
      const { tree, open = [] } = change;
      return { ...keep(moveTo(state.kept, tree, open)), tree, conversation: undefined };
    }
    case "sessions":
      return { ...state, sessions: change.sessions };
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
      const { kept } = state;
      const { to, draft, sessionId = kept.sessionId } = change;
      if (sessionId !== undefined && sessionId !== kept.sessionId)
        return keep({
          elsewhere: { ...kept.elsewhere, [sessionId]: withDraft(kept.elsewhere?.[sessionId], to, draft) },
        });
      const { drafts } = withDraft(kept, to, draft);
      const page = to === COORDINATOR ? undefined : to;
      return { ...keep({ drafts, page }), focusRequests: state.focusRequests + 1 };
    }
    case "open":
      return keep({ page: change.page });
    case "showPane":
      return keep({ pane: change.pane, expanded: change.expanded ?? state.kept.expanded });
    case "write":
      return keep({ drafts: { ...state.kept.drafts, [change.to]: change.draft } });
    case "answer": {
      const { key, answer } = change;
      const others = Object.entries(state.kept.answers ?? {}).filter(([other]) => other !== key);
      const answers = answer ? [...others, [key, answer] as const] : others;
      return keep({ answers: Object.fromEntries(answers.slice(-KEPT_ANSWERS)) });
    }
    case "choose":
      return keep({ choices: { ...state.kept.choices, ...change.choices } });
    case "chooseFolder":
      return keep({ folder: change.folder });
    case "completions":
    case "timeline":
    case "patch":
      return state;
  }
}

/**
 * Puts the place in one session aside, and takes up that in another. What was being written to the coordinator of a
 * session that has closed goes to the box for a new session, and follows the user into the session that starts next.
 */
function moveTo(kept: SavedState, tree: Tree | undefined, open: string[]): Partial<SavedState> {
  const { sessionId: from = NEW_SESSION, page, drafts } = kept;
  const to = tree?.sessionId ?? NEW_SESSION;
  if (to === from) return {};
  const places = new Map(Object.entries({ ...kept.elsewhere, [from]: { page, drafts } }));
  const merge = (source: string, target: string): void => {
    const draft = places.get(source)?.drafts[COORDINATOR];
    places.delete(source);
    if (draft) places.set(target, withDraft(places.get(target), COORDINATOR, draft));
  };
  for (const id of [...places.keys()])
    if (id !== NEW_SESSION && id !== to && !open.includes(id)) merge(id, NEW_SESSION);
  if (tree?.status === "new") merge(NEW_SESSION, to);
  const place = places.get(to);
  places.delete(to);
  const elsewhere = Object.fromEntries(places);
  return { sessionId: tree?.sessionId, page: place?.page, drafts: place?.drafts ?? {}, elsewhere };
}

function withDraft(place: Place | undefined, to: string, added: Draft): Place {
  const { text, images, attachments } = place?.drafts[to] ?? emptyDraft;
  const draft = {
    text: [...new Set([text, added.text])].filter(Boolean).join("\n"),
    images: [...images, ...added.images],
    attachments: [...attachments, ...added.attachments],
  };
  return { page: place?.page, drafts: { ...place?.drafts, [to]: draft } };
}
