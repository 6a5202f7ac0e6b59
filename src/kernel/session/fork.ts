import type { AgentSpec } from "../../protocol/agent.js";
import { FORK_MARKER } from "../loop/conversation.js";
import type { Opening } from "../loop/transcript.js";
import forkRules from "./prompts/fork.md";

const PLACEHOLDER = "This call is handled by the coordinator.";

export const NO_FORKING =
  "A fork cannot dispatch agents. Do your directive yourself, and report what is left over.";

/** A fork's transcript points at its parent's. The text added here is identical for sibling forks, so it is cached once. */
export function forkOpening(parentId: string, offset: number): Opening {
  const rules = `${FORK_MARKER}\n${forkRules.trim()}\n</fork-rules>`;
  return { parent: { agentId: parentId, offset, placeholder: PLACEHOLDER }, shared: [rules], own: [] };
}

/** This is the only block that differs between sibling forks. */
export function forkDirective(directive: string, environment: string): string {
  return `${environment}\n\nYour directive:\n\n${directive}`;
}

/** The first guard against a fork that forks. It uses the recorded path, which compaction does not change. */
export function isFork(agent: AgentSpec): boolean {
  return agent.path === "fork";
}

export interface FirstUse {
  /** What the parent's, or the fork's own, last request put in the cache. */
  expectedTokens: number;
  readTokens: number;
  writtenTokens: number;
  /** The time since that request. Undefined if an earlier process made it. */
  idleMs: number | undefined;
}

const ENTRY_LIFE_MS = 300_000;
const SHORTEST_ENTRY = 4096;

/** Why a fork paid full price for what it inherited, or undefined if it did not. */
export function cacheMissCause({
  expectedTokens,
  readTokens,
  writtenTokens,
  idleMs,
}: FirstUse): string | undefined {
  if (readTokens >= 0.9 * expectedTokens) return undefined;
  if (readTokens + writtenTokens === 0) {
    return expectedTokens < SHORTEST_ENTRY
      ? "Its prompt is too short to be cached"
      : "The endpoint reports no use of the cache";
  }
  if (idleMs === undefined || idleMs > ENTRY_LIFE_MS)
    return "The cache entry had expired: it lives five minutes";
  return "The service had no entry for its prefix: it was evicted, or a gateway changed the request";
}
