/** Agents' shell commands, as the rest of the engine uses them. */
export interface CommandsPort {
  /** The end of a background command's output so far. */
  output(taskId: string): Promise<string>;
  /** Resolves when the background command has ended, and its notification is queued. */
  stop(taskId: string): Promise<void>;
}
