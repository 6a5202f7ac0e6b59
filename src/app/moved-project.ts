/** Lets a session follow its project to a new folder. The repository's refs say which sessions have worked in it. */
import { randomUUID } from "node:crypto";
import { realpath } from "node:fs/promises";
import { join, relative, sep } from "node:path";
import { sessionsIn } from "../features/landing/index.js";
import type { Journal } from "../kernel/journal/journal.js";
import type { Environment } from "../platform/environment.js";
import { findRepository } from "../platform/git/repository.js";
import { isInside } from "../platform/paths.js";
import type { Tree } from "../protocol/tree.js";
import { openGit } from "./project.js";

/** The checkout's root folder before and after the move. */
export interface Move {
  from: string;
  to: string;
}

/** A folder, the top of its checkout, and the sessions that have worked in that repository. */
export interface CheckoutSessions {
  folder: string;
  top: string;
  sessions: Set<string>;
}

/** The checkout around a folder and its sessions. Undefined where there is no repository. */
export async function sessionsAround(
  folder: string,
  env: Environment,
): Promise<CheckoutSessions | undefined> {
  const repository = await openGit({ cwd: folder, env })
    .then(findRepository)
    .catch(() => undefined);
  if (!repository) return undefined;
  return { folder: await realpath(folder), top: repository.top, sessions: await sessionsIn(repository.git) };
}

/** Works out how a session's project has moved to `here`. Undefined if it is still where it was, or is another project. */
export async function moveOf(
  { sessionId, cwd, agents }: Tree,
  here: CheckoutSessions | undefined,
  env: Environment,
): Promise<Move | undefined> {
  if (!here?.sessions.has(sessionId) || cwd === here.folder) return undefined;
  if ((await sessionsAround(cwd, env))?.sessions.has(sessionId)) return undefined;
  const known = agents.map(({ isolation }) => isolation?.from).find((top) => top && isInside(top, cwd));
  if (known) return known === here.top ? undefined : { from: known, to: here.top };
  // The journal does not name the old top, so the session is taken to be from the subfolder that the user is in.
  const subfolder = here.folder === here.top ? "" : sep + relative(here.top, here.folder);
  if (!cwd.endsWith(subfolder) || isInside(here.top, cwd)) return undefined;
  return { from: cwd.slice(0, cwd.length - subfolder.length), to: here.top };
}

export function afterMove(path: string, move: Move | undefined): string {
  return move && isInside(move.from, path) ? join(move.to, relative(move.from, path)) : path;
}

/** Moves the agents that work in the checkout, and tells them, since their histories are full of the old paths. */
export function recordMove(journal: Journal, move: Move): void {
  const text = `The project has moved from ${move.from} to ${move.to}.`;
  journal.notice("info", text);
  for (const { agentId, cwd: before, isolation, worktree, state, parentId } of journal.tree.agents) {
    const cwd = afterMove(before, move);
    // An agent that waits for its worktree keeps the old path, which says what subfolder it will work in.
    if (cwd === before || isolation || worktree) continue;
    journal.record({ type: "agent.moved", agentId, cwd });
    if (state === "ended" && parentId !== null) continue;
    const message = { id: randomUUID(), kind: "note", text: `${text} Use the new paths.` } as const;
    journal.record({ type: "message.queued", agentId, message, wakes: false });
  }
}
