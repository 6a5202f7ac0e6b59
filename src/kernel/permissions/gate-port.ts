import type { Access } from "./access.js";
import type { Standing } from "./decide.js";

export interface GateCall {
  agentId: string;
  tool: string;
  /** Paths are absolute, and already mapped into the agent's worktree. Symlinks are not yet resolved. */
  accesses: Access[];
  /** As the model sent it, for rules such as `Agent(model:opus)`. */
  input?: unknown;
  /** Rejects if the call is bound to fail. It changes nothing, and runs just before the user would be asked. */
  rehearse?: () => Promise<unknown>;
  /** The exact edit, for the user to see. Absent: the command, path or address says it all. */
  preview?: string;
  /** A hook's opinion. Its `allow` stands in for the user's answer, and beats no deny or ask rule. */
  advice?: { decision: "allow" | "ask"; reason: string };
  /** For a remote agent: whether its container counts as a sandbox. */
  contained?: boolean;
}

export type Clearance =
  | {
      allowed: true;
      /** The call was allowed on the understanding that its command runs in the sandbox. */
      sandboxed: boolean;
    }
  /** `reason` is written for the agent: what was refused, why, and what it can do instead. */
  | { allowed: false; reason: string };

/** The gate as the rest of the engine uses it. */
export interface GatePort {
  /** Decides, and asks the user where it must. `onAsk` is called before the wait for an answer begins. */
  clear(call: GateCall, signal: AbortSignal, onAsk?: () => void): Promise<Clearance>;
  /** Whether these accesses change nothing, so that the call may run beside others. */
  changesNothing(accesses: Access[]): Promise<boolean>;
  /** Of these absolute paths, those that no rule keeps the agent from reading. For search results. */
  readable(agentId: string, paths: string[]): Promise<string[]>;
  /** An agent's rights now. */
  standing(agentId: string): Promise<Standing>;
}
