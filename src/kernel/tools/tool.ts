import type * as z from "zod";
import type { Todo } from "../../protocol/agent.js";
import type { ToolView } from "../../protocol/transcript.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { Attachment } from "../model/messages.js";
import type { Access } from "../tools/access.js";
import type { Settings } from "../setup/settings.js";
import type { Place } from "./working-folder.js";

/** A tool may also throw: the model then gets the error's message. */
export interface ToolResult {
  /** The text for the model. If it is too long, the engine shortens it and saves all of it to a file. */
  text: string;
  attachments?: Attachment[];
  isError?: boolean;
  view?: ToolView;
  /** The files whose content the agent now knows, each with a hash of that content. */
  known?: Record<string, string>;
  todos?: Todo[];
  /** The agent has nothing more to do, so the model is not asked again. */
  isFinal?: boolean;
}

/** Replacement text for a result, and further files whose content the agent now knows. */
export type Amendment = Pick<ToolResult, "text" | "known">;

export type OutputLimits = Pick<Settings, "outputLines" | "outputBytes" | "maxEditBytes">;

/** The limits for an agent on this model. One result may fill about a sixth of a small context, and no more. */
export function limitsFor(
  { outputLines, outputBytes, maxEditBytes }: OutputLimits,
  { contextTokens }: { contextTokens: number },
): OutputLimits {
  return { outputLines, outputBytes: Math.min(outputBytes, Math.ceil(contextTokens / 2)), maxEditBytes };
}

/** The context of a tool that runs in the agent's own thread. */
export interface LoopContext {
  place: Place;
  limits: OutputLimits;
  /** The hash of each file that the agent has read, from the `known` of earlier results. */
  known: ReadonlyMap<string, string>;
  /** A dry run: the tool must throw the errors that it normally would, but change nothing. Its result is ignored. */
  isDryRun?: boolean;
  signal: AbortSignal;
}

/** For a tool that runs on the host. */
export interface HostContext {
  agent: AgentNode;
  callId: string;
  place: Place;
  settings: Settings;
  /** The gate allowed the command on condition that it runs in the sandbox. */
  sandboxed: boolean;
  /** Where the agent's transcript ended when it made this call. */
  offset: number;
  /** Gives up the agent's slot, because the call is about to wait for others. */
  yieldSlot: () => void;
  signal: AbortSignal;
}

/** Which agents may have a tool. By default, a coordinator in lead mode and every subagent may. */
export interface Availability {
  /** "any-mode" gives it to a coordinator in delegate mode too. */
  coordinator?: "any-mode" | "never";
  /** "if-listed" limits it to subagents whose definition names it. */
  subagents?: "foreground" | "if-listed" | "none";
  /** Overrides `subagents` for a teammate. With "always", its definition's tool list need not name the tool. */
  teammates?: "allowed" | "always";
  /** An agent that may call any external tool gets this one too, without naming it. */
  withExternalTools?: boolean;
  /** The tool is left out of the model's list unless this holds. A call to it still gets the tool's own error. */
  needs?: "isRepository" | "canAsk" | "hasWebSearch";
}

interface ToolBase<Input> {
  name: string;
  availability?: Availability;
  /** Makes this tool a proxy: the call that it returns is checked and run in place of this one. */
  forward?(input: Input): { tool: string; input: unknown };
  /** The description is part of the cached prefix, so it must be the same for every agent and session. */
  description: string;
  input: z.ZodType<Input>;
  /** Replaces the JSON Schema generated from `input`, for an external tool. */
  schema?: Record<string, unknown>;
  /** What the call touches. Paths may be as the model gave them, since the engine resolves them. */
  access(input: Input, place: Place): Access[] | Promise<Access[]>;
  /** The path, command or pattern, for the agent's activity line. */
  subject(input: Input): string;
  /** The exact change, for a permission request. */
  preview?(input: Input): string;
  /** The tool is safe to run again after a crash. For other tools, the agent is told "outcome unknown". */
  repeatable?: boolean;
  /** The tool is in no agent's tool list. Agents reach it only through a tool that has `forward`. */
  deferred?: boolean;
  /** The call runs in order with the calls around it, even though its accesses change nothing. */
  ordered?: boolean;
}

export interface LoopTool<Input = unknown> extends ToolBase<Input> {
  runsOn: "loop";
  run(input: Input, context: LoopContext): ToolResult | Promise<ToolResult>;
}

export interface HostTool<Input = unknown> extends ToolBase<Input> {
  runsOn: "host";
  /** Throws the errors that `run` is sure to throw, so that the user is not asked needlessly. It changes nothing. */
  dryRun?(input: Input, context: Pick<HostContext, "agent" | "callId">): unknown;
  /** Whether a call that was cut off has had its whole effect, so that running it again only waits for the result. */
  hasTakenEffect?(input: Input, context: Pick<HostContext, "agent" | "callId">): boolean;
  run(input: Input, context: HostContext): ToolResult | Promise<ToolResult>;
}

export type Tool = LoopTool | HostTool;

export function defineLoopTool<Input>(tool: Omit<LoopTool<Input>, "runsOn">): LoopTool<Input> {
  return { ...tool, runsOn: "loop" };
}

export function defineHostTool<Input>(tool: Omit<HostTool<Input>, "runsOn">): HostTool<Input> {
  return { ...tool, runsOn: "host" };
}
