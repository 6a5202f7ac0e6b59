import * as z from "zod";
import type { Hook } from "../../kernel/setup/hooks.js";
import { oneLine } from "../../platform/text.js";
import { spelledLike } from "../config/index.js";

export interface HookExit {
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** The parsed result of running a hook. */
export interface HookOutcome {
  /** `deny` blocks the action that triggered the hook. */
  decision?: "allow" | "ask" | "deny";
  reason?: string;
  /** The hook's reason, if it said that the agent must stop. */
  halt?: string;
  /** For the agent. */
  context?: string;
  /** Replaces the call's input. */
  input?: Record<string, unknown>;
  /** Replaces the call's result. */
  output?: unknown;
  reloadSkills?: boolean;
  /** The hook's own message for the user. */
  message?: string;
  /** What went wrong with the hook, for the user. */
  fault?: string;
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

/** The fields of a reply that Skein does not act on. */
const UNSUPPORTED = [
  "terminalSequence",
  "sessionTitle",
  "initialUserMessage",
  "watchPaths",
  "updatedPermissions",
];

/** Invalid fields are dropped one by one, so that they cannot cancel a denial in the same reply. */
const words = z.string().optional().catch(undefined);
const yesOrNo = z.boolean().optional().catch(undefined);
const object = z.record(z.string(), z.unknown()).optional().catch(undefined);
const details = z.looseObject({
  permissionDecision: words,
  permissionDecisionReason: words,
  additionalContext: words,
  updatedInput: object,
  reloadSkills: yesOrNo,
});
const permission = z.looseObject({
  behavior: words,
  message: words,
  interrupt: yesOrNo,
  updatedInput: object,
});
const reply = details.extend({
  continue: yesOrNo,
  stopReason: words,
  systemMessage: words,
  decision: words,
  reason: words,
  hookSpecificOutput: details
    .extend({ decision: permission.optional().catch(undefined) })
    .optional()
    .catch(undefined),
});
type Reply = z.infer<typeof reply>;

/** Claude Code discards a reply that is not in this form, so only such a reply may allow a call. */
function isExact(json: unknown, { event }: Hook): boolean {
  const specific = z.object({
    hookEventName: z.literal(event),
    permissionDecision: z.literal("allow").optional(),
    permissionDecisionReason: z.string().optional(),
    additionalContext: z.string().optional(),
    updatedInput: z.record(z.string(), z.unknown()).optional(),
    decision: z.object({ behavior: z.literal("allow") }).optional(),
  });
  const { data } = z
    .object({
      ...{
        continue: z.boolean(),
        suppressOutput: z.boolean(),
        stopReason: z.string(),
        systemMessage: z.string(),
      },
      ...{ decision: z.literal("approve"), reason: z.string(), hookSpecificOutput: specific },
    })
    .partial()
    .safeParse(json);
  const own = data?.hookSpecificOutput;
  return Boolean(event === "PermissionRequest" ? own?.decision : (own?.permissionDecision ?? data?.decision));
}

export function nameOf({ event, action, file }: Hook): string {
  switch (action.type) {
    case "command":
      return `The ${event} hook \`${oneLine([action.command, ...(action.args ?? [])].join(" "), 80)}\``;
    case "http":
      // The rest of the address may hold a token.
      return `The ${event} hook at ${new URL(action.url).host}`;
    case "mcp_tool":
      return `The ${event} hook that calls ${action.tool} of ${action.server}`;
    default:
      return `The ${event} hook in ${file}`;
  }
}

export function outcomeOf(hook: Hook, { exitCode, stdout, stderr }: HookExit): HookOutcome {
  const name = nameOf(hook);
  const printed = stdout.trim();
  const json = parseJson(printed);
  const said = reply.safeParse(json).data;
  const outcome = said && outcomeOfReply(hook, said, json);
  // A permission request is answered only by a decision in the reply.
  if (exitCode === 2 && hook.event === "PermissionRequest")
    return outcome?.decision === "deny" ? outcome : {};
  if (exitCode === 2) {
    const stated =
      outcome?.decision === "deny" && (said?.hookSpecificOutput?.permissionDecisionReason || said?.reason);
    return { ...outcome, decision: "deny", reason: stated || stderr.trim() || `${name} gave no reason.` };
  }
  // A JSON reply applies whatever the exit code, unless the hook failed and the JSON has no known field.
  if (outcome && (exitCode === 0 || Object.keys(reply.shape).some((key) => said[key] !== undefined)))
    return outcome;
  if (exitCode !== 0)
    return { fault: `${name} failed with exit code ${exitCode}. ${oneLine(stderr, 500)}`.trim() };

  const informs = ["SessionStart", "UserPromptSubmit", "UserPromptExpansion", "SubagentStart"].includes(
    hook.event,
  );
  if (informs) return { context: printed || undefined };
  const meantToDecide = /"(permissionDecision|decision)"/.test(printed);
  return meantToDecide
    ? { fault: `${name} printed a decision that is not valid JSON, so it has no effect.` }
    : {};
}

function outcomeOfReply(hook: Hook, said: Reply, json: unknown): HookOutcome {
  const name = nameOf(hook);
  const { decision: answer, ...specific } = said.hookSpecificOutput ?? {};
  const all = { ...answer, ...said, ...specific };
  const stated = (
    hook.event === "PermissionRequest" ? [answer?.behavior] : [all.permissionDecision, said.decision]
  ).map((word) => spelledLike([...DECISIONS.keys()], word ?? ""));
  const decision = [...DECISIONS].find(([word]) => stated.includes(word))?.[1];
  const guardsCall = hook.event === "PreToolUse" || hook.event === "PermissionRequest";
  const isVoid = decision === "allow" && guardsCall && !isExact(json, hook);
  const reason =
    all.permissionDecisionReason || answer?.message || said.reason || `${name} said ${decision}.`;
  const stops = said.continue === false ? said.stopReason || `${name} said to stop.` : undefined;
  const ignored = UNSUPPORTED.filter((key) => key in all);
  const faults = [
    isVoid && `${name} allows nothing, since its reply is not in the documented form. Check "hookEventName".`,
    ignored.length > 0 && `${name} returned ${ignored.join(" and ")}, which Skein ignores.`,
  ];
  return {
    decision: isVoid ? undefined : decision,
    reason,
    halt: stops ?? (decision === "deny" && answer?.interrupt ? reason : undefined),
    context: all.additionalContext || undefined,
    input: answer?.updatedInput ?? all.updatedInput,
    output: all.updatedToolOutput ?? all.updatedMCPToolOutput,
    reloadSkills: all.reloadSkills,
    message: said.systemMessage || undefined,
    fault: faults.filter(Boolean).join(" ") || undefined,
  };
}

export function parseJson(printed: string): unknown {
  try {
    return JSON.parse(printed);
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
    output: outcomes.findLast(({ output }) => output !== undefined)?.output,
    reloadSkills: outcomes.some(({ reloadSkills }) => reloadSkills),
  };
}
