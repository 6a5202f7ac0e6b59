import { dirname } from "node:path";
import { isInside } from "../../platform/paths.js";
import type { PermissionRequest } from "../../protocol/requests.js";
import { addressOf } from "./connections.js";
import type { Call } from "./decide.js";
import type { Need } from "./needs.js";
import { patternFor } from "./path-pattern.js";
import { names } from "./shell/options.js";
import { inCheckout, isCritical, type Territory } from "./territory.js";
import { escapeWildcards } from "./wildcards.js";

const MAX_RULES = 5;
const MAX_RULE_LENGTH = 400;

/** Everyday commands whose further arguments choose what to check or record, and not what to do. */
const ROUTINE =
  /^((npm|pnpm|yarn|bun) (test|run [\w:.][\w:.-]*)|cargo (test|check|build|clippy)|git (add|commit))(?= |$)/;

/** The narrowest rules that would cover what is open. Empty if they would be too many or too long to review. */
export function suggestRules(open: Need[], call: Call, territory: Territory): string[] {
  return reviewable(open.map((need) => ruleFor(need, call, territory)));
}

/** Programs whose first arguments say what kind of work they do. */
const WITH_SUBCOMMANDS =
  /^(python3? -m \w+|node --test|(npx|bunx|(npm|pnpm|yarn|bundle) exec|(uv|poetry|pipenv) run) [a-z][\w.-]*|(git|npm|pnpm|yarn|bun|deno|cargo|go|dotnet|swift|mix|make|just|mvn|gradle|\.\/(gradlew|mvnw)) [a-z][\w:.-]*)(?= |$)/;
/** Test runners, checkers and builders, which people run again and again with other arguments. */
const TOOLS =
  names(`pytest jest vitest mocha rspec phpunit tox ctest tsc eslint prettier biome ruff black mypy
  pyright rubocop gofmt golangci-lint mkdir touch`);
/** With any arguments, these run anything, publish, or destroy work. */
const TOO_WIDE =
  names(`node python python3 sh bash exec run x dlx eval rm push publish reset clean checkout restore
  rebase config submodule bisect`);

/** The start that all commands of this kind share, if it is safe to offer them all. */
function kindOf(command: string): string | undefined {
  const [program = ""] = command.split(" ");
  const kind = ROUTINE.exec(command)?.[0] ?? WITH_SUBCOMMANDS.exec(command)?.[0];
  if (kind === undefined) return TOOLS.includes(program) ? program : undefined;
  return TOO_WIDE.includes(kind.split(" ").at(-1) ?? "") ? undefined : kind;
}

function broaderRuleFor(need: Need, territory: Territory): { label: string; rule: string } | undefined {
  const { project } = territory;
  switch (need.kind) {
    case "write":
      return isInside(project, inCheckout(territory, need.real))
        ? { label: "all edits in the project", rule: "Edit(./**)" }
        : undefined;
    case "read": {
      const folder = dirname(need.real);
      if (isCritical(territory, folder)) return undefined;
      return { label: `reading all of ${folder}`, rule: `Read(${patternFor(folder, project)}/**)` };
    }
    case "command": {
      const kind = kindOf(need.grantable[0] ?? "");
      return kind === undefined
        ? undefined
        : { label: `${kind} with any arguments`, rule: `Bash(${kind} *)` };
    }
    case "mcp":
      return { label: `all tools of the MCP server ${need.server}`, rule: `mcp__${need.server}` };
    default:
      return undefined;
  }
}

/** Wider rules where people usually want them, and the narrow ones for the rest of the call. */
export function suggestBroader(open: Need[], call: Call, territory: Territory): PermissionRequest["broader"] {
  const offers = open.map((need) => {
    const [narrow, wide] = [ruleFor(need, call, territory), broaderRuleFor(need, territory)];
    return wide && wide.rule !== narrow ? wide : { label: "", rule: narrow };
  });
  const label = [...new Set(offers.map((offer) => offer.label))].filter(Boolean).join(" and ");
  const rules = reviewable(offers.map(({ rule }) => rule));
  return label !== "" && rules.length > 0 ? { label, rules } : undefined;
}

function reviewable(all: string[]): string[] {
  const rules = [...new Set(all)];
  return rules.length <= MAX_RULES && rules.every((rule) => rule.length <= MAX_RULE_LENGTH) ? rules : [];
}

function ruleFor(need: Need, { script, tool }: Call, territory: Territory): string {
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
    case "worktree":
      return tool;
    case "land":
      return "Land";
  }
}
