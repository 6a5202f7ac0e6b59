/** The task board's rules, as pure functions. The errors are written for the model. */
import * as z from "zod";
import { COORDINATOR } from "../../protocol/agent.js";
import {
  blockersOf,
  isResting,
  LEADER,
  nameIn,
  staysOn,
  type Board,
  type BoardTask,
  type TeamEvent,
} from "../../protocol/team.js";
import { findAgent, isLive, type AgentNode, type Tree } from "../../protocol/tree.js";

const MAX_TASKS = 1000;

const subject = z.string().min(1).max(200);
const description = z.string().max(16_000).optional();
const ids = z.array(z.coerce.string()).optional();

export const newTask = z.object({
  subject,
  description,
  owner: z.string().optional().describe("A member's name. Without one, any member may claim it."),
  blockedBy: ids.describe("Tasks that must be completed first."),
});
export type NewTask = z.infer<typeof newTask>;

export const taskChange = z.object({
  taskId: z.coerce.string(),
  status: z.enum(["pending", "in_progress", "completed", "deleted"]).optional(),
  owner: z.string().optional().describe("A member's name, or empty to give it back."),
  subject: subject.optional(),
  description,
  addBlockedBy: ids,
  addBlocks: ids,
});
export type TaskChange = z.infer<typeof taskChange>;

interface Offer {
  task: BoardTask;
  to: string;
}

export function createTask(tree: Tree, by: string, input: NewTask): BoardTask {
  const { subject, description = "", owner, blockedBy = [] } = input;
  if (tree.board.tasks.length >= MAX_TASKS)
    throw new Error(`The board has ${MAX_TASKS} tasks, the most that it takes. Delete some finished ones.`);
  return {
    id: String(tree.board.count + 1),
    subject,
    description,
    status: "pending",
    owner: owner ? findOwner(tree, by, owner) : undefined,
    createdBy: by,
    blockedBy: [...new Set(blockedBy.map((id) => findTask(tree, id).id))],
    offeredTo: [],
  };
}

export function updateTask(tree: Tree, by: string, change: TaskChange): TeamEvent {
  const was = findTask(tree, change.taskId);
  checkMayChange(tree, by, was);
  if (change.status === "deleted") {
    if (by !== COORDINATOR && by !== was.createdBy)
      throw new Error(`Only the leader, or whoever made task ${was.id}, may delete it.`);
    return { type: "board.removed", taskId: was.id };
  }

  const { subject = was.subject, description = was.description, addBlockedBy = [], addBlocks = [] } = change;
  const named = ownerAfter(tree, by, was, change);
  const changesHands = named !== was.owner && was.status === "in_progress";
  const status = change.status ?? (changesHands ? "pending" : was.status);
  const owner = status === "pending" ? named : (named ?? by);
  const task: BoardTask = {
    ...was,
    subject,
    description,
    status,
    owner,
    blockedBy: [...new Set([...was.blockedBy, ...addBlockedBy.map((id) => findTask(tree, id).id)])],
    offeredTo: offeredAfter(was, by, owner, status),
  };
  const waiting = [...new Set(addBlocks.map((id) => findTask(tree, id)))].map((other) => {
    checkMayChange(tree, by, other);
    return { ...other, blockedBy: [...new Set([...other.blockedBy, task.id])] };
  });
  const tasks = [task, ...waiting];
  checkNoCycle(task.id, [...tree.board.tasks, ...tasks]);
  const blockers = blockersOf(tree.board, task);
  if (status !== "pending" && status !== was.status && blockers.length > 0)
    throw new Error(`Task ${task.id} waits for ${blockers.join(", ")}. Take another, or end your turn.`);
  return { type: "board.changed", tasks };
}

/** A completed task keeps its owner. A task that is reopened after its owner has ended has none. */
function ownerAfter(tree: Tree, by: string, was: BoardTask, change: TaskChange): string | undefined {
  if (change.owner !== undefined) return change.owner ? findOwner(tree, by, change.owner) : undefined;
  const owner = findAgent(tree, was.owner ?? "");
  const hasGone = owner && owner.agentId !== COORDINATOR && !isLive(owner);
  return hasGone && (change.status ?? was.status) !== "completed" ? undefined : was.owner;
}

