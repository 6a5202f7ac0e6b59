/** What there is to review, and what a landing or an undo would do. */
import { plural } from "./format.js";
import {
  describeConflict,
  describeLeftBehind,
  someOf,
  type Comparison,
  type Conflict,
  type FileChange,
  type LeftBehind,
} from "./landing.js";
import { findAgent, labelOfId, type Tree } from "./tree.js";

/** What landing some branches would change now. Where they conflict, the files of `tip` have markers. */
export interface Review extends Comparison {
  branches: string[];
  /** What each branch adds to those before it. */
  steps: { branch: string; before: string; after: string }[];
  conflicts: Conflict[];
  /** Both are keyed by branch. */
  leftOut: Record<string, string[]>;
  leftBehind: Record<string, LeftBehind[]>;
  /** Anything else to know first, such as uncommitted changes that the landing takes away. */
  notes: string[];
  /** Why the landing would be refused now. */
  refusal?: string;
}

/** What the diff of a review does not show, one sentence or two each. */
export function describeReview({ conflicts, leftOut, leftBehind, notes, refusal }: Review): string[] {
  return [
    ...conflicts.map(describeConflict),
    ...Object.entries(leftOut).map(
      ([branch, paths]) => `${branch}: Left out in review: ${someOf(paths, 20)}.`,
    ),
    ...Object.entries(leftBehind).map(([branch, items]) => `${branch}: ${describeLeftBehind(items)}`),
    ...notes,
    ...(refusal ? [`This cannot land yet. ${refusal}`] : []),
  ];
}

export interface UnlandedWork extends Comparison {
  branch: string;
  agentId: string;
  leftOut: string[];
  /** No agent is working on the branch, so it can land. */
  isReady: boolean;
  /** The agent has left this worktree, or has a newer one. */
  isEarlier: boolean;
  /** It is one of several attempts at a task, of which only one is meant to land. */
  isAlternative: boolean;
}

/** Every branch of a session that has changes, in the order in which they land. */
export function unlandedWork({ agents, landing }: Tree): UnlandedWork[] {
  const isAlternative = (agentId: string): boolean => landing.alternatives?.[agentId] !== undefined;
  const earlier = Object.entries(landing.earlier).map(([branch, work]) => ({
    ...work,
    branch,
    isReady: true,
    isEarlier: true,
    isAlternative: isAlternative(work.agentId),
  }));
  const current = agents.flatMap(({ agentId, worktree, end }) => {
    const changes = landing.changes[agentId];
    if (!worktree || !changes) return [];
    const leftOut = landing.leftOut[agentId] ?? [];
    return {
      ...changes,
      branch: worktree.branch,
      agentId,
      leftOut,
      isReady: end !== undefined,
      isEarlier: false,
      isAlternative: isAlternative(agentId),
    };
  });
  return [...earlier, ...current];
}

export function labelOfWork(tree: Tree, { agentId, isEarlier }: UnlandedWork): string {
  return `${labelOfId(tree, agentId)}${isEarlier ? ", earlier work" : ""}`;
}

/** A branch's row in the list from which the user picks what to land. `picked` says whether it starts ticked. */
export function choiceOfWork(
  tree: Tree,
  work: UnlandedWork,
): { label: string; detail: string; picked: boolean } {
  const status = work.isEarlier ? undefined : findAgent(tree, work.agentId)?.end?.status;
  const count = work.files.filter(({ path }) => !work.leftOut.includes(path)).length;
  return {
    label: labelOfWork(tree, work),
    detail: [plural(count, "file"), status].filter(Boolean).join(", "),
    picked: !work.isAlternative && (work.isEarlier || status === "completed"),
  };
}

/** A landing that an undo takes back. */
export interface UndoPoint {
  landingId: string;
  branches: string[];
  files: FileChange[];
  /** The branch that it made. Without one, it was in the working tree. */
  toBranch?: string;
}

/** A phrase that names the landing, to follow a verb such as "Undo". */
export function describeUndo({ branches, files, toBranch }: UndoPoint): string {
  const where = toBranch === undefined ? "in the working tree" : `on the branch ${toBranch}`;
  return `the landing of ${someOf(branches)}: ${plural(files.length, "file")} ${where}`;
}
