import { dirname } from "node:path";
import { isInside } from "../../platform/paths.js";
import type { PermissionRequest } from "../../protocol/requests.js";
import { addressOf } from "./rule-matching.js";
import type { ResolvedCall } from "./decide.js";
import type { Operation } from "./operations.js";
import { patternFor } from "./path-pattern.js";
import { names } from "./shell/words.js";
import { inCheckout, isCritical, isInProject, type PermissionRoots } from "./roots.js";
import { escapeWildcards } from "./wildcards.js";

const MAX_RULES = 5;
const MAX_RULE_LENGTH = 400;

/** Everyday commands whose further arguments choose what to check or record, and not what to do. */
const ROUTINE =
  /^((npm|pnpm|yarn|bun) (test|run [\w:.][\w:.-]*)|cargo (test|check|build|clippy)|git (add|commit))(?= |$)/;

/** The narrowest rules that would allow the operations. Empty if they are too many or too long to review. */
export function suggestRules(open: Operation[], call: ResolvedCall, roots: PermissionRoots): string[] {
  const links = open.flatMap((op) =>
    op.kind === "write" && isInProject(roots, op.given) ? { ...op, real: op.given } : [],
  );
  return reviewable([...open, ...links].map((op) => ruleFor(op, call, roots)));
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

/** The prefix that all commands of this kind share, or undefined if it is not safe to allow them all. */
function kindOf(command: string): string | undefined {
  const [program = ""] = command.split(" ");
  const kind = ROUTINE.exec(command)?.[0] ?? WITH_SUBCOMMANDS.exec(command)?.[0];
  if (kind === undefined) return TOOLS.includes(program) ? program : undefined;
  return TOO_WIDE.includes(kind.split(" ").at(-1) ?? "") ? undefined : kind;
}

function broaderRuleFor(op: Operation, roots: PermissionRoots): { label: string; rule: string } | undefined {
  const { project } = roots;
  switch (op.kind) {
    case "write":
      return isInside(project, inCheckout(roots, op.real))
        ? { label: "all edits in the project", rule: "Edit(./**)" }
        : undefined;
    case "read": {
      const folder = dirname(op.real);
      if (isCritical(roots, folder)) return undefined;
      return { label: `reading all of ${folder}`, rule: `Read(${patternFor(folder, project)}/**)` };
    }
    case "command": {
      const kind = kindOf(op.grantable[0] ?? "");
      return kind === undefined
        ? undefined
        : { label: `${kind} with any arguments`, rule: `Bash(${kind} *)` };
    }
    case "mcp":
      return { label: `all tools of the MCP server ${op.server}`, rule: `mcp__${op.server}` };
    default:
      return undefined;
  }
}

/** Wider rules where people usually want them, and the narrow ones for the rest of the call. */
export function suggestBroader(
  open: Operation[],
  call: ResolvedCall,
  roots: PermissionRoots,
): PermissionRequest["broader"] {
  const offers = open.map((op) => {
    const [narrow, wide] = [ruleFor(op, call, roots), broaderRuleFor(op, roots)];
    return wide && wide.rule !== narrow ? wide : { label: "", rule: narrow };
  });
  const label = [...new Set(offers.map((offer) => offer.label))].filter(Boolean).join(" and ");
  const rules = reviewable(offers.map(({ rule }) => rule));
  return label !== "" && rules.length > 0 ? { label, rules } : undefined;
}

function reviewable(all: (string | undefined)[]): string[] {
  if (!all.every((rule) => rule !== undefined)) return [];
  const rules = [...new Set(all)];
  return rules.length <= MAX_RULES && rules.every((rule) => rule.length <= MAX_RULE_LENGTH) ? rules : [];
}

function ruleFor(op: Operation, { script, tool }: ResolvedCall, roots: PermissionRoots): string | undefined {
  switch (op.kind) {
    case "read":
    case "write": {
      // A path rule for a folder would cover every file in it, for every tool.
      if (script !== undefined && op.kind === "read") return `Bash(${escapeWildcards(script)})`;
      // One search of the home folder must not open everything in it, credentials included.
      if (isCritical(roots, op.real)) return undefined;
      const pattern = patternFor(inCheckout(roots, op.real), roots.project);
      return `${op.kind === "read" ? "Read" : "Edit"}(${pattern})`;
    }
    case "command": {
      const routine = ROUTINE.exec(op.grantable[0] ?? "")?.[0];
      return `Bash(${routine ? `${routine} *` : escapeWildcards(op.text)})`;
    }
    case "source":
      return `${op.dialect === "bash" ? "Bash" : "PowerShell"}(${escapeWildcards(op.text)})`;
    case "fetch":
      return `WebFetch(domain:${escapeWildcards(addressOf(op.host, op.port))})`;
    case "search":
      return "WebSearch";
    case "mcp":
      return `mcp__${op.server}__${op.tool}`;
    case "skill":
      return `Skill(${escapeWildcards(op.name)})`;
    case "dispatch":
      return `Agent(${escapeWildcards(op.agentType)})`;
    case "unknown":
      return undefined;
    case "job":
      return op.name === undefined ? tool : `${tool}(${escapeWildcards(op.name)})`;
    case "worktree":
      return tool;
    case "land":
      return "Land";
  }
}