/** A task that changes owner or is reopened is offered again, except to the agent that changed it. */
function offeredAfter(
  was: BoardTask,
  by: string,
  owner: string | undefined,
  status: BoardTask["status"],
): readonly string[] {
  if (owner !== was.owner) return owner === by && status === "pending" ? [] : [by];
  if (status === was.status) return was.offeredTo;
  const isReopened = status === "pending" || was.status === "completed";
  return isReopened ? [by] : [...new Set([...was.offeredTo, by])];
}

function checkMayChange(tree: Tree, by: string, { id, owner }: BoardTask): void {
  if (owner !== undefined && owner !== by && by !== COORDINATOR)
    throw new Error(`Task ${id} belongs to ${nameIn(tree, owner)}. Take another, or end your turn.`);
}

/** A later entry of `tasks` replaces an earlier one with the same id. */
function checkNoCycle(start: string, tasks: BoardTask[]): void {
  const edges = new Map(tasks.map(({ id, blockedBy }) => [id, blockedBy]));
  const reached = new Set(edges.get(start));
  for (const id of reached) for (const next of edges.get(id) ?? []) reached.add(next);
  if (reached.has(start)) throw new Error(`Task ${start} would wait for itself, so nothing was changed.`);
}

export function isFinished({ tasks }: Board): boolean {
  return tasks.every(({ status }) => status === "completed");
}

export function findTask({ board }: Tree, id: string): BoardTask {
  const task = board.tasks.find((one) => one.id === id.replace(/^#/, ""));
  if (task) return task;
  const ids = board.tasks.map((one) => one.id).join(", ");
  throw new Error(`The board has no task "${id}". ${ids ? `Its tasks are: ${ids}.` : "It is empty."}`);
}

function findOwner(tree: Tree, by: string, name: string): string {
  const wanted = name.toLowerCase();
  if (wanted === LEADER) return COORDINATOR;
  const able = tree.agents.filter(
    (agent) => [COORDINATOR, by].includes(agent.agentId) || (isLive(agent) && staysOn(tree, agent.agentId)),
  );
  const owner = able.find((agent) => agent.agentId === wanted || agent.name?.toLowerCase() === wanted);
  if (owner) return owner.agentId;
  const names = able.map(({ agentId }) => nameIn(tree, agentId)).join(", ");
  throw new Error(`"${name}" cannot own a task. Those who can are: ${names}.`);
}

/**
 * Decides which tasks to offer to whom, so that work continues without the leader. An owner is told once that
 * its task can start. A task with no owner goes to one idle member at a time, and to each at most once.
 * `done` is an agent whose turn is over, though the tree does not say so yet.
 */
export function nextOffers(tree: Tree, done?: string): Offer[] {
  const { board, team } = tree;
  const members = (team?.members ?? [])
    .filter(({ shutdown }) => shutdown !== "asked" && shutdown !== "agreed")
    .flatMap(({ agentId }) => findAgent(tree, agentId) ?? [])
    .filter((agent) => agent.state !== "ended");
  const ready = board.tasks.filter(
    (task) => task.status !== "completed" && blockersOf(board, task).length === 0,
  );
  const offers = ready.flatMap((task): Offer[] => {
    const to = members.find(({ agentId }) => agentId === task.owner)?.agentId;
    return to && !task.offeredTo.includes(to) ? [{ task, to }] : [];
  });

  const isBusy = ({ agentId }: AgentNode): boolean =>
    board.tasks.some(({ owner, status }) => owner === agentId && status === "in_progress");
  const isAtWork = (agentId: string): boolean =>
    agentId !== done && !["idle", "ended"].includes(findAgent(tree, agentId)?.state ?? "ended");
  const free = members.filter((agent) => isResting(agent) && !isBusy(agent));
  for (const task of ready.filter(({ owner }) => owner === undefined)) {
    // The agent that created the task may be about to give it an owner or a dependency.
    const isFresh = task.blockedBy.length === 0 && !task.returnedBy && task.offeredTo.length === 0;
    if (isFresh && isAtWork(task.createdBy)) continue;
    const last = members.find(({ agentId }) => agentId === task.offeredTo.at(-1));
    if (last && !isResting(last) && !isBusy(last)) continue;
    const to = free.find(
      ({ agentId }) => !task.offeredTo.includes(agentId) && !offers.some((one) => one.to === agentId),
    );
    if (to) offers.push({ task, to: to.agentId });
  }
  return offers;
}
