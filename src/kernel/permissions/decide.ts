import { oneLine } from "../../platform/text.js";
import type { PermissionMode } from "../../protocol/agent.js";
import { changesNothing, type CommandOperation, type FileOperation, type Operation } from "./operations.js";
import {
  holdsLogins,
  isCritical,
  isFreeToRead,
  isInProject,
  isOthersCheckout,
  isOwnWorktree,
  isProtected,
  isToolSetting,
  type PermissionRoots,
} from "./roots.js";
import { addressOf, covers, matchesParameter, mightCover, namesTool } from "./rule-matching.js";
import { EFFECTS, nameOf, type CompiledRule, type Effect } from "./rules.js";
import { hasWildcard, matchesCommand } from "./wildcards.js";

export interface ResolvedCall {
  tool: string;
  /** The whole of a Bash command. */
  script?: string;
  operations: Operation[];
  input?: unknown;
  advice?: HookAdvice;
  /** Whether its command runs in the sandbox, or has asked to leave one. */
  sandbox?: "inside" | "leaving";
}

/** A hook's decision. Its `allow` replaces the user's answer, but never overrides a deny or ask rule. */
export interface HookAdvice {
  decision: "allow" | "ask";
  reason: string;
}

/** An agent's rights at one moment. */
export interface AgentRights {
  /** The agent's own mode and those of all its ancestors. */
  modes: PermissionMode[];
  /** Whether the agent or any of its ancestors is read-only. */
  readOnly: boolean;
  rules: CompiledRule[];
  roots: PermissionRoots;
}

export interface Decision {
  decision: Effect;
  reason: string;
  /** The operations that need approval only because no allow rule covers them. */
  open: Operation[];
  /** The rule that decided, if one did. */
  rule?: CompiledRule;
}

const EDITS_ARE_FREE = "In acceptEdits mode, edits in the project are free.";

const allow = (reason: string): Decision => ({ decision: "allow", reason, open: [] });
const ask = (reason: string, ...open: Operation[]): Decision => ({ decision: "ask", reason, open });
const deny = (reason: string): Decision => ({ decision: "deny", reason, open: [] });

/** Decides each operation under the mode of the agent and of each ancestor. The strictest result wins. */
export function decide(call: ResolvedCall, rights: AgentRights): Decision {
  const all = [...new Set(rights.modes)].flatMap((mode) =>
    [
      ...call.operations.map((op) => decideOperation(op, call, mode, rights)),
      ...decideWholeCall(call, rights),
    ].map((outcome) => underMode(outcome, mode)),
  );
  const strictest = EFFECTS.map((effect) => all.filter(({ decision }) => decision === effect)).find(
    (some) => some.length > 0,
  );
  if (!strictest?.[0]) return allow(`${call.tool} needs no permission.`);
  const { decision } = strictest[0];
  const byRule = strictest.filter(({ rule }) => rule !== undefined);
  const shown = decision === "allow" && byRule.length > 0 ? byRule : strictest;
  const reasons = [...new Set(shown.map(({ reason }) => reason))].filter(Boolean);
  const open = [...new Set(strictest.flatMap((outcome) => outcome.open))];
  return { decision, reason: reasons.slice(0, 3).join(" "), open, rule: byRule[0]?.rule };
}

function underMode(outcome: Decision, mode: PermissionMode): Decision {
  if (outcome.decision !== "ask" || mode !== "dontAsk") return outcome;
  return {
    ...outcome,
    decision: "deny",
    reason: `${outcome.reason} In dontAsk mode, what would ask is denied.`,
  };
}

/** Applies the deny and ask rules that name the tool itself or a whole command line, such as `curl * | sh`. */
function decideWholeCall({ tool, script, input, advice }: ResolvedCall, { rules }: AgentRights): Decision[] {
  const matches = (rule: CompiledRule): boolean =>
    namesTool(rule, tool) ||
    matchesParameter(rule, tool, input) ||
    (rule.tool === "Bash" && script !== undefined && matchesCommand(rule.pattern ?? "*", script));
  const outcomes = rules
    .filter((rule) => rule.effect !== "allow" && matches(rule))
    .map((rule) => decidedBy(rule));
  return advice?.decision === "ask" ? [...outcomes, ask(`A hook asks: ${advice.reason}`)] : outcomes;
}

function decidedBy(rule: CompiledRule, op?: Operation): Decision {
  // The file is not named, since the rule may hide its name from the agent.
  const where = op && "within" in op ? ` a file in ${op.within}` : "";
  return { decision: rule.effect, reason: `The ${nameOf(rule)} matches${where}.`, open: [], rule };
}

