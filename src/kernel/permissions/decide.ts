import type { PermissionMode } from "../../protocol/agent.js";
import { oneLine } from "../../platform/text.js";
import { addressOf } from "./connections.js";
import type { GateCall } from "./gate-port.js";
import { covers, matchesParameter, mightCover, namesTool } from "./matching.js";
import { changesNothing, type FileNeed, type Need } from "./needs.js";
import { EFFECTS, nameOf, type ActiveRule, type Effect } from "./rulebook.js";
import {
  isCritical,
  isFreeToRead,
  isInProject,
  isOthersCheckout,
  isOwnWorktree,
  isProtected,
  isToolSetting,
  type Territory,
} from "./territory.js";
import { hasWildcard, matchesCommand } from "./wildcards.js";

export interface Call {
  tool: string;
  /** The whole of a Bash command. */
  script?: string;
  needs: Need[];
  input?: unknown;
  advice?: GateCall["advice"];
  /** Whether its command runs in the sandbox, or has asked to leave one. */
  sandbox?: "inside" | "leaving";
}

/** An agent's rights at one moment. */
export interface Standing {
  /** Its own and every ancestor's. */
  modes: PermissionMode[];
  /** It or an ancestor is read-only. */
  readOnly: boolean;
  rules: ActiveRule[];
  territory: Territory;
}

export interface Decision {
  decision: Effect;
  reason: string;
  /** What an allow rule could settle. */
  open: Need[];
  /** The rule that decided, if one did. */
  rule?: ActiveRule;
}

const allow = (reason: string): Decision => ({ decision: "allow", reason, open: [] });
const ask = (reason: string, ...open: Need[]): Decision => ({ decision: "ask", reason, open });
const deny = (reason: string): Decision => ({ decision: "deny", reason, open: [] });

