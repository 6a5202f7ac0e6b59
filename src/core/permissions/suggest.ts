import { addressOf } from "./connections.js";
import type { Call } from "./decide.js";
import type { Need } from "./needs.js";
import { patternFor } from "./path-pattern.js";
import { inCheckout, type Territory } from "./territory.js";
import { escapeWildcards } from "./wildcards.js";

const MAX_RULES = 5;
const MAX_RULE_LENGTH = 400;

/** Everyday commands whose further arguments choose what to check or record, and not what to do. */
const ROUTINE =
  /^((npm|pnpm|yarn|bun) (test|run [\w:.][\w:.-]*)|cargo (test|check|build|clippy)|git (add|commit))(?= |$)/;

/** The narrowest rules that would cover what is open. Empty if they would be too many or too long to review. */
export function suggestRules(open: Need[], call: Call, territory: Territory): string[] {
  const rules = [...new Set(open.map((need) => ruleFor(need, call, territory)))];
  const fits = rules.length <= MAX_RULES && rules.every((rule) => rule.length <= MAX_RULE_LENGTH);
  return fits ? rules : [];
}

function ruleFor(need: Need, { script }: Call, territory: Territory): string {
  switch (need.kind) {
    case "read":
    case "write": {
      // A path rule for a folder would cover every file in it, for every tool.
      if (script !== undefined && need.kind === "read") return `Bash(${escapeWildcards(script)})`;
      const pattern = patternFor(inCheckout(territory, need.real), territory.project);
      return `${need.kind === "read" ? "Read" : "Edit"}(${pattern})`;
    }
    case "command": {
      const routine = ROUTINE.exec(need.grantable[0] ?? "")?.[0];
      return `Bash(${routine ? `${routine} *` : escapeWildcards(need.text)})`;
    }
    case "source":
      return `${need.dialect === "bash" ? "Bash" : "PowerShell"}(${escapeWildcards(need.text)})`;
    case "fetch":
      return `WebFetch(domain:${escapeWildcards(addressOf(need.host, need.port))})`;
    case "search":
      return "WebSearch";
    case "mcp":
      return `mcp__${need.server}__${need.tool}`;
    case "skill":
      return `Skill(${escapeWildcards(need.name)})`;
    case "dispatch":
      return `Agent(${escapeWildcards(need.agentType)})`;
    case "land":
      return "Land";
  }
}
