/** What a tool call touches. The gate's decision, and what may run side by side, follow from it. */
export type Access =
  | { kind: "read"; path: string }
  | { kind: "write"; path: string }
  | { kind: "shell"; command: string; dialect: "bash" | "powershell"; outsideSandbox?: boolean }
  | { kind: "fetch"; url: string }
  /** A sandboxed command opens a connection. */
  | { kind: "connect"; host: string; port: number }
  | { kind: "search" }
  /** `readOnly` is the server's claim that the tool changes nothing, and `alwaysAsks` that a person must approve. */
  | { kind: "mcp"; server: string; tool: string; readOnly?: boolean; alwaysAsks?: boolean }
  /** `aliases` are the other names that find the skill. `grants` are the rules and hooks that it brings. */
  | { kind: "skill"; name: string; aliases?: readonly string[]; grants?: readonly string[] }
  /**
   * With `inWorktree`, a branch is made for the new agent, and the project's set-up command runs.
   * With `needsConsent`, the dispatch asks unless a rule allows it.
   */
  | { kind: "dispatch"; agentType: string; inWorktree?: boolean; needsConsent?: boolean }
  /** An external agent's call whose effect cannot be told. `what` is the agent's own name for it. */
  | { kind: "unknown"; what: string }
  /** Starts a job, which may dispatch many agents. `what` follows "run", and `name` is what a rule's pattern matches. */
  | { kind: "job"; what: string; name?: string }
  /** Makes or discards the agent's own worktree. */
  | { kind: "worktree" }
  /** Applies agents' work to the user's checkout. `paths` are the files that would change. */
  | { kind: "land"; paths: string[] };
