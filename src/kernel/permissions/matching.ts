import { coversConnection } from "./connections.js";
import type { CommandNeed, FileNeed, Need } from "./needs.js";
import { reachesInto } from "./path-pattern.js";
import { bearsOn, type ActiveRule } from "./rulebook.js";
import { MAIN_FIELDS, parameterOf } from "./rules.js";
import { inCheckout, type Territory } from "./territory.js";
import {
  grantsHost,
  hasWildcard,
  matchesCommand,
  matchesHost,
  matchesWildcards,
  mayMatchCommand,
} from "./wildcards.js";

/** Whether a rule without a pattern names this tool, or its MCP server. */
export function namesTool(rule: ActiveRule, tool: string): boolean {
  if (rule.pattern !== undefined) return false;
  const isServer = /^mcp__(?!.*__)/.test(rule.tool);
  return matchesWildcards(rule.tool, tool) || (isServer && tool.startsWith(`${rule.tool}__`));
}

/** Whether a rule such as `Agent(model:opus)` matches a field of this call's input. */
export function matchesParameter(rule: ActiveRule, tool: string, input: unknown): boolean {
  const parameter = parameterOf(rule.pattern ?? "");
  if (!parameter || parameter.name === MAIN_FIELDS.get(tool)) return false;
  if (!namesTool({ ...rule, pattern: undefined }, tool)) return false;
  const value: unknown = Object.entries(input ?? {}).find(([name]) => name === parameter.name)?.[1];
  const isScalar = typeof value === "string" || typeof value === "number" || typeof value === "boolean";
  return isScalar && matchesWildcards(parameter.value, String(value));
}

/** A restriction is held against every name of a thing, and a grant only against what it really is. */
export function covers(rule: ActiveRule, need: Need, tool: string, territory: Territory): boolean {
  const { pattern } = rule;
  const restricts = rule.effect !== "allow";
  switch (need.kind) {
    case "read":
    case "write":
      return bearsOn(rule, need.kind, tool) && coversFile(rule, need, territory);
    case "command":
      if (rule.tool !== "Bash") return false;
      if (pattern === undefined) return true;
      return restricts ? need.spellings.some((text) => matchesCommand(pattern, text)) : grants(pattern, need);
    case "source": {
      const own = rule.tool === (need.dialect === "bash" ? "Bash" : "PowerShell");
      if (restricts) {
        const matches = (text: string): boolean =>
          pattern === undefined || matchesCommand(pattern.toLowerCase(), text.toLowerCase());
        return (own || rule.tool === "Bash") && [need.text, ...need.guesses].some(matches);
      }
      if (!own || need.dialect === "bash") return false;
      // A wildcard must not swallow a second command.
      const isSimple = !/[;&|\r\n(){}`<>]/.test(need.text);
      return (
        pattern === undefined || ((isSimple || !hasWildcard(pattern)) && matchesCommand(pattern, need.text))
      );
    }
    case "fetch":
      if (need.port !== undefined) return coversConnection(rule, need.host, need.port);
      return (
        rule.tool === "WebFetch" &&
        (pattern === undefined || (restricts ? matchesHost : grantsHost)(pattern, need.host))
      );
    case "dispatch":
      return (
        rule.tool === "Agent" &&
        matchesWildcards((pattern ?? "*").toLowerCase(), need.agentType.toLowerCase())
      );
    case "skill":
      return rule.tool === "Skill" && matchesCommand(pattern ?? "*", need.name);
    case "mcp":
      return (
        namesTool(rule, `mcp__${need.server}__${need.tool}`) ||
        (tool.startsWith("mcp__") && namesTool(rule, tool))
      );
    case "search":
      return namesTool(rule, "WebSearch");
    case "worktree":
      return namesTool(rule, tool);
    case "land":
      return namesTool(rule, "Land");
  }
}

function coversFile({ effect, path }: ActiveRule, { given, real }: FileNeed, territory: Territory): boolean {
  const paths = effect === "allow" ? [real] : [real, given];
  return !path || paths.some((one) => path.matches(one) || path.matches(inCheckout(territory, one)));
}

function grants(pattern: string, { grantable, wrapped, program, needsExactRule }: CommandNeed): boolean {
  if (needsExactRule && hasWildcard(pattern)) return false;
  const texts = pattern.includes(program.split("*", 1)[0] ?? "") ? [...grantable, ...wrapped] : grantable;
  return texts.some((text) => matchesCommand(pattern, text));
}

/** Whether a restriction might apply, in a way that shows only when the command runs. */
export function mightCover(rule: ActiveRule, need: Need, territory: Territory, sandboxed: boolean): boolean {
  const { pattern, path } = rule;
  if (need.kind === "read" || need.kind === "write") {
    const { contents, real } = need;
    if (!contents || !path || !bearsOn(rule, need.kind)) return false;
    // The sandbox keeps a command from the restricted files on disk, but not from those in git's history.
    if (sandboxed && !contents.all && contents.git !== "ever") return false;
    return reachesInto(path, real) || reachesInto(path, inCheckout(territory, real));
  }
  if (need.kind === "command" && need.readsUnknownFile && path && bearsOn(rule, "read")) return !sandboxed;
  if (rule.tool !== "Bash" || pattern === undefined) return false;
  if (need.kind === "source") return need.dialect === "bash";
  return need.kind === "command" && need.knownStarts.some((start) => mayMatchCommand(pattern, start));
}
