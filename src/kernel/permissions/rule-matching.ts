import type { CommandOperation, FileOperation, Operation } from "./operations.js";
import { reachesInto } from "./path-pattern.js";
import { inCheckout, type PermissionRoots } from "./roots.js";
import { bearsOn, MAIN_FIELDS, parameterOf, type CompiledRule } from "./rules.js";
import {
  grantsHost,
  hasWildcard,
  matchesCommand,
  matchesHost,
  matchesWildcards,
  mayMatchCommand,
} from "./wildcards.js";

/** Whether a rule without a pattern names this tool, or its MCP server. */
export function namesTool(rule: CompiledRule, tool: string): boolean {
  if (rule.pattern !== undefined) return false;
  const isServer = /^mcp__(?!.*__)/.test(rule.tool);
  return matchesWildcards(rule.tool, tool) || (isServer && tool.startsWith(`${rule.tool}__`));
}

/** Whether a rule such as `Agent(model:opus)` matches a field of this call's input. */
export function matchesParameter(rule: CompiledRule, tool: string, input: unknown): boolean {
  const parameter = parameterOf(rule.pattern ?? "");
  if (!parameter || parameter.name === MAIN_FIELDS.get(tool)) return false;
  if (!namesTool({ ...rule, pattern: undefined }, tool)) return false;
  const value: unknown = Object.entries(input ?? {}).find(([name]) => name === parameter.name)?.[1];
  const isScalar = typeof value === "string" || typeof value === "number" || typeof value === "boolean";
  return isScalar && matchesWildcards(parameter.value, String(value));
}

/**
 * Whether a rule matches an operation. Deny and ask rules match any spelling of a path or command, and allow rules
 * only the real one.
 */
export function covers(rule: CompiledRule, op: Operation, tool: string, roots: PermissionRoots): boolean {
  const { pattern } = rule;
  const restricts = rule.effect !== "allow";
  switch (op.kind) {
    case "read":
    case "write":
      return bearsOn(rule, op.kind, tool) && coversFile(rule, op, roots);
    case "command":
      if (rule.tool !== "Bash") return false;
      if (pattern === undefined) return true;
      return restricts ? op.spellings.some((text) => matchesCommand(pattern, text)) : grants(pattern, op);
    case "source": {
      const own = rule.tool === (op.dialect === "bash" ? "Bash" : "PowerShell");
      if (restricts) {
        const matches = (text: string): boolean =>
          pattern === undefined || matchesCommand(pattern.toLowerCase(), text.toLowerCase());
        return (own || rule.tool === "Bash") && [op.text, ...op.guesses].some(matches);
      }
      if (!own || op.dialect === "bash") return false;
      // A wildcard must not also match a second command.
      const isSimple = !/[;&|\r\n(){}`<>]/.test(op.text);
      return (
        pattern === undefined || ((isSimple || !hasWildcard(pattern)) && matchesCommand(pattern, op.text))
      );
    }
    case "fetch":
      if (op.port !== undefined) return coversConnection(rule, op.host, op.port);
      return (
        rule.tool === "WebFetch" &&
        (pattern === undefined || (restricts ? matchesHost : grantsHost)(pattern, op.host))
      );
    case "dispatch":
      return (
        rule.tool === "Agent" && matchesWildcards((pattern ?? "*").toLowerCase(), op.agentType.toLowerCase())
      );
    case "job":
      if (pattern === undefined) return rule.tool === tool;
      return (
        rule.tool === tool &&
        op.name !== undefined &&
        matchesWildcards(pattern.toLowerCase(), op.name.toLowerCase())
      );
    case "skill": {
      const names = [op.name, ...((restricts && op.aliases) || [])];
      return (
        rule.tool === "Skill" &&
        names.some((name) => matchesCommand((pattern ?? "*").replace(/^\//, ""), name))
      );
    }
    case "mcp":
      return (
        namesTool(rule, `mcp__${op.server}__${op.tool}`) ||
        (tool.startsWith("mcp__") && namesTool(rule, tool))
      );
    case "search":
      return namesTool(rule, "WebSearch");
    case "unknown":
      return false;
    case "worktree":
      return namesTool(rule, tool);
    case "land":
      return namesTool(rule, "Land");
  }
}

function coversFile(
  { effect, path }: CompiledRule,
  { given, real }: FileOperation,
  roots: PermissionRoots,
): boolean {
  const paths = effect === "allow" ? [real] : [real, given];
  return !path || paths.some((one) => path.matches(one) || path.matches(inCheckout(roots, one)));
}

function grants(pattern: string, { grantable, wrapped, program, needsExactRule }: CommandOperation): boolean {
  if (needsExactRule && hasWildcard(pattern)) return false;
  const texts = pattern.includes(program.split("*", 1)[0] ?? "") ? [...grantable, ...wrapped] : grantable;
  return texts.some((text) => matchesCommand(pattern, text));
}

/** Whether a deny or ask rule might match in a way that only shows once the command runs. */
export function mightCover(
  rule: CompiledRule,
  op: Operation,
  roots: PermissionRoots,
  sandboxed: boolean,
): boolean {
  const { pattern, path } = rule;
  if (op.kind === "read" || op.kind === "write") {
    const { contents, real } = op;
    if (!contents || !path || !bearsOn(rule, op.kind)) return false;
    // The sandbox keeps a command from the restricted files on disk, but not from those in git's history.
    if (sandboxed && !contents.all && contents.git !== "ever") return false;
    return reachesInto(path, real) || reachesInto(path, inCheckout(roots, real));
  }
  if (op.kind === "command" && op.readsUnknownFile && path && bearsOn(rule, "read")) return !sandboxed;
  if (rule.tool !== "Bash" || pattern === undefined) return false;
  if (op.kind === "source") return op.dialect === "bash";
  return op.kind === "command" && op.knownStarts.some((start) => mayMatchCommand(pattern, start));
}

/** `host` is written as in a URL, with brackets around an IPv6 address. */
function isThisMachine(host: string): boolean {
  return /^((.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/.test(host);
}

/** The host, with its port unless that is the web's usual one. */
export function addressOf(host: string, port?: number): string {
  const isUsual = port === undefined || ((port === 80 || port === 443) && !isThisMachine(host));
  return isUsual ? host : `${host}:${port}`;
}

/**
 * Matches a sandboxed command's connection against `WebFetch(domain:HOST[:PORT])`. A bare `WebFetch` rule never
 * matches, and an allow rule for the user's own machine must name the port.
 */
function coversConnection({ tool, pattern, effect }: CompiledRule, host: string, port: number): boolean {
  if (tool !== "WebFetch" || pattern === undefined) return false;
  const [, name = pattern, onlyPort] = /^(.+):(\d+)$/.exec(pattern) ?? [];
  const isNamed = (effect === "allow" ? grantsHost : matchesHost)(name, host);
  if (onlyPort !== undefined) return Number(onlyPort) === port && isNamed;
  return isNamed && (effect !== "allow" || !isThisMachine(host));
}
