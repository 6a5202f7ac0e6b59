import type { Message } from "../../protocol/agent.js";
import type { Command } from "../../protocol/commands.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { Definition } from "../setup/setup.js";
import type { HostTool, ToolResult } from "../toolkit/tool.js";

export interface ToolCall {
  callId: string;
  tool: string;
  input: unknown;
}

export interface CallAdvice {
  decision?: "allow" | "ask" | "deny";
  reason?: string;
  /** Replaces the call's input. It is validated and gated like the model's own. */
  input?: unknown;
}

/** A part of Skein that joins a session at fixed points: landing, hooks, MCP, skills, teams. */
export interface Feature {
  /** Tools for the pool. Asked at each dispatch and each call; an agent's list is frozen when it starts. */
  tools?(): HostTool[];
  /** Once, before any agent runs. In a resumed session the tree holds what came before. */
  start?(): Promise<void>;
  /** Throws, with a message for the model, if the definition cannot be dispatched. */
  beforeDispatch?(definition: Definition): Promise<void>;
  /** Text for an agent's first message. A fork inherits its parent's instead. */
  introduce?(agent: AgentNode): Promise<string[]>;
  /** What an agent must still know after it has compacted. */
  remind?(agent: AgentNode): string[];
  /** Before a message of the user's is queued. It may change it, or throw to refuse it. */
  beforeUserMessage?(agent: AgentNode, message: Message): Promise<Message>;
  beforeCall?(agent: AgentNode, call: ToolCall, signal: AbortSignal): Promise<CallAdvice | undefined>;
  /** Its text is added to the result. */
  afterCall?(
    agent: AgentNode,
    call: ToolCall,
    result: ToolResult,
    signal: AbortSignal,
  ): Promise<string | undefined>;
  /** An agent is about to complete. Text goes to it instead, and it works on; an error fails it. */
  objectToEnd?(agent: AgentNode, report: string, signal: AbortSignal): Promise<string | undefined>;
  /** An agent's loop is over for good, however it ended. Its worktree is settled after this. */
  release?(agent: AgentNode): Promise<void>;
  /** Returns undefined for a command that is not this feature's. */
  handle?(command: Command): Promise<void> | undefined;
  close?(): Promise<void>;
}

/** How a feature speaks to an agent. */
export interface Post {
  /**
   * Queues a message, which reaches the agent at its next step. With `wakes` it also starts an idle or ended
   * agent. A message whose id is still in the inbox is not queued again.
   */
  deliver(agentId: string, message: Omit<Message, "id"> & { id?: string }, wakes: boolean): void;
}
