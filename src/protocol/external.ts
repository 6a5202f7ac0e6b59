/** What the tree knows of an external agent: another program, driven over the Agent Client Protocol. */
import type { AgentNode } from "./tree.js";

export interface ExternalState {
  /** The program's own session, once it has taken a prompt, and the folder that the session belongs to. */
  session?: { id: string; cwd: string };
  /** What the program last reported as the whole cost of that session. */
  reportedUsd?: number;
  /** An earlier session's cost was never reported in full, and no later report can include it. */
  hasLostCost?: boolean;
  /** Whether its latest process ran in the sandbox. */
  sandboxed?: boolean;
}

export type ExternalEvent = { type: "external.changed"; agentId: string; state?: ExternalState } & Partial<
  Pick<AgentNode, "model" | "contextTokens" | "costUnknown">
>;

export function foldExternal(agent: AgentNode, event: ExternalEvent): Partial<AgentNode> {
  const { model = agent.model, contextTokens = agent.contextTokens, costUnknown = agent.costUnknown } = event;
  // Its calls are never run again after a crash, so the list of those that have begun need not grow.
  return { external: { ...agent.external, ...event.state }, model, contextTokens, costUnknown, begun: [] };
}
