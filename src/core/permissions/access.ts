/** What a tool call touches. The gate's decision, and what may run side by side, follow from it. */
export type Access =
  | { kind: "read"; path: string }
  | { kind: "write"; path: string }
  | { kind: "shell"; command: string; dialect: "bash" | "powershell"; outsideSandbox?: boolean }
  | { kind: "fetch"; url: string }
  | { kind: "search" }
  | { kind: "mcp"; server: string; tool: string }
  | { kind: "dispatch"; agentType: string }
  /** Applies agents' work to the user's checkout. `paths` are the files that would change. */
  | { kind: "land"; paths: string[] };
