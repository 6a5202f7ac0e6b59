import * as z from "zod";
import type { Hook } from "../../kernel/setup/setup.js";
import { head, oneLine } from "../../platform/text.js";
import { spelledLike } from "../config/index.js";

export interface HookExit {
  exitCode: number;
  timedOut: boolean;
  stdout: string;
  stderr: string;
}

/** The parsed result of running a hook. */
export interface HookOutcome {
  /** `deny` blocks the action that triggered the hook. */
  decision?: "allow" | "ask" | "deny";
  reason?: string;
  /** The hook's reason, if it answered `continue: false`. */
  halt?: string;
  /** For the agent. */
  context?: string;
  input?: Record<string, unknown>;
  /** For the user. */
  notice?: string;
}

/** The decisions that a hook may return, strictest first. `defer` leaves the decision to the user. */
const DECISIONS = new Map(
  Object.entries({
    deny: "deny",
    block: "deny",
    ask: "ask",
    defer: "ask",
    allow: "allow",
    approve: "allow",
  } as const),
);

const MAX_TEXT_BYTES = 50 * 1024;

/** Invalid fields are dropped one by one, so that they cannot cancel a denial in the same reply. */
const words = z
  .string()
  .transform((text) => head(text, MAX_TEXT_BYTES))
  .optional()
  .catch(undefined);
const specific = z.object({
  permissionDecision: words,
  permissionDecisionReason: words,
  additionalContext: words,
  updatedInput: z.record(z.string(), z.unknown()).optional().catch(undefined),
});
const reply = specific.extend({
  continue: z.boolean().optional().catch(undefined),
  stopReason: words,
  systemMessage: words,
  decision: words,
  reason: words,
  hookSpecificOutput: specific.optional().catch(undefined),
});

export function nameOf({ event, command, args = [] }: Hook): string {
  return `The ${event} hook \`${oneLine([command, ...args].join(" "), 80)}\``;
}

export function outcomeOf(hook: Hook, { exitCode, timedOut, stdout, stderr }: HookExit): HookOutcome {
  const name = nameOf(hook);
  if (timedOut) {
    return {
      notice: `${name} was stopped after ${hook.timeoutMs / 1000} s. Raise its timeout in ${hook.file}.`,
    };
  }
  const printed = stdout.trim();
  const said = parseReply(printed);
  const outcome = said && outcomeOfReply(name, said);
  if (exitCode === 2) {
    const stated =
      outcome?.decision === "deny" && (said?.hookSpecificOutput?.permissionDecisionReason || said?.reason);
    const reason = stated || head(stderr.trim(), MAX_TEXT_BYTES) || `${name} gave no reason.`;
    return { ...outcome, decision: "deny", reason };
  }
  // A JSON reply applies whatever the exit code, unless the hook failed and the JSON has no known field.
  if (outcome && (exitCode === 0 || Object.values(said).some((field) => field !== undefined))) return outcome;
  if (exitCode !== 0)
    return { notice: `${name} failed with exit code ${exitCode}. ${oneLine(stderr, 500)}`.trim() };

  const informs = ["SessionStart", "UserPromptSubmit", "SubagentStart"].includes(hook.event);
  if (informs) return { context: head(printed, MAX_TEXT_BYTES) || undefined };
  const meantToDecide = /"(permissionDecision|decision)"/.test(printed);
  return meantToDecide
    ? { notice: `${name} printed a decision that is not valid JSON, so it has no effect.` }
    : {};
}

function outcomeOfReply(name: string, said: z.infer<typeof reply>): HookOutcome {
  const details = { ...said, ...said.hookSpecificOutput };
  const stated = [details.permissionDecision, said.decision].map((word) =>
    spelledLike([...DECISIONS.keys()], word ?? ""),
  );
  const decision = [...DECISIONS].find(([word]) => stated.includes(word))?.[1];
  return {
    decision,
    reason: details.permissionDecisionReason || said.reason || `${name} said ${decision}.`,
    halt: said.continue === false ? said.stopReason || `${name} said to stop.` : undefined,
    context: details.additionalContext || undefined,
    input: details.updatedInput,
    notice: said.systemMessage || undefined,
  };
}

function parseReply(printed: string): z.infer<typeof reply> | undefined {
  try {
    return reply.parse(JSON.parse(printed));
  } catch {
    return undefined;
  }
}

/** Merges the outcomes of several hooks. The strictest decision wins, with the reasons given for it. */
export function combine(outcomes: HookOutcome[]): HookOutcome {
  const joined = (texts: (string | undefined)[]): string | undefined =>
    texts.filter(Boolean).join("\n\n") || undefined;
  const decision = (["deny", "ask", "allow"] as const).find((word) =>
    outcomes.some((one) => one.decision === word),
  );
  const rewriter = outcomes.findLast((one) => one.input);
  return {
    // An "allow" covers only the input that the hook saw, so it does not apply once another hook rewrites it.
    decision: decision === "allow" && rewriter ? rewriter.decision : decision,
    reason:
      decision && joined(outcomes.filter((one) => one.decision === decision).map(({ reason }) => reason)),
    halt: joined(outcomes.map(({ halt }) => halt)),
    context: joined(outcomes.map(({ context }) => context)),
    input: rewriter?.input,
  };
}
