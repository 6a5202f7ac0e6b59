import type { JournalEvent } from "./events.js";

/** How a remote agent's run ended. */
export type RemoteOutcome =
  | { status: "reported" | "silent" | "halted"; text: string }
  | { status: "failed"; reason: string; text: string };

/** What is recorded about a remote session before it is created. */
export interface RemoteSessionStart {
  /** Stored in the session's metadata, so that the session can be found if the create request got no response. */
  key: string;
  /** The URL of the service. */
  address: string;
  /** The local commit that the agent starts from. */
  source: string;
  /** The parentless commit that is uploaded: `source` without the files that are withheld. */
  sent: string;
  /** The tools whose calls wait for the local gate. */
  asks: string[];
}

/** One remote session of an agent. An agent that is resumed after its session was deleted gets another. */
export interface RemoteSession extends RemoteSessionStart {
  remoteId?: string;
  /** When the session was created. */
  attachedAt?: number;
  /** What is left of the agent's share of the cost cap. Nothing else may spend this. */
  heldUsd: number;
  /** The estimate that was charged for the time when the session could not be reached. */
  estimatedUsd: number;
  /** What was charged for running time and searches. */
  extrasUsd: number;
  /** How many of the remote session's events of each kind the journal has, so that none is recorded twice. */
  counts: Record<"requests" | "calls" | "results" | "compactions", number>;
  /** The commit that holds `source` plus the most recently imported changes. */
  fetched?: string;
  /** Set once the session has stopped and its changes have been imported. */
  outcome?: RemoteOutcome;
  /** All the agent's work has been imported, so the session can be deleted. */
  isSafe: boolean;
  /** The session will not be used again. */
  isClosed: boolean;
}

export interface Upload {
  /** The service's URL and a hash of the content. */
  key: string;
  fileId: string;
  at: number;
}

export interface RemoteState {
  /** Each service and network for which the user has agreed to uploads. */
  agreed: readonly string[];
  uploads: readonly Upload[];
  /** Each remote agent's latest session, by agent id. */
  postings: Readonly<Record<string, RemoteSession>>;
  /** Remote sessions that are still to be deleted. */
  litter: readonly string[];
}

export const noRemote: RemoteState = { agreed: [], uploads: [], postings: {}, litter: [] };

export type RemoteEvent =
  | { type: "remote.agreed"; terms: string }
  | { type: "remote.uploaded"; key: string; fileId: string }
  | ({ type: "remote.opening"; agentId: string } & RemoteSessionStart)
  | { type: "remote.attached"; agentId: string; remoteId: string }
  | { type: "remote.share"; agentId: string; heldUsd: number }
  | { type: "remote.asks"; agentId: string; asks: string[] }
  | { type: "remote.fetched"; agentId: string; commit?: string; outcome: RemoteOutcome; isSafe: boolean }
  /** Without `keep`, the remote session is to be deleted. */
  | { type: "remote.closed"; agentId: string; keep: boolean }
  /** A remote session or an uploaded file was deleted. */
  | { type: "remote.removed"; id: string };

export function foldRemote(state: RemoteState, event: JournalEvent): RemoteState {
  switch (event.type) {
    case "remote.agreed":
      return { ...state, agreed: [...state.agreed, event.terms] };
    case "remote.uploaded": {
      const { key, fileId, time } = event;
      return { ...state, uploads: [...state.uploads, { key, fileId, at: Date.parse(time) }] };
    }
    case "remote.removed":
      return {
        ...state,
        uploads: state.uploads.filter(({ fileId }) => fileId !== event.id),
        litter: state.litter.filter((id) => id !== event.id),
      };
    case "remote.opening": {
      const { type, time, agentId, ...terms } = event;
      const counts = { requests: 0, calls: 0, results: 0, compactions: 0 };
      const money = { heldUsd: 0, estimatedUsd: 0, extrasUsd: 0 };
      const session = { ...terms, ...money, counts, isSafe: false, isClosed: false };
      return { ...state, postings: { ...state.postings, [agentId]: session } };
    }
    default: {
      const agentId = "agentId" in event ? event.agentId : undefined;
      const session = agentId === undefined ? undefined : state.postings[agentId];
      const changes = session && foldSession(session, event);
      if (!changes || agentId === undefined) return state;
      const isToDelete = event.type === "remote.closed" && !event.keep;
      return {
        ...state,
        postings: { ...state.postings, [agentId]: { ...session, ...changes } },
        litter: isToDelete && session.remoteId ? [...state.litter, session.remoteId] : state.litter,
      };
    }
  }
}

function foldSession(session: RemoteSession, event: JournalEvent): Partial<RemoteSession> | undefined {
  const counted = (kind: keyof RemoteSession["counts"]): Partial<RemoteSession> => ({
    counts: { ...session.counts, [kind]: session.counts[kind] + 1 },
  });
  switch (event.type) {
    case "remote.attached":
      return { remoteId: event.remoteId, attachedAt: Date.parse(event.time) };
    case "remote.share":
      return { heldUsd: event.heldUsd };
    case "remote.asks":
      return { asks: event.asks };
    case "remote.fetched":
      return {
        fetched: event.commit ?? session.fetched,
        outcome: event.outcome,
        isSafe: event.isSafe,
        heldUsd: 0,
      };
    case "remote.closed":
      return { isClosed: true, heldUsd: 0 };
    case "message.delivered":
      return { outcome: undefined, isSafe: false };
    case "request.ended": {
      const { costUsd, estimated, aside } = event;
      const heldUsd = Math.max(0, session.heldUsd - costUsd);
      if (estimated) return { heldUsd, estimatedUsd: session.estimatedUsd + costUsd };
      return aside
        ? { heldUsd, extrasUsd: session.extrasUsd + costUsd }
        : { heldUsd, ...counted("requests") };
    }
    case "tool.started":
      return counted("calls");
    case "tool.ended":
      return counted("results");
    case "agent.compacted":
      return counted("compactions");
    default:
      return undefined;
  }
}

/** The part of the cap that remote agents may still spend without asking. */
export function heldRemotely({ postings }: RemoteState): number {
  return Object.values(postings).reduce((sum, { heldUsd }) => sum + heldUsd, 0);
}
