import { readdir, readFile, realpath, rm } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { homesOf, readSetup, openSetup } from "../features/config/index.js";
import { forgetCheckpoints } from "../features/landing/index.js";
import { openWorktreeStore, type DeletedFiles } from "../features/worktrees/index.js";
import { defaultSettings } from "../kernel/setup/settings.js";
import { shellEnvironment } from "../kernel/setup/providers.js";
import type { Environment } from "../platform/environment.js";
import { messageOf, unlessMissing } from "../platform/errors.js";
import type { JournalEvent } from "../protocol/events.js";
import { foldTree } from "../protocol/fold.js";
import { emptyTree, type Tree } from "../protocol/tree.js";
import { afterMove, moveOf, sessionsAround } from "./moved-project.js";
import { isFolder } from "./project.js";
import { repairJournal } from "./repair-journal.js";
import { SessionStore } from "./session-store.js";

interface StoreOptions {
  /** For `SKEIN_HOME`. The process's own if absent. */
  env?: Environment;
}

export interface SessionSummary extends Pick<
  Tree,
  "title" | "cwd" | "status" | "costUsd" | "estimatedUsd" | "costUnknown" | "maxCostUsd" | "updatedAt"
> {
  id: string;
  /** Not counting the coordinator. */
  agents: number;
  /** Whether a running process has the session open. */
  inUse: boolean;
  /** The error, if the session's journal cannot be read. */
  problem?: string;
}

const treeOf = (events: JournalEvent[]): Tree => events.reduce(foldTree, emptyTree);

export async function readEvents(id: string, where: StoreOptions = {}): Promise<JournalEvent[]> {
  const store = new SessionStore(where.env);
  return store.events(await store.find(id));
}

/** The folder in which a session resumes: its own, unless its project has moved to one of the folders in `near`. */
export async function sessionFolder(
  id: string,
  near: string[],
  where: StoreOptions = {},
): Promise<string | undefined> {
  const { env = process.env } = where;
  const tree = treeOf(await readEvents(id, where));
  if (!tree.sessionId) return undefined;
  for (const folder of near.includes(tree.cwd) ? [] : near) {
    const move = await moveOf(tree, await sessionsAround(folder, env), env);
    if (move) return afterMove(tree.cwd, move);
  }
  return tree.cwd;
}

/** Newest first. With `cwd`, only those of that folder, even if they began before the project was moved there. */
export async function listSessions({ cwd, ...where }: StoreOptions & { cwd?: string } = {}): Promise<
  SessionSummary[]
> {
  const folder = cwd && (await realpath(cwd).catch(() => cwd));
  const all = await summaries(where, folder);
  return all
    .filter((one) => one.status !== "new" && (!folder || one.cwd === folder))
    .sort((a, b) => b.updatedAt - a.updatedAt);
}

/** With `folder`, only the first event of other folders' journals is read. */
async function summaries(where: StoreOptions, folder?: string): Promise<SessionSummary[]> {
  const { env = process.env } = where;
  const store = new SessionStore(env);
  const here = folder ? await sessionsAround(folder, env) : undefined;
  const all: SessionSummary[] = [];
  for (const id of await store.ids()) {
    if (folder && !here?.sessions.has(id) && ((await store.folderOf(id)) ?? folder) !== folder) continue;
    const { tree, problem } = await readTree(store, id);
    const inUse = await store.isInUse(id);
    if (tree.status === "new" && !inUse) await store.clearLock(id);
    const { title, maxCostUsd, updatedAt } = tree;
    // Requests that were in flight when the process died may have been billed, and a resume will count them.
    const lostUsd = inUse ? 0 : tree.attempts.reduce((sum, { reserved }) => sum + reserved.costUsd, 0);
    const cwd = afterMove(tree.cwd, await moveOf(tree, here, env));
    // A journal whose process died still says that it is running.
    const status = tree.status === "running" && !inUse ? "suspended" : tree.status;
    all.push({
      id,
      title,
      cwd,
      status,
      costUsd: tree.costUsd + lostUsd,
      estimatedUsd: tree.estimatedUsd + lostUsd,
      ...(tree.costUnknown && { costUnknown: true }),
      maxCostUsd,
      updatedAt,
      inUse,
      problem,
      agents: Math.max(0, tree.agents.length - 1),
    });
  }
  return all;
}

async function readTree(store: SessionStore, id: string): Promise<{ tree: Tree; problem?: string }> {
  try {
    return { tree: treeOf(await store.events(id)) };
  } catch (error) {
    // The readable events give the session's folder, so that the editor still lists it and can offer a repair.
    const readable = await store
      .readableEvents(id)
      .then(treeOf)
      .catch(() => emptyTree);
    const problem = messageOf(error);
    return { tree: { ...readable, status: "failed", title: problem }, problem };
  }
}

