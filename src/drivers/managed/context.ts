import { WorktreeStore } from "../../features/worktrees/index.js";
import type { Transcripts } from "../../kernel/loop/transcript.js";
import { Gate } from "../../kernel/permissions/gate.js";
import { listDefinitions } from "../../kernel/session/built-in-agents.js";
import type { SessionCore } from "../../kernel/session/feature.js";
import type { WorktreesPort } from "../../kernel/session/worktrees-port.js";
import type { Definition } from "../../kernel/setup/setup.js";
import type { RemoteSession } from "../../protocol/remote.js";
import type { Endpoint } from "../../providers/anthropic/index.js";
import { ManagedAgentsApi } from "./api.js";
import { RemoteSessionState } from "./session-state.js";

/** What the session gives the driver. */
export interface RemoteOptions extends SessionCore {
  gate: Gate;
  worktrees: WorktreesPort;
  /** Undefined outside a git repository. */
  store: WorktreeStore | undefined;
  transcripts: Transcripts;
  allowUpload: boolean;
  endpoint: () => Endpoint;
}

/** What the driver's modules share once it has connected. */
export interface RemoteContext extends RemoteOptions {
  api: ManagedAgentsApi;
  store: WorktreeStore;
  /** The top of the user's checkout. */
  checkout: string;
  /** Aborts when the session closes. It ends work that several agents share, such as an upload. */
  closing: AbortSignal;
}

/** The context for one agent whose remote session exists. */
export interface AttachedAgent extends RemoteContext {
  agentId: string;
  remoteId: string;
  state: RemoteSessionState;
}

export function remoteSessionOf({ journal }: RemoteOptions, agentId: string): RemoteSession {
  const session = journal.tree.remote.postings[agentId];
  if (!session) throw new Error(`${agentId} has no remote session.`);
  return session;
}

/** Returns undefined if the definition's file has been deleted. */
export function definitionOf({ setup }: RemoteOptions, agentType: string): Definition | undefined {
  return listDefinitions(setup.current).find(({ name }) => name === agentType);
}

/** The local folder that the gate treats as the agent's own copy of the project. */
export async function projectRootOf({ gate, checkout }: RemoteContext, agentId: string): Promise<string> {
  return (await gate.rightsOf(agentId)).roots.worktree ?? checkout;
}
