import type { Plugin } from "./plugin.js";

export const HOOK_EVENTS = [
  ...["SessionStart", "SessionEnd", "InstructionsLoaded", "Notification"],
  ...["UserPromptSubmit", "UserPromptExpansion"],
  ...["PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure", "PostToolBatch"],
  ...["SubagentStart", "SubagentStop", "Stop", "StopFailure"],
  ...["TaskCreated", "TaskCompleted", "TeammateIdle", "PreCompact", "PostCompact"],
] as const;

export type HookEvent = (typeof HOOK_EVENTS)[number];

export interface CommandAction {
  type: "command";
  command: string;
  /** If given, `command` names a program, which gets just these arguments. */
  args?: string[];
  shell?: "bash" | "powershell";
  /** Nobody waits for the hook. With `rewake`, exit code 2 sends its agent back to work. */
  background?: "quiet" | "rewake";
  /** Goes before the output of a hook that sends its agent back to work. */
  rewakeMessage?: string;
}

export interface HttpAction {
  type: "http";
  url: string;
  headers: Record<string, string>;
  /** The only variables that are filled into the headers. */
  allowedEnvVars: string[];
}

export interface McpAction {
  type: "mcp_tool";
  server: string;
  tool: string;
  input: Record<string, unknown>;
}

export interface PromptAction {
  type: "prompt";
  prompt: string;
  model?: string;
  /** A refusal goes to the agent, which works on. Otherwise some events stop the agent. */
  continueOnBlock: boolean;
}

/** Takes the place of a PreToolUse hook that Skein cannot run, so that the calls which it guards ask the user. */
interface AskAction {
  type: "ask";
}

export type HookAction = CommandAction | HttpAction | McpAction | PromptAction | AskAction;

export interface Hook {
  event: HookEvent;
  /** A regular expression for the event's subject, such as the tool or the agent's type. Empty matches all. */
  matcher: string;
  /** A permission rule that the call must match as well. */
  condition?: string;
  action: HookAction;
  timeoutMs: number;
  /** Shown beside the agent while the hook runs. */
  statusMessage?: string;
  /** The hook runs once in a session. Only a skill's hook can say so. */
  once?: boolean;
  /** The folder that the hook's settings file belongs to, if that is above the session's folder. */
  folder?: string;
  plugin?: Plugin;
  file: string;
}
