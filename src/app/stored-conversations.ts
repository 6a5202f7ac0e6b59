/** Reads what was said in stored sessions, without opening them. */
import { entriesOf } from "../kernel/loop/transcript.js";
import { findRecipient } from "../kernel/session/tasks.js";
import type { Environment } from "../platform/environment.js";
import { COORDINATOR } from "../protocol/agent.js";
import { foldTree } from "../protocol/fold.js";
import type { Entry } from "../protocol/transcript.js";
import { emptyTree, type AgentNode } from "../protocol/tree.js";
import { transcriptsIn } from "./loop-setup.js";
import { SessionStore } from "./session-store.js";

const RECENT_SESSIONS = 10;

/** The conversation of the agent with this name or id, or else the coordinator's. */
export async function readTranscript(
  prefix: string,
  name: string | undefined,
  where: { env?: Environment } = {},
): Promise<{ sessionId: string; agent: AgentNode; entries: Entry[] }> {
  const store = new SessionStore(where.env);
  const sessionId = await store.find(prefix);
  const agent = findRecipient(
    (await store.events(sessionId)).reduce(foldTree, emptyTree),
    name ?? COORDINATOR,
  );
  const { records } = await transcriptsIn(store.directoryOf(sessionId)).read(agent.agentId);
  return { sessionId, agent, entries: records.flatMap(entriesOf) };
}

/** What the user wrote in the folder's latest sessions, oldest first. A session that cannot be read is skipped. */
export async function recentMessages({ cwd, env }: { cwd: string; env?: Environment }): Promise<string[]> {
  const store = new SessionStore(env);
  const sessions: string[][] = [];
  for (const id of await store.newestFirst()) {
    if (sessions.length === RECENT_SESSIONS) break;
    if ((await store.folderOf(id)) !== cwd) continue;
    const events = await store.events(id).catch(() => []);
    sessions.unshift(
      events.flatMap((event) =>
        event.type === "message.queued" && event.message.kind === "user" ? event.message.text : [],
      ),
    );
  }
  return sessions.flat();
}
