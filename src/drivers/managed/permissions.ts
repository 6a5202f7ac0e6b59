import { join } from "node:path";
import type { AgentRights } from "../../kernel/permissions/decide.js";
import { covers, namesTool } from "../../kernel/permissions/rule-matching.js";
import { governs, type CompiledRule } from "../../kernel/permissions/rules.js";
import { isProtected } from "../../kernel/permissions/roots.js";

function restrictionsOf({ rules }: AgentRights): CompiledRule[] {
  return rules.filter(({ effect }) => effect !== "allow");
}

/**
 * The tools whose calls must wait for the gate here. Any other is one that the gate would allow whatever its
 * input, so it runs there unasked, and goes on running while Skein is closed.
 */
export function toolsToAsk(
  tools: readonly string[],
  rights: AgentRights,
  { contained, hasHooks }: { contained: boolean; hasHooks: boolean },
): string[] {
  const { rules, modes, readOnly } = rights;
  const restrictions = restrictionsOf(rights);
  const bypasses = modes.every((mode) => mode === "bypassPermissions");
  const mayChange = !readOnly && !modes.includes("plan");
  const isRelaxed = mayChange && !modes.includes("dontAsk");

  const isFree = (tool: string): boolean => {
    const isReader = ["Read", "Glob", "Grep"].includes(tool);
    const isWriter = tool === "Edit" || tool === "Write";
    // Files under a rule about reading a path were never uploaded.
    const bears = (rule: CompiledRule): boolean =>
      namesTool(rule, tool) ||
      (!isReader && rule.tool === tool) ||
      ((isReader || tool === "Bash") && governs(rule, "read", tool) && !rule.path) ||
      ((isWriter || tool === "Bash") && governs(rule, "write", tool));
    if (hasHooks || restrictions.some(bears)) return false;
    if (isReader) return true;
    // Otherwise it could write a git configuration that the save command would run.
    if (isWriter) return isRelaxed && tools.includes("Bash") && isFree("Bash");
    const isAllowed = bypasses || rules.some((rule) => rule.effect === "allow" && namesTool(rule, tool));
    return tool === "Bash" ? (isRelaxed && contained) || (mayChange && isAllowed) : isAllowed;
  };
  // An agent without Bash still has it there, for Skein's own two commands.
  const asked = tools.filter((tool) => !isFree(tool));
  return [...asked, ...(tools.includes("Bash") ? [] : ["Bash"])].sort();
}

/** What the rules say of a file that has come back changed, by whatever tool. `path` is from the project's top. */
export function rulingOn(path: string, rights: AgentRights): "allow" | "ask" | "deny" {
  const { roots, readOnly } = rights;
  const file = join(roots.checkout, path);
  const need = { kind: "write", given: file, real: file } as const;
  const matching = restrictionsOf(rights).filter((rule) => rule.path && covers(rule, need, "Edit", roots));
  if (readOnly || matching.some(({ effect }) => effect === "deny")) return "deny";
  return matching.length > 0 || isProtected(roots, file) ? "ask" : "allow";
}

/** Whether a symbolic link can lead out of the project. A `..` after another part may climb out of a link. */
export function leadsOut(path: string, target: string): boolean {
  const parts = target.split(/[/\\]/).filter((part) => part !== "." && part !== "");
  const climbs = parts.lastIndexOf("..") + 1;
  return (
    /^([/\\]|[a-z]:)/i.test(target) ||
    parts.slice(0, climbs).some((part) => part !== "..") ||
    climbs >= path.split("/").length ||
    parts.some((part) => part.toLowerCase() === ".git")
  );
}
