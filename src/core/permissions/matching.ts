import { coversConnection } from "./connections.js";
import type { CommandNeed, FileNeed, Need } from "./needs.js";
import { reachesInto } from "./path-pattern.js";
import { governs, type ActiveRule } from "./rulebook.js";
import { inCheckout, type Territory } from "./territory.js";
import { hasWildcard, matchesCommand, matchesHost, matchesWildcards, mayMatchCommand } from "./wildcards.js";

/** Whether a rule without a pattern names this tool, or its MCP server. */
export function namesTool(rule: ActiveRule, tool: string): boolean {
  if (rule.pattern !== undefined) return false;
  const isServer = /^mcp__(?!.*__)/.test(rule.tool);
  return matchesWildcards(rule.tool, tool) || (isServer && tool.startsWith(`${rule.tool}__`));
}

/** A restriction is held against every name of a thing, and a grant only against what it really is. */
export function covers(rule: ActiveRule, need: Need, tool: string, territory: Territory): boolean {
  const { pattern } = rule;
  const restricts = rule.effect !== "allow";
  switch (need.kind) {
    case "read":
    case "write":
      return governs(rule, need.kind, tool) && coversFile(rule, need, territory);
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
      return rule.tool === "WebFetch" && (pattern === undefined || matchesHost(pattern, need.host));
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
    case "land":
      return namesTool(rule, "Land");
  }
}

function coversFile({ effect, path }: ActiveRule, { given, real }: FileNeed, territory: Territory): boolean {
  const paths = effect === "allow" ? [real] : [real, given];
  return !path || paths.some((one) => path.matches(one) || path.matches(inCheckout(territory, one)));
}

function grants(pattern: string, { grantable, wrapped, program }: CommandNeed): boolean {
  const texts = pattern.includes(program.split("*", 1)[0] ?? "") ? [...grantable, ...wrapped] : grantable;
  return texts.some((text) => matchesCommand(pattern, text));
}

/** Whether a restriction might apply, in a way that shows only when the command runs. */
export function mightCover(rule: ActiveRule, need: Need, territory: Territory): boolean {
  const { pattern, path } = rule;
  if (need.kind === "read" && need.deep && path && governs(rule, "read")) {
    return reachesInto(path, need.real) || reachesInto(path, inCheckout(territory, need.real));
  }
  if (rule.tool !== "Bash" || pattern === undefined) return false;
  if (need.kind === "source") return need.dialect === "bash";
  return need.kind === "command" && need.knownStarts.some((start) => mayMatchCommand(pattern, start));
}
