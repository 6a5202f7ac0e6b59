import type { Journal } from "../../kernel/journal/journal.js";
import type { Transcripts } from "../../kernel/loop/transcript.js";
import type { ModelTraits } from "../../kernel/model/model.js";
import type { Gate } from "../../kernel/permissions/gate.js";
import { listDefinitions } from "../../kernel/session/built-in-agents.js";
import { Features, type Inboxes } from "../../kernel/session/feature.js";
import type { SaveOutput } from "../../kernel/session/long-output.js";
import type { Pauses } from "../../kernel/session/pauses.js";
import type { Questions } from "../../kernel/session/questions.js";
import type { WorktreesPort } from "../../kernel/session/worktrees-port.js";
import type { Settings } from "../../kernel/setup/settings.js";
import type { Definition, SetupSource } from "../../kernel/setup/setup.js";
import type { Posting } from "../../protocol/remote.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { RemoteService } from "./service.js";

/** What would leave the machine. */
export interface Parcel {
  /** The same files give the same commit. */
  sent: string;
  files: number;
  bytes: number;
  withheld: string[];
}

export interface Arrival {
  /** `source` with the changes that were taken. Absent if that is `source` itself, and nothing came before. */
  commit?: string;
  /** The changes that were not taken. */
  refused: { path: string; why: string }[];
  /** Folders that are repositories of their own there, so that none of their files is in the patch. */
  nested: string[];
}

/** Carries code between the repository and the service. Paths are from the project's top. */
export interface Freight {
  /** `readable` picks the paths that may go. */
  pack(source: string, readable: (paths: string[]) => Promise<string[]>): Promise<Parcel>;
  withBundle<T>(sent: string, use: (bundle: Blob) => Promise<T>): Promise<T>;
  /** Applies a patch in git's object store alone. `permitted` picks the paths that may change. */
  unpack(
    posting: Posting,
    patch: Buffer,
    permitted: (paths: string[]) => Promise<string[]>,
  ): Promise<Arrival>;
  /** Merges the difference between two commits into a worktree. Resolves to the paths that conflict. */
  merge(branch: string, from: string, to: string): Promise<string[]>;
}

/** What the session gives its remote agents. */
export interface SessionParts {
  journal: Journal;
  setup: SetupSource;
  settings: () => Settings;
  gate: Gate;
  worktrees: WorktreesPort;
  transcripts: Transcripts;
  pauses: Pauses;
  questions: Questions;
  inboxes: Inboxes;
  features: Features;
  saveOutput: SaveOutput;
  traitsOf: (model: string) => ModelTraits;
  allowUpload: boolean;
}

export interface RemoteParts extends SessionParts {
  service: RemoteService;
  freight: Freight;
  /** The top of the user's checkout. */
  checkout: string;
}

export function postingOf({ journal }: SessionParts, agentId: string): Posting {
  const posting = journal.tree.remote.postings[agentId];
  if (!posting) throw new Error(`${agentId} has no remote session.`);
  return posting;
}

/** Undefined once its file has gone. */
export function definitionOf(
  { setup }: SessionParts,
  { agentType }: Pick<AgentNode, "agentType">,
): Definition | undefined {
  return listDefinitions(setup.current).find(({ name }) => name === agentType);
}

/** The folder here that the gate takes for the agent's own copy of the project. */
export async function topOf({ gate, checkout }: RemoteParts, agentId: string): Promise<string> {
  return (await gate.rightsOf(agentId)).roots.worktree ?? checkout;
}
