import type { PermissionMode } from "../../protocol/agent.js";
import type { Effort, Settings } from "./settings.js";

export interface Definition {
  name: string;
  /** When to use it. */
  description: string;
  prompt: string;
  source: "built-in" | "user" | "project";
  file?: string;
  /** Tool names; `mcp__SERVER` stands for all the tools of that server. */
  tools: "*" | string[];
  disallowedTools: string[];
  /** A line or an id. Absent: the parent's. */
  model?: string;
  permissionMode?: PermissionMode;
  readOnly?: boolean;
  maxTurns?: number;
  effort?: Effort;
  background?: boolean;
  isolation?: "worktree" | "remote";
  color?: string;
  omitInstructions?: boolean;
}

/** A rule as it was written, and where. */
export interface RuleText {
  effect: "allow" | "ask" | "deny";
  text: string;
  /** A settings file's path, or a word such as "flag" or "session". */
  source: string;
  /** The folder that a pattern with one leading slash starts from. */
  base: string;
}

export interface Problem {
  file: string;
  /** From 1. */
  line?: number;
  severity: "error" | "warning" | "info";
  message: string;
}

/** Everything that the user's and the project's files say, at one moment. */
export interface Setup {
  settings: Settings;
  /** The user's and the project's. They override built-ins of the same name. */
  definitions: Definition[];
  rules: RuleText[];
  additionalDirectories: string[];
  /** The text of the instruction files, ready for an agent's first message. */
  instructions: string;
  problems: Problem[];
  trusted: boolean;
}

export interface SetupSource {
  /** A new object after each change to the files. */
  readonly current: Setup;
  onChange(listener: () => void): () => void;
  /** Keeps allow rules for later sessions. They are in `current` when this resolves. */
  saveRules(rules: string[]): Promise<void>;
  close(): Promise<void>;
}