export interface Repair extends Pick<Tree, "costUsd" | "estimatedUsd" | "maxCostUsd"> {
  id: string;
  /** What was added to the cost, as reserved, for requests whose record was lost. */
  recoveredUsd: number;
  /** Agents whose `agent.created` event was lost. They cannot be resumed. */
  lostAgents: string[];
  /** Backups of the files that the repair changed. Empty if nothing was wrong. */
  copies: string[];
}

/** Makes a damaged session open again, without forgetting what it has spent. */
export async function repairSession(prefix: string, where: StoreOptions = {}): Promise<Repair> {
  const store = new SessionStore(where.env);
  const id = await store.find(prefix);
  let found: Pick<Repair, "recoveredUsd" | "lostAgents"> = { recoveredUsd: 0, lostAgents: [] };
  const copies = await store.repair(id, async (salvaged) => {
    // The repair uses the prices from the user's settings.
    const { cwd } = treeOf(salvaged.events);
    const setup = cwd ? await openSetup({ ...where, cwd }, { watch: false, lenient: true }) : undefined;
    const { events, ...rest } = repairJournal(salvaged, setup?.current.settings ?? defaultSettings);
    found = rest;
    return events;
  });
  const { costUsd, estimatedUsd, maxCostUsd } = treeOf(await store.events(id));
  return { id, costUsd, estimatedUsd, maxCostUsd, ...found, copies };
}

/** Removes stored sessions, but never one that is open, unfinished, or has work that has not landed. */
export async function pruneSessions({
  olderThanMs = 0,
  ...where
}: StoreOptions & { olderThanMs?: number } = {}): Promise<{
  removed: string[];
  kept: { id: string; reason: string }[];
  /** The ignored and large files that were deleted along with landed and discarded worktrees. */
  deleted: DeletedFiles[];
}> {
  const store = new SessionStore(where.env);
  const removed: string[] = [];
  const deleted: DeletedFiles[] = [];
  const kept: { id: string; reason: string }[] = [];
  for (const session of await summaries(where)) {
    if (Date.now() - session.updatedAt < olderThanMs) continue;
    try {
      deleted.push(...(await removeFromRepository(session, store, where)));
      await store.remove(session.id);
      await removeSharedFiles(homesOf(where.env ?? process.env).skeinHome, session.id);
      removed.push(session.id);
    } catch (error) {
      kept.push({ id: session.id, reason: messageOf(error) });
    }
  }
  return { removed, kept, deleted };
}

/** Removes a pruned session's team folders, and the socket that a crash may have left. */
async function removeSharedFiles(skeinHome: string, sessionId: string): Promise<void> {
  const root = join(skeinHome, "teams");
  const own = z.object({ sessionId: z.literal(sessionId) });
  for (const name of (await unlessMissing(readdir(root))) ?? []) {
    const isOwn = await readFile(join(root, name, "config.json"), "utf8")
      .then((text) => own.safeParse(JSON.parse(text)).success)
      .catch(() => false);
    if (isOwn) await rm(join(root, name), { recursive: true, force: true });
  }
  await rm(join(skeinHome, "sockets", sessionId), { recursive: true, force: true });
}

/** Deletes the session's worktrees and checkpoints. If the session must be kept, throws an error that says why. */
async function removeFromRepository(
  { id, cwd, status, inUse, problem }: SessionSummary,
  store: SessionStore,
  { env = process.env }: StoreOptions,
): Promise<DeletedFiles[]> {
  if (problem) throw new Error(problem);
  if (inUse) throw new Error("It is open.");
  if (status === "suspended" || status === "paused")
    throw new Error("It has not finished. Resume it, or stop it.");
  const { agents, remote } = treeOf(await store.events(id));
  const kept = Object.values(remote.postings).flatMap(({ remoteId, isClosed }) =>
    isClosed ? [] : (remoteId ?? []),
  );
  const away = [...kept, ...remote.litter];
  if (away.length > 0)
    throw new Error(`It still has remote sessions: ${away.join(", ")}. Resume it and their agents.`);
  const worktrees = await readSetup({ cwd, env }, true)
    .then(({ settings }) => shellEnvironment(env, settings))
    .then((env) => openWorktreeStore({ cwd, env, skeinHome: homesOf(env).skeinHome }))
    .catch(() => undefined);
  const branches: string[] = [];
  if (worktrees) {
    const own = (await worktrees.list()).filter(
      ({ sessionId, state }) => sessionId === id && state !== "discarded",
    );
    branches.push(...own.map(({ branch }) => branch));
  } else {
    // The repository has moved or gone, but its worktrees may still hold the only copy of some work.
    for (const { worktree } of agents) {
      if (worktree && (await isFolder(worktree.path))) branches.push(worktree.branch);
    }
  }
  if (branches.length > 0) throw new Error(`Its work has not landed: ${branches.join(", ")}.`);
  if (!worktrees) return [];
  const deleted = await worktrees.forgetSession(id);
  await forgetCheckpoints(worktrees.repository.git, id);
  return deleted;
}
