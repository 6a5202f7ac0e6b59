import type { LeftBehind } from "./landing.js";

export const COORDINATOR = "coordinator";

export type Mode = "lead" | "delegate";
export const MODES_STRICTEST_FIRST = [
  "plan",
  "dontAsk",
  "default",
  "acceptEdits",
  "bypassPermissions",
] as const;
export type PermissionMode = (typeof MODES_STRICTEST_FIRST)[number];
/** A `job` is run by code, and has no model or transcript of its own. */
export type AgentPath = "root" | "job" | "foreground" | "background" | "fork" | "teammate" | "remote";
export type EndStatus = "completed" | "failed" | "killed";
/** A `waiting` agent needs an answer from the user. A `paused` one is at the cap, or out of retries, until resumed. */
export type AgentState = "queued" | "running" | "waiting" | "paused" | "idle" | "ended";

/** Why an agent is making no progress. */
export interface WaitReason {
  cause:
    | "slot"
    | "rate-limit"
    | "network"
    | "cap"
    | "cache"
    | "lock"
    | "fault"
    | "agents"
    | "set-up"
    | "pause"
    | "hook";
  reason: string;
  /** For an agent that is paused at the cap: the lowest cap that lets its next request start. */
  neededCapUsd?: number;
  /** The endpoint rejected the key. */
  needsKey?: boolean;
}

export interface Usage {
  /** Leaves out cached tokens, as the API does. */
  inputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  outputTokens: number;
  webSearches?: number;
}

export function promptTokens(usage: Usage): number {
  return usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
}

export interface Worktree {
  path: string;
  branch: string;
  /** The commit that it started from. The agent's work is the difference from it. */
  base: string;
  /** Work that was in the worktree when the agent ended, and that a landing does not include. */
  leftBehind?: LeftBehind[];
}

/** What is fixed about an agent when it is dispatched: enough to start it again after a crash. */
export interface AgentSpec {
  agentId: string;
  parentId: string | null;
  /** The parent's tool call that dispatched it. */
  callId?: string;
  agentType: string;
  path: AgentPath;
  name?: string;
  description: string;
  /** The agent's first message. Empty for the coordinator, whose messages come from the user. */
  brief: string;
  model: string;
  cwd: string;
  depth: number;
  /** The tools that it may call, unless `withheld`. `mcp__*` and `mcp__SERVER` each match several tools. */
  tools: string[];
  withheld?: string[];
  /** The agent's own mode, if it has one. Every ancestor's mode applies to it as well. */
  permissionMode?: PermissionMode;
  readOnly: boolean;
  maxTurns?: number;
  color?: string;
  /** `from` is the top of the checkout that `base` is a snapshot of. A throwaway worktree is never landed. */
  isolation?: { base: string; from: string; throwaway: boolean };
  /** For a fork: how many bytes of its parent's transcript it continues from. */
  forkOffset?: number;
  /** The parent waits for this agent although its path is not `foreground`, because background work is turned off. */
  waitedFor?: boolean;
  /** The agent cannot complete without a verdict. */
  owesVerdict?: boolean;
  /** The agent cannot complete without giving a value that fits this JSON Schema. It is then the node's `output`. */
  outputSchema?: Record<string, unknown>;
  /** Overrides its definition's. */
  effort?: string;
  /** For an agent of a job: the stage of the job that it belongs to. */
  phase?: string;
  /** For a job: a resume runs it again even if it has completed, because it repeats no finished work. */
  repeatable?: boolean;
}

export interface Image {
  mediaType: "image/png" | "image/jpeg" | "image/gif" | "image/webp";
  /** Base64. */
  data: string;
}

/** A message to an agent. It counts as delivered once its id is in the recipient's transcript. */
export interface Message {
  id: string;
  kind: "brief" | "user" | "agent" | "notification" | "note";
  /** The sender's name, for kind `agent`. */
  from?: string;
  text: string;
  /** Text that the model gets with it and the screen leaves out, such as a mentioned file. */
  context?: string[];
  images?: Image[];
}

export interface Todo {
  content: string;
  status: "pending" | "in_progress" | "completed";
}

export interface Verdict {
  verdict: "PASS" | "FAIL" | "PARTIAL";
  checks: { command: string; passed: boolean; finding: string }[];
}

export function strictestMode(modes: (PermissionMode | undefined)[]): PermissionMode | undefined {
  return MODES_STRICTEST_FIRST.find((mode) => modes.includes(mode));
}
