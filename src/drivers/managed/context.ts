import { WorktreeStore } from "../../features/worktrees/index.js";
import { Journal } from "../../kernel/journal/journal.js";
import type { Transcripts } from "../../kernel/loop/transcript.js";
import type { CredentialSource, ModelTraits } from "../../kernel/model/model.js";
import { Gate } from "../../kernel/permissions/gate.js";
import { listDefinitions } from "../../kernel/session/built-in-agents.js";
import { Features, type Inboxes } from "../../kernel/session/feature.js";
import type { SaveOutput } from "../../kernel/session/long-output.js";
import { Pauses } from "../../kernel/session/pauses.js";
import { Questions } from "../../kernel/session/questions.js";
import type { WorktreesPort } from "../../kernel/session/worktrees-port.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { Definition, SetupSource } from "../../kernel/setup/setup.js";
import type { RemoteSession } from "../../protocol/remote.js";
import type { Endpoint } from "../../providers/anthropic/index.js";
import { ManagedAgentsApi } from "./api.js";

/** What the session gives the driver. */
export interface RemoteOptions {
  journal: Journal;
  setup: SetupSource;
  settings: () => Settings;
  gate: Gate;
  worktrees: WorktreesPort;
  /** Undefined outside a git repository. */
  store: WorktreeStore | undefined;
  transcripts: Transcripts;
  pauses: Pauses;
  questions: Questions;
  inboxes: Inboxes;
  features: Features;
  saveOutput: SaveOutput;
  traitsOf: (model: string) => ModelTraits;
  allowUpload: boolean;
  endpoint: Endpoint;
  credentials: CredentialSource;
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
