import type { JournalEvent } from "./events.js";

/** How a remote agent's run came out. */
export type RemoteOutcome =
  | { status: "reported" | "silent" | "halted"; text: string }
  | { status: "failed"; reason: string; text: string };

/** What is fixed about a posting before its remote session is made. */
export interface PostingTerms {
  /** In the remote session's metadata, to find one whose creation was never answered. */
  key: string;
  /** The service that it is on. */
  address: string;
  /** The local commit that it starts from. */
  source: string;
  /** The parentless commit that is uploaded: `source` without the files that are withheld. */
  sent: string;
  /** The tools whose calls wait there for the gate here. */
  asks: string[];
}

/** One remote session of an agent. An agent that is resumed after its session was deleted gets another. */
export interface Posting extends PostingTerms {
  remoteId?: string;
  /** When its remote session was made. */
  attachedAt?: number;
  /** What is left of its share of the cap. Nothing else may spend this. */
  heldUsd: number;
  /** What it was charged for the time when it could not be reached. */
  estimatedUsd: number;
  /** What it was charged for running time and searches. */
  extrasUsd: number;
  /** How many of the remote session's events of each kind the journal has, so that none is recorded twice. */
  counts: Record<"requests" | "calls" | "results" | "compactions", number>;
  /** `source` with the changes that last came back. */
  fetched?: string;
  /** Set once it has come to rest and its changes have been fetched. */
  outcome?: RemoteOutcome;
  /** All its work is here, so its remote session can go. */
  isSafe: boolean;
  /** Its remote session is of no more use. */
  isClosed: boolean;
}

export interface Upload {
  /** Says where it is and what it holds. */
  key: string;
  fileId: string;
  at: number;
}

export interface RemoteState {
  /** The terms on which the user has agreed to uploads. */
  agreed: readonly string[];
  uploads: readonly Upload[];
  /** Each remote agent's latest posting. */
  postings: Readonly<Record<string, Posting>>;
  /** Remote sessions that are still to be deleted. */
  litter: readonly string[];
}

export const noRemote: RemoteState = { agreed: [], uploads: [], postings: {}, litter: [] };

export type RemoteEvent =
  | { type: "remote.agreed"; terms: string }
  | { type: "remote.uploaded"; key: string; fileId: string }
  | ({ type: "remote.opening"; agentId: string } & PostingTerms)
  | { type: "remote.attached"; agentId: string; remoteId: string }
  | { type: "remote.share"; agentId: string; heldUsd: number }
  | { type: "remote.asks"; agentId: string; asks: string[] }
  | { type: "remote.fetched"; agentId: string; commit?: string; outcome: RemoteOutcome; isSafe: boolean }
  /** Without `keep`, its remote session is to be deleted. */
  | { type: "remote.closed"; agentId: string; keep: boolean }
  /** A remote session or an upload. */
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
      const posting = { ...terms, ...money, counts, isSafe: false, isClosed: false };
      return { ...state, postings: { ...state.postings, [agentId]: posting } };
    }
    default: {
      const agentId = "agentId" in event ? event.agentId : undefined;
      const posting = agentId === undefined ? undefined : state.postings[agentId];
      const changes = posting && foldPosting(posting, event);
      if (!changes || agentId === undefined) return state;
      const isLitter = event.type === "remote.closed" && !event.keep;
      return {
        ...state,
        postings: { ...state.postings, [agentId]: { ...posting, ...changes } },
        litter: isLitter && posting.remoteId ? [...state.litter, posting.remoteId] : state.litter,
      };
    }
  }
}

function foldPosting(posting: Posting, event: JournalEvent): Partial<Posting> | undefined {
  const counted = (kind: keyof Posting["counts"]): Partial<Posting> => ({
    counts: { ...posting.counts, [kind]: posting.counts[kind] + 1 },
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
        fetched: event.commit ?? posting.fetched,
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
      const heldUsd = Math.max(0, posting.heldUsd - costUsd);
      if (estimated) return { heldUsd, estimatedUsd: posting.estimatedUsd + costUsd };
      return aside
        ? { heldUsd, extrasUsd: posting.extrasUsd + costUsd }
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
