/** What the host and a script's thread say to each other. All of it is JSON. */

/** A script as the engine runs it. `file` names it in errors. */
export interface CompiledScript {
  code: string;
  file: string;
}

export interface ScriptLimits {
  memoryMb: number;
  /** How long the script may compute after each result that it is given. */
  stepMs: number;
  /** The most agents, and apart from them the most other calls. */
  calls: number;
}

/** Something that the script asks the host to do. `input` is as the script gave it, and is not yet validated. */
export interface ScriptCall {
  id: number;
  kind: "agent" | "check" | "land" | "sleep" | "workflow";
  input: unknown;
}

export interface Start {
  script: CompiledScript;
  args: unknown;
  seed: number;
  now: number;
}

/** A call's result. The script's clock and token count move only with these, so that a replay sees the same ones. */
export interface Answer {
  id: number;
  value?: unknown;
  error?: string;
  /** The branch that an agent left. */
  branch?: string;
  now: number;
  spent: number;
}

/** All that the script did before it had to wait again. */
export interface Step {
  calls: ScriptCall[];
  phases: string[];
  logs: string[];
  /** The errors that `parallel` and `pipeline` turned into null. */
  warnings: string[];
  /** The `FILE:LINE` at which it last began to wait. */
  place?: string;
  end?: { result: string } | { error: string };
}

export type ToScript = { start: Start } | { answer: Answer };
