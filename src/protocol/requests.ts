/** A call that needs the user's consent. */
export interface PermissionRequest {
  requestId: string;
  agentId: string;
  tool: string;
  /** Waiting requests with the same key are identical: one answer settles them all. */
  key: string;
  /** What the agent wants, as the end of a sentence: "run a command", "edit src/a.ts". */
  action: string;
  /** The exact command, edit or address. */
  detail: string;
  /** For an edit: all that it would change in the file, as a unified diff. Absent if that is too long or not text. */
  diff?: string;
  /** Why the gate asks. */
  reason: string;
  /** The narrow rules that "for this session" and "always" would add. Empty if none can cover the call. */
  rules: string[];
  /** Wider rules that the user may choose instead. `label` completes "Allow …": "all edits in the project". */
  broader?: { label: string; rules: string[] };
}

export type PermissionAnswer =
  /** With `broader`, "session" and "always" add the request's broader rules in place of its narrow ones. */
  | { decision: "allow"; scope: "once" | "session" | "always"; broader?: boolean }
  | { decision: "deny"; reason?: string };

/** A choice put to the user: the coordinator's question, a plan to approve, consent to an upload. */
export interface Question {
  requestId: string;
  agentId: string;
  title: string;
  /** Markdown. */
  detail?: string;
  /** The user may also answer in words of their own. */
  options: { label: string; description?: string }[];
  multiSelect?: boolean;
}
