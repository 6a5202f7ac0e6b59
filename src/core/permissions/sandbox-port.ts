/** The sandbox, as the Bash tool uses it. */
export interface SandboxPort {
  /** A shell command that runs `command` in the agent's sandbox, and variables to add for it. */
  wrap(agentId: string, command: string): Promise<{ command: string; env?: Record<string, string> }>;
  /** If a sandboxed command's output shows that it was blocked: the cause, and what the agent can do. */
  explain(output: string): string | undefined;
}
