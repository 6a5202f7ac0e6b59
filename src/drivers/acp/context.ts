import type { Sandbox, SandboxCheck } from "../../features/shell/index.js";
import type { OpenWorktrees } from "../../features/worktrees/index.js";
import type { Transcripts } from "../../kernel/loop/transcript.js";
import type { Gate } from "../../kernel/permissions/gate.js";
import { listDefinitions } from "../../kernel/session/built-in-agents.js";
import type { WriteLocks } from "../../kernel/session/concurrency.js";
import type { SessionCore } from "../../kernel/session/feature.js";
import type { ExternalProgram } from "../../kernel/setup/setup.js";
import type { Place } from "../../kernel/tools/working-folder.js";
import type { Semaphore } from "../../platform/async.js";
import type { Environment } from "../../platform/environment.js";
import { lineageOf, type Tree } from "../../protocol/tree.js";

export interface ExternalContext
  extends SessionCore, Pick<OpenWorktrees, "worktrees" | "environmentFor" | "makePrivate"> {
  gate: Gate;
  sandbox: Sandbox;
  sandboxCheck: SandboxCheck;
  transcripts: Transcripts;
  slots: Semaphore;
  locks: WriteLocks;
  placeOf: (agentId: string) => Place;
  /** The user's environment with its keys. An agent gets from it only the variables that its entry names. */
  userEnv: Environment;
}

export function programOf(
  { setup }: Pick<SessionCore, "setup">,
  agentType: string,
): ExternalProgram | undefined {
  const wanted = agentType.toLowerCase();
  return listDefinitions(setup.current).find(({ name }) => name.toLowerCase() === wanted)?.program;
}

/** Skein can refuse only what an external agent asks about, so one cannot run where nothing may be changed. */
export function whyForbidden(tree: Tree, agentId: string, agentType: string): string | undefined {
  const lineage = lineageOf(tree, agentId);
  const cannot = `and Skein cannot keep ${agentType}, an external agent, from changing things`;
  if ([tree, ...lineage].some(({ permissionMode }) => permissionMode === "plan"))
    return `In plan mode nothing is changed, ${cannot}.`;
  return lineage.some(({ readOnly }) => readOnly) ? `Its parent is read-only, ${cannot}.` : undefined;
}
