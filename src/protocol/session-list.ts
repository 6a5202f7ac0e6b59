/** The sessions that a window has open, as its list shows them. */
import { pathsOf } from "./landing.js";
import { distinctRequests, requesterOf } from "./request-display.js";
import type { PermissionRequest, Question } from "./requests.js";
import { unlandedWork } from "./review.js";
import { awaitsResume, headline, isPausedByUser, pausedByFault } from "./status.js";
import { isAtCap, labelOfId, type Tree } from "./tree.js";

/** The most urgent comes first. */
export const stageLabels = {
  "needs-you": "needs you",
  review: "ready to review",
  working: "working",
  finished: "finished",
};
export type SessionStage = keyof typeof stageLabels;

/** A request or a question, with all that its card needs, so that it can be answered from any session's page. */
export type Waiting = { requestId: string } & (
  | {
      request: PermissionRequest;
      /** Identical requests that the same answer settles. */
      others: number;
      /** The agent's name. */
      label: string;
      /** Its name with those of its ancestors. */
      requester: string;
    }
  | { question: Question }
);

/** The files that the unlanded work of another session changes too. */
export interface SessionOverlap {
  sessionId: string;
  title: string;
  paths: string[];
}

export interface OpenSession extends Pick<
  Tree,
  "title" | "cwd" | "status" | "costUsd" | "estimatedUsd" | "costUnknown"
> {
  id: string;
  stage: SessionStage;
  headline: string;
  isBusy: boolean;
  overlaps: SessionOverlap[];
  /** `turn` orders the requests of all sessions by their arrival. */
  waiting: (Waiting & { turn: number })[];
}

export function waitingIn(tree: Tree): Waiting[] {
  const requests = distinctRequests(tree).map(({ request, others }) => {
    const { requestId, agentId } = request;
    const label = labelOfId(tree, agentId);
    return { requestId, request, others, label, requester: requesterOf(tree, agentId) };
  });
  return [...requests, ...tree.questions.map((question) => ({ requestId: question.requestId, question }))];
}

/** The cap and a fault each count as one, however many agents they hold up. */
export function decisionsWaiting(tree: Tree): number {
  return (
    distinctRequests(tree).length +
    tree.questions.length +
    Number(isAtCap(tree)) +
    Number(pausedByFault(tree).length > 0)
  );
}

/** The session is running, or a landing is under way. */
export function isBusy({ status, landing }: Tree): boolean {
  const latest = landing.landings.at(-1);
  return status === "running" || (latest !== undefined && !latest.outcome);
}

function hasUnlandedWork(tree: Tree): boolean {
  return unlandedWork(tree).length > 0;
}

export function stageOf(tree: Tree): SessionStage {
  if (decisionsWaiting(tree) > 0 || isPausedByUser(tree)) return "needs-you";
  if (isBusy(tree) || tree.status === "new") return "working";
  if (tree.status === "failed" || awaitsResume(tree)) return "needs-you";
  return hasUnlandedWork(tree) ? "review" : "finished";
}

/** Nothing runs, waits or is left to review, so the session can close when the user moves on to another. */
export function isOver(tree: Tree): boolean {
  if (isBusy(tree)) return false;
  const isDemo = tree.label !== undefined;
  return isDemo || !(awaitsResume(tree) || hasUnlandedWork(tree) || tree.shells.some(({ end }) => !end));
}

/** The paths that both sessions would change by landing. */
export function sharedPaths(a: Tree, b: Tree): string[] {
  const landingPaths = (tree: Tree): string[] =>
    unlandedWork(tree).flatMap(({ files, leftOut }) =>
      files.filter(({ path }) => !leftOut.includes(path)).flatMap(pathsOf),
    );
  const ofB = new Set(landingPaths(b));
  return ofB.size === 0 ? [] : [...new Set(landingPaths(a))].filter((path) => ofB.has(path));
}

export function summarize(
  tree: Tree,
  overlaps: SessionOverlap[],
  turnOf: (requestId: string) => number,
): OpenSession {
  const { sessionId: id, title, cwd, status, costUsd, estimatedUsd, costUnknown } = tree;
  return {
    id,
    title,
    cwd,
    status,
    costUsd,
    estimatedUsd,
    costUnknown,
    stage: stageOf(tree),
    headline: headline(tree),
    isBusy: isBusy(tree),
    overlaps,
    waiting: waitingIn(tree).map((one) => ({ ...one, turn: turnOf(one.requestId) })),
  };
}

/** Such as "1 needs you, 2 working". */
export function describeStages(stages: readonly SessionStage[]): string {
  return Object.entries(stageLabels)
    .map(([stage, label]) => [stages.filter((one) => one === stage).length, label] as const)
    .filter(([count]) => count > 0)
    .map(([count, label]) => `${count} ${count > 1 ? label.replace("needs", "need") : label}`)
    .join(", ");
}