function decideOperation(
  op: Operation,
  call: ResolvedCall,
  mode: PermissionMode,
  rights: AgentRights,
): Decision {
  const { rules, roots } = rights;
  const ruleFor = (effect: Effect): CompiledRule | undefined =>
    rules.find((rule) => rule.effect === effect && covers(rule, op, call.tool, roots));

  const denying = ruleFor("deny");
  if (denying) return decidedBy(denying, op);
  const blocked = readOnlyDenial(op, mode, rights) ?? safetyCheck(op, call, mode, rights);
  if (blocked) return blocked;
  const asking = ruleFor("ask");
  if (asking) return decidedBy(asking, op);
  if (mode === "bypassPermissions") return allow("In bypassPermissions mode only an ask rule asks.");

  const granting = rules.find(
    (rule) =>
      rule.effect === "allow" &&
      grants(rule, op, call, roots) &&
      !reachesBeyond(rule, op, call, mode, rights),
  );
  if (granting) return decidedBy(granting);
  const free = whyFree(op, call, mode, rights);
  if (free !== undefined) return allow(free);
  if (call.advice?.decision === "allow") return allow(`A hook allows it: ${call.advice.reason}`);
  return ask(whyAsk(op, call, roots), op);
}

/** Denies changes in plan mode and by read-only agents. No rule or answer overrides this. */
function readOnlyDenial(
  op: Operation,
  mode: PermissionMode,
  { readOnly }: AgentRights,
): Decision | undefined {
  if (op.kind === "dispatch" && op.inWorktree && mode === "plan")
    return deny(
      "In plan mode nothing is changed, and a worktree needs a new branch. Dispatch an agent that needs none.",
    );
  if (changesNothing(op) || (!readOnly && mode !== "plan")) return undefined;
  const what = ["write", "worktree", "land"].includes(op.kind)
    ? "changes files"
    : "is not known to be read-only";
  return deny(
    `${readOnly ? "This agent is read-only" : "In plan mode nothing is changed"}, and ${describe(op)} ${what}.`,
  );
}

/** Finds risky operations, which ask or are denied even if an allow rule covers them. */
function safetyCheck(
  op: Operation,
  call: ResolvedCall,
  mode: PermissionMode,
  rights: AgentRights,
): Decision | undefined {
  const { rules, roots } = rights;
  const sandboxed = call.sandbox === "inside";
  const bypass = mode === "bypassPermissions";

  // The sandbox stops a command's writes, but tests run in another checkout would pass on the wrong code.
  const reached = op.kind === "command" ? [...op.folders, ...(sandboxed ? [] : op.mentions)] : [];
  const touched = op.kind === "write" ? [op.real] : reached;
  const foreign = touched.find((path) => isOthersCheckout(roots, path));
  if (foreign !== undefined && !(bypass && op.kind === "command")) {
    const reason = `${foreign} is outside this agent's worktree, ${roots.worktree}, where its changes belong.`;
    return sandboxed || bypass ? deny(reason) : ask(reason);
  }
  if ((op.kind === "read" || op.kind === "write") && holdsLogins(roots, op.real))
    return deny(`${op.given} holds the user's logins, which no agent may use.`);
  if (op.kind === "mcp" && op.alwaysAsks) return ask(`Its server says that ${describe(op)} always asks.`);
  if (op.kind === "write") {
    const paths = [op.real, op.given];
    if (paths.some((path) => isProtected(roots, path)))
      return ask(`${op.given} belongs to git, or configures Skein or the editor, so writing it always asks.`);
    if (!bypass && paths.some((path) => isToolSetting(roots, path)))
      return ask(`${op.given} configures a tool that runs commands, so writing it asks.`);
  }
  const critical = op.kind === "command" && op.removes.find((path) => isCritical(roots, path));
  if (critical) return ask(`${describe(op)} could remove all of ${critical}, so it always asks.`);

  const possibleRules = rules.filter(
    (rule) => rule.effect !== "allow" && mightCover(rule, op, roots, sandboxed),
  );
  const possibleRule = possibleRules.find(({ effect }) => effect === "deny") ?? possibleRules[0];
  if (!possibleRule) return undefined;
  const reason = `The ${nameOf(possibleRule)} may match${whatIsUnclear(op)}`;
  return bypass && possibleRule.effect === "deny" ? deny(reason) : ask(reason);
}

function whatIsUnclear(op: Operation): string {
  if (op.kind === "write") return ` files in ${op.given}. Name the files instead.`;
  if (op.kind === "command" && op.readsUnknownFile)
    return `: which files ${describe(op)} reads cannot be told from its text. Name them, or use the Read or Grep tool.`;
  if (op.kind !== "read") return `: what ${describe(op)} runs cannot be told from its text.`;
  return op.contents?.git
    ? ` files that git would print from ${op.given}. Name the paths that you need after --, or use --stat.`
    : ` files in ${op.given}. The Grep tool leaves those out.`;
}

function grants(
  rule: CompiledRule,
  op: Operation,
  { tool, script, sandbox }: ResolvedCall,
  roots: PermissionRoots,
): boolean {
  if (rule.tool === "Bash" && script !== undefined) {
    // Running outside the sandbox requires a rule that names the command.
    if (rule.pattern === undefined) return sandbox !== "leaving" && op.kind !== "source";
    if (!hasWildcard(rule.pattern) && matchesCommand(rule.pattern, script)) return true;
  }
  return covers(rule, op, tool, roots);
}

