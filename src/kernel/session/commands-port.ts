/** Agents' shell commands, as the rest of the engine uses them. */
export interface CommandsPort {
  /** Ends the processes that outlived an earlier owner of the session, and reports its background commands. */
  recover(): Promise<void>;
  /** The end of a background command's output so far. */
  output(taskId: string): Promise<string>;
  /** Resolves when the background command has ended, and its notification is queued. */
  stop(taskId: string): Promise<void>;
  /** Ends all of an agent's processes. Their notifications wake nobody. */
  stopAllOf(agentId: string): Promise<void>;
  close(): Promise<void>;
}

export type Dialect = "bash" | "powershell";
