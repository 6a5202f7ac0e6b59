import type { JournalEvent } from "./events.js";
import { hasSucceeded, type Landing, type LandingState } from "./landing.js";

export const noLanding: LandingState = {
  changes: {},
  leftOut: {},
  leftBehind: {},
  earlier: {},
  discarded: {},
  landed: [],
  landings: [],
  checkpoints: [],
};

const KEPT_LANDINGS = 20;

/** Updates the landing state for one journal event. */
export function foldLanding(state: LandingState, event: JournalEvent): LandingState {
  const amend = (landingId: string, changes: Partial<Landing>): LandingState => ({
    ...state,
    landings: state.landings.map((one) => (one.landingId === landingId ? { ...one, ...changes } : one)),
  });
  switch (event.type) {
    case "worktree.changed": {
      const { agentId, base, tip, files } = event;
      const leftBehind = event.leftBehind
        ? { ...state.leftBehind, [agentId]: event.leftBehind }
        : without(state.leftBehind, [agentId]);
      if (files.length === 0) return { ...state, leftBehind, changes: without(state.changes, [agentId]) };
      const changes = { ...state.changes, [agentId]: { base, tip, files } };
      return { ...state, leftBehind, changes, landed: state.landed.filter((id) => id !== agentId) };
    }
    case "agent.moved": {
      const branch = event.worktree?.branch;
      if (branch)
        return branch in state.earlier ? { ...state, earlier: without(state.earlier, [branch]) } : state;
      const gone = [event.agentId];
      return { ...state, changes: without(state.changes, gone), leftBehind: without(state.leftBehind, gone) };
    }
    case "worktree.earlier": {
      const { type, time, branch, ...work } = event;
      const earlier =
        work.files.length > 0 ? { ...state.earlier, [branch]: work } : without(state.earlier, [branch]);
      return { ...state, earlier };
    }
    case "attempts.dispatched":
      return { ...state, alternatives: { ...state.alternatives, [event.agentId]: event.jobId } };
    case "worktree.leftOut":
      return { ...state, leftOut: { ...state.leftOut, [event.agentId]: event.paths } };
    case "worktree.discarded":
      return {
        ...state,
        changes: event.branch in state.earlier ? state.changes : without(state.changes, [event.agentId]),
        earlier: without(state.earlier, [event.branch]),
        discarded: { ...state.discarded, [event.agentId]: event.branch },
      };
    case "worktree.restored":
      return { ...state, discarded: without(state.discarded, [event.agentId]) };
    case "landing.started": {
      const { type, time, ...landing } = event;
      const landings = [...state.landings, { ...landing, step: "merging" as const }];
      const check = landing.by === "user" && !landing.anyway ? landing.check : state.check;
      return { ...state, landings: landings.slice(-KEPT_LANDINGS), ...(check !== state.check && { check }) };
    }
    case "landing.progressed":
      return amend(event.landingId, { step: event.step });
    case "landing.ended": {
      const { landingId, outcome, agentIds } = event;
      if (!hasSucceeded(outcome)) return amend(landingId, { outcome });
      return {
        ...amend(landingId, { outcome }),
        changes: without(state.changes, agentIds),
        landed: [...new Set([...state.landed, ...agentIds])],
      };
    }
    case "landing.sentBack":
      return amend(event.landingId, { sentBack: true });
    case "landing.undone":
      return {
        ...amend(event.landingId, { undone: true }),
        landed: state.landed.filter((id) => !event.agentIds.includes(id)),
      };
    case "checkpoint.taken": {
      const checkpoint = { commit: event.commit, label: event.label, at: Date.parse(event.time) };
      return { ...state, checkpoints: [...state.checkpoints, checkpoint] };
    }
    default:
      return state;
  }
}

function without<T>(record: Readonly<Record<string, T>>, keys: string[]): Record<string, T> {
  return Object.fromEntries(Object.entries(record).filter(([key]) => !keys.includes(key)));
}