/** The strictest outcome of any part of the call, under any mode in the agent's line. */
export function decide(call: Call, standing: Standing): Decision {
  const all = [...new Set(standing.modes)].flatMap((mode) =>
    [...call.needs.map((need) => decideNeed(need, call, mode, standing)), ...decideWhole(call, standing)].map(
      (outcome) => underMode(outcome, mode),
    ),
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

/** Restrictions on the tool itself, and on a command line as a whole, such as `curl * | sh`. */
function decideWhole({ tool, script, input, advice }: Call, { rules }: Standing): Decision[] {
  const matches = (rule: ActiveRule): boolean =>
    namesTool(rule, tool) ||
    matchesParameter(rule, tool, input) ||
    (rule.tool === "Bash" && script !== undefined && matchesCommand(rule.pattern ?? "*", script));
  const outcomes = rules
    .filter((rule) => rule.effect !== "allow" && matches(rule))
    .map((rule) => decidedBy(rule));
  return advice?.decision === "ask" ? [...outcomes, ask(`A hook asks: ${advice.reason}`)] : outcomes;
}

function decidedBy(rule: ActiveRule, need?: Need): Decision {
  // The file is not named, since the rule may hide its name from the agent.
  const where = need && "within" in need ? ` a file in ${need.within}` : "";
  return { decision: rule.effect, reason: `The ${nameOf(rule)} matches${where}.`, open: [], rule };
}

function decideNeed(need: Need, call: Call, mode: PermissionMode, standing: Standing): Decision {
  const { rules, territory } = standing;
  const ruleFor = (effect: Effect): ActiveRule | undefined =>
    rules.find((rule) => rule.effect === effect && covers(rule, need, call.tool, territory));

  const denying = ruleFor("deny");
  if (denying) return decidedBy(denying, need);
  const barred = bar(need, mode, standing) ?? safeguard(need, call, mode, standing);
  if (barred) return barred;
  const asking = ruleFor("ask");
  if (asking) return decidedBy(asking, need);
  if (mode === "bypassPermissions") return allow("In bypassPermissions mode only an ask rule asks.");

  const granting = rules.find((rule) => rule.effect === "allow" && grants(rule, need, call, territory));
  if (granting) return decidedBy(granting);
  const free = freedom(need, call, mode, standing);
  if (free !== undefined) return allow(free);
  if (call.advice?.decision === "allow") return allow(`A hook allows it: ${call.advice.reason}`);
  return ask(whyAsk(need, call, territory), need);
}

/** What no rule and no answer can allow. */
function bar(need: Need, mode: PermissionMode, { readOnly }: Standing): Decision | undefined {
  if (need.kind === "dispatch" && need.inWorktree && mode === "plan")
    return deny(
      "In plan mode nothing is changed, and a worktree needs a new branch. Dispatch an agent that needs none.",
    );
  if (changesNothing(need) || (!readOnly && mode !== "plan")) return undefined;
  const what = ["write", "worktree", "land"].includes(need.kind)
    ? "changes files"
    : "is not known to be read-only";
  return deny(
    `${readOnly ? "This agent is read-only" : "In plan mode nothing is changed"}, and ${describe(need)} ${what}.`,
  );
}

/** What asks whatever the allow rules say. */
function safeguard(need: Need, call: Call, mode: PermissionMode, standing: Standing): Decision | undefined {
  const { rules, territory } = standing;
  const sandboxed = call.sandbox === "inside";
  const bypass = mode === "bypassPermissions";

  // The sandbox stops a command's writes, but tests run in another checkout would pass on the wrong code.
  const reached = need.kind === "command" ? [...need.folders, ...(sandboxed ? [] : need.mentions)] : [];
  const touched = need.kind === "write" ? [need.real] : reached;
  const foreign = touched.find((path) => isOthersCheckout(territory, path));
  if (foreign !== undefined && !(bypass && need.kind === "command")) {
    const reason = `${foreign} is outside this agent's worktree, ${territory.worktree}, where its changes belong.`;
    return sandboxed || bypass ? deny(reason) : ask(reason);
  }
  if (need.kind === "write" && [need.real, need.given].some((path) => isProtected(territory, path))) {
    return ask(`${need.given} belongs to git, or configures Skein or the editor, so writing it always asks.`);
  }

  if (
    need.kind === "write" &&
    !bypass &&
    [need.real, need.given].some((path) => isToolSetting(territory, path))
  )
    return ask(`${need.given} configures a tool that runs commands, so writing it asks.`);
  const critical = need.kind === "command" && need.removes.find((path) => isCritical(territory, path));
  if (critical) return ask(`${describe(need)} could remove all of ${critical}, so it always asks.`);

  const doubts = rules.filter(
    (rule) => rule.effect !== "allow" && mightCover(rule, need, territory, sandboxed),
  );
  const doubt = doubts.find(({ effect }) => effect === "deny") ?? doubts[0];
  if (!doubt) return undefined;
  const reason = `The ${nameOf(doubt)} may match${whatIsUnclear(need)}`;
  return bypass && doubt.effect === "deny" ? deny(reason) : ask(reason);
}

function whatIsUnclear(need: Need): string {
  if (need.kind === "write") return ` files in ${need.given}. Name the files instead.`;
  if (need.kind === "command" && need.readsUnknownFile)
    return `: which files ${describe(need)} reads cannot be told from its text. Name them, or use the Read or Grep tool.`;
  if (need.kind !== "read") return `: what ${describe(need)} runs cannot be told from its text.`;
  return need.contents?.git
    ? ` files that git would print from ${need.given}. Name the paths that you need after --, or use --stat.`
    : ` files in ${need.given}. The Grep tool leaves those out.`;
}

function grants(
  rule: ActiveRule,
  need: Need,
  { tool, script, sandbox }: Call,
  territory: Territory,
): boolean {
  if (rule.tool === "Bash" && script !== undefined) {
    // Leaving the sandbox takes a rule that names the command.
    if (rule.pattern === undefined) return sandbox !== "leaving" && need.kind !== "source";
    if (!hasWildcard(rule.pattern) && matchesCommand(rule.pattern, script)) return true;
  }
  return covers(rule, need, tool, territory);
}

/** Why the mode lets this pass without a rule, if it does. */
function freedom(
  need: Need,
  call: Call,
  mode: PermissionMode,
  { territory, readOnly, rules }: Standing,
): string | undefined {
  const relaxed = mode !== "plan" && mode !== "dontAsk";
  const inSandbox = relaxed && !readOnly && call.sandbox === "inside" ? "It runs in the sandbox." : undefined;
  const mayRead = (file: FileNeed): boolean =>
    isFreeToRead(territory, file.real) ||
    rules.some((rule) => rule.effect === "allow" && covers(rule, file, call.tool, territory));
  switch (need.kind) {
    case "read":
      if (need.implied) return "";
      if (isFreeToRead(territory, need.real)) return "Reads in the project are free.";
      // The sandbox does not keep a command from reading outside the project, so it frees no such read.
      return need.revealsNothing ? inSandbox : undefined;
    case "write":
      if (need.implied) return "";
      if (relaxed && isOwnWorktree(territory, need.real))
        return "Edits in the agent's own worktree are free.";
      return mode === "acceptEdits" && isInProject(territory, need.real)
        ? "In acceptEdits mode, edits in the project are free."
        : inSandbox;
    case "command": {
      if (call.sandbox === "leaving") return undefined;
      if (need.readOnly) return `${describe(need)} is read-only.`;
      if (need.files.some((file) => file.kind === "read" && !file.revealsNothing && !mayRead(file)))
        return undefined;
      const staysInProject = need.files.every(({ kind, real }) =>
        kind === "read"
          ? isFreeToRead(territory, real)
          : isInProject(territory, real) || isOwnWorktree(territory, real),
      );
      return mode === "acceptEdits" && need.onlyEdits && staysInProject
        ? "In acceptEdits mode, edits in the project are free."
        : inSandbox;
    }
    case "land":
      return mode === "acceptEdits" ? "In acceptEdits mode, edits in the project are free." : undefined;
    case "dispatch":
    case "skill":
    case "worktree":
      return `${call.tool} needs no permission.`;
    default:
      return undefined;
  }
}

function whyAsk(need: Need, { sandbox }: Call, territory: Territory): string {
  if (need.kind === "source" && need.dialect === "bash") return "The command could not be parsed.";
  if (need.kind === "command" && sandbox === "leaving")
    return "The agent asks to run this outside the sandbox.";
  if ((need.kind === "read" || need.kind === "write") && !isFreeToRead(territory, need.real)) {
    return `${need.real} is outside the project.`;
  }
  return `No rule allows ${describe(need)}.`;
}

function describe(need: Need): string {
  switch (need.kind) {
    case "read":
      return `reading ${need.real}`;
    case "write":
      return `writing ${need.real}`;
    case "command":
    case "source":
      return `\`${oneLine(need.text, 120)}\``;
    case "fetch":
      return `${need.port === undefined ? "fetching from" : "connecting to"} ${addressOf(need.host, need.port)}`;
    case "search":
      return "searching the web";
    case "mcp":
      return `the tool ${need.tool} of the MCP server ${need.server}`;
    case "skill":
      return `the skill ${need.name}`;
    case "dispatch":
      return `dispatching ${need.agentType}`;
    case "worktree":
      return "making or discarding a worktree";
    case "land":
      return "landing";
  }
}
