import type { Environment } from "../../platform/environment.js";
import type { CommandEnd } from "../../platform/process/run-command.js";
import type { Dialect } from "../../platform/process/shells.js";
import type { CommandConnections } from "./connection-requests.js";

export interface ShellRequest {
  command: string;
  dialect: Dialect;
  cwd: string;
  /** On top of the session's environment. */
  env?: Environment;
  timeoutMs?: number;
  /** While this is true, time does not count toward the timeout. */
  isPaused?: () => boolean;
  signal: AbortSignal;
}

/** A shell that has started, and runs nothing until it is told to go. */
export interface HeldShell {
  pid: number;
  startTime: string;
  /** With no `outputFile`, output goes to a file only when it is too long for the model. */
  go(outputFile?: string): Promise<CommandEnd>;
  /** The end of the output so far, within the model's limits, and where the rest is. */
  output(): string;
  /** Whether it, or anything that it left behind, still runs. */
  isAlive(): boolean;
  end(): Promise<void>;
}

export interface Processes {
  hold(request: ShellRequest): Promise<HeldShell>;
  outputFile(taskId: string): string;
  /** As `HeldShell.output`, for a command of an earlier process. */
  savedOutput(file: string): Promise<string>;
  /** Ends the group of the process with this id, if it has this start time too. */
  endSurvivor(process: { pid: number; startTime: string }): Promise<void>;
  close(): Promise<void>;
}

export interface SandboxedCommand {
  /** What to run in place of the agent's command. */
  command: string;
  /** Call it when the command starts. `onWait` is called when it begins to wait for the user. */
  begin(onWait?: () => void): CommandConnections;
  /** If the output shows that the sandbox blocked something: what, and what the agent can do. */
  explain(output: string, failed: boolean): string | undefined;
}

export interface CommandSandbox {
  /** `env` is what the command gets on top of the session's environment. */
  wrap(agentId: string, command: string, cwd: string, env?: Environment): Promise<SandboxedCommand>;
}