/** Whether an operation that an allow rule matches also reaches a file that no rule names. */
function reachesBeyond(
  rule: CompiledRule,
  op: Operation,
  { tool, sandbox }: ResolvedCall,
  mode: PermissionMode,
  { rules, roots }: AgentRights,
): boolean {
  const isNamed = (file: FileOperation): boolean =>
    rules.some((one) => one.effect === "allow" && covers(one, file, tool, roots));
  // A write through a link in the project needs a rule for the link's path as well as for its target.
  if (op.kind === "write")
    return (
      rule.path !== undefined &&
      mode !== "acceptEdits" &&
      isInProject(roots, op.given) &&
      !isNamed({ ...op, real: op.given })
    );
  // `Bash(rm *)` was written for the project's files.
  if (op.kind !== "command" || sandbox === "inside" || !hasWildcard(rule.pattern ?? "")) return false;
  return filesOutside(op, roots).some((file) => !isNamed(file));
}

/** The files outside the project that a command is known to change or copy. */
function filesOutside({ files }: CommandOperation, roots: PermissionRoots): FileOperation[] {
  return files.filter(({ kind, real, revealsNothing }) =>
    kind === "write"
      ? !isInProject(roots, real) && !isOwnWorktree(roots, real)
      : !revealsNothing && !isFreeToRead(roots, real),
  );
}

/** Says why the mode allows this operation without a rule. Returns undefined if it does not. */
function whyFree(
  op: Operation,
  call: ResolvedCall,
  mode: PermissionMode,
  { roots, readOnly, rules }: AgentRights,
): string | undefined {
  const relaxed = mode !== "plan" && mode !== "dontAsk";
  const inSandbox = relaxed && !readOnly && call.sandbox === "inside" ? "It runs in the sandbox." : undefined;
  const mayRead = (file: FileOperation): boolean =>
    isFreeToRead(roots, file.real) ||
    rules.some((rule) => rule.effect === "allow" && covers(rule, file, call.tool, roots));
  switch (op.kind) {
    case "read":
      if (op.implied) return "";
      if (isFreeToRead(roots, op.real)) return "Reads in the project are free.";
      // The sandbox does not stop reads outside the project, so those still ask inside it.
      return op.revealsNothing ? inSandbox : undefined;
    case "write":
      if (op.implied) return "";
      if (relaxed && isOwnWorktree(roots, op.real)) return "Edits in the agent's own worktree are free.";
      return mode === "acceptEdits" && isInProject(roots, op.real) ? EDITS_ARE_FREE : inSandbox;
    case "command": {
      if (call.sandbox === "leaving") return undefined;
      if (op.readOnly) return `${describe(op)} is read-only.`;
      if (op.files.some((file) => file.kind === "read" && !file.revealsNothing && !mayRead(file)))
        return undefined;
      const staysInProject = op.files.every(({ kind, real }) =>
        kind === "read" ? isFreeToRead(roots, real) : isInProject(roots, real) || isOwnWorktree(roots, real),
      );
      return mode === "acceptEdits" && op.onlyEdits && staysInProject ? EDITS_ARE_FREE : inSandbox;
    }
    case "land":
      return mode === "acceptEdits" ? EDITS_ARE_FREE : undefined;
    case "dispatch":
      return op.needsConsent ? undefined : `${call.tool} needs no permission.`;
    case "skill":
      return op.grants?.length ? undefined : `${call.tool} needs no permission.`;
    case "worktree":
      return `${call.tool} needs no permission.`;
    default:
      return undefined;
  }
}

function whyAsk(op: Operation, { sandbox }: ResolvedCall, roots: PermissionRoots): string {
  if (op.kind === "source" && op.dialect === "bash") return "The command could not be parsed.";
  if (op.kind === "unknown") return "Skein cannot tell what this call does.";
  if (op.kind === "command" && sandbox === "leaving")
    return "The agent asks to run this outside the sandbox.";
  if ((op.kind === "read" || op.kind === "write") && !isFreeToRead(roots, op.real)) {
    return `${op.real} is outside the project.`;
  }
  const [outside] = op.kind === "command" ? filesOutside(op, roots) : [];
  if (outside) return `No rule allows ${describe(op)} to use ${outside.real}, which is outside the project.`;
  if (op.kind === "skill")
    return `The skill ${op.name} brings: ${oneLine(op.grants?.join(", ") ?? "", 2000)}.`;
  return `No rule allows ${describe(op)}.`;
}

function describe(op: Operation): string {
  switch (op.kind) {
    case "read":
      return `reading ${op.real}`;
    case "write":
      return `writing ${op.real}`;
    case "command":
    case "source":
      return `\`${oneLine(op.text, 120)}\``;
    case "fetch":
      return `${op.port === undefined ? "fetching from" : "connecting to"} ${addressOf(op.host, op.port)}`;
    case "search":
      return "searching the web";
    case "mcp":
      return `the tool ${op.tool} of the MCP server ${op.server}`;
    case "skill":
      return `the skill ${op.name}`;
    case "dispatch":
      return `dispatching ${op.agentType}`;
    case "unknown":
      return `"${oneLine(op.what, 120)}"`;
    case "job":
      return `running ${op.what}`;
    case "worktree":
      return "making or discarding a worktree";
    case "land":
      return "landing";
  }
}
