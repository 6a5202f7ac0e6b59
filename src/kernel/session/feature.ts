import type { AgentSpec, Message } from "../../protocol/agent.js";
import type { Command } from "../../protocol/commands.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { LoopRunner } from "../loop/link.js";
import type { Letter } from "./messenger.js";
import type { DispatchInput } from "./route.js";
import type { Definition } from "../setup/setup.js";
import type { Amendment, HostContext, HostTool, ToolResult } from "../tools/tool.js";
import type { Driver } from "./agents.js";

/** An agent that is about to be dispatched. It is numbered unless it has an id. */
export type Draft = Omit<AgentSpec, "agentId"> & { agentId?: string };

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
  /** The dispatch path that it adds. `admit` completes the new agent's spec, or throws to refuse it. */
  path?: {
    name: "teammate" | "remote";
    admit(draft: Draft, input: DispatchInput, signal?: AbortSignal): Promise<Draft>;
  };
  /** For an agent that is no local loop. */
  driverFor?(agent: AgentNode): Driver | undefined;
  /** For a loop that runs outside the worker pool. */
  runnerFor?(agent: AgentNode): LoopRunner | undefined;
  /** A route of SendMessage: what the sender is told, or undefined for a letter that is not this feature's. */
  carry?(letter: Letter, context: HostContext): Promise<string> | undefined;
  /** Before each run of a local agent's loop, a resumed one's too. An error fails the agent. */
  prepare?(agent: AgentNode, signal: AbortSignal): Promise<void>;
  /** Text for an agent's first message. A fork inherits its parent's instead. */
  introduce?(agent: AgentNode): Promise<string[]>;
  /** Rules of the place where an agent works. Forks are told too, and so is an agent that has compacted. */
  describePlace?(agent: AgentNode): string[];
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
  ): Promise<string | Amendment | undefined>;
  /** The thread that ran this call has died. The call still holds its locks. */
  afterLostCall?(agent: AgentNode, callId: string): Promise<void>;
  /** An agent is about to complete. Text goes to it instead, and it works on; an error fails it. */
  objectToEnd?(agent: AgentNode, report: string, signal: AbortSignal): Promise<string | undefined>;
  /** An agent's loop is over for good, however it ended. Its worktree is settled after this. With `continues`, a resume goes on with it. */
  release?(agent: AgentNode, continues: boolean): Promise<void>;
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

/** The answer of the first feature that has one. */
export function firstOf<T>(
  features: readonly Feature[],
  ask: (feature: Feature) => T | undefined,
): T | undefined {
  for (const feature of features) {
    const answer = ask(feature);
    if (answer !== undefined) return answer;
  }
  return undefined;
}
