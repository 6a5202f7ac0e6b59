import type { AgentSpec, Mode } from "../../protocol/agent.js";
import type { Definition } from "../setup/setup.js";
import type { Tool } from "./tool.js";

/** External tools are named `mcp__SERVER__TOOL` in grants and rules. This covers all of them, later ones too. */
const ALL_EXTERNAL = "mcp__*";

export type ToolGrant = Pick<AgentSpec, "tools" | "withheld">;

export interface Subagent {
  definition: Pick<Definition, "tools" | "disallowedTools">;
  background: boolean;
  teammate?: boolean;
}

const isExternal = (name: string): boolean => name.startsWith("mcp__");

function covers(pattern: string, name: string): boolean {
  if (!isExternal(pattern)) return pattern === name;
  return pattern.endsWith("*")
    ? name.startsWith(pattern.slice(0, -1))
    : name === pattern || name.startsWith(`${pattern}__`);
}

export function mayCall({ tools, withheld = [] }: ToolGrant, name: string): boolean {
  return tools.some((pattern) => covers(pattern, name)) && !withheld.some((pattern) => covers(pattern, name));
}

/** The facts about the user's set-up that decide whether a tool can work. */
export interface ToolConditions {
  isRepository: boolean;
  /** Somebody is there to answer this agent's questions and approve its plans. */
  canAsk: boolean;
  hasWebSearch: boolean;
  /** The text of each deny rule. One that is only a tool's name denies every use of it. */
  denied: string[];
}

export function canWork({ name, availability: { needs } = {} }: Tool, conditions: ToolConditions): boolean {
  return !conditions.denied.some((rule) => covers(rule, name)) && (!needs || conditions[needs]);
}

export function coordinatorTools(pool: readonly Tool[], mode: Mode): ToolGrant {
  const tools = pool
    .filter(({ name, availability: { coordinator } = {} }) =>
      mode === "delegate" ? coordinator === "any-mode" : coordinator !== "never" && !isExternal(name),
    )
    .map(({ name }) => name);
  return { tools: mode === "delegate" ? tools : [...tools, ALL_EXTERNAL] };
}

/** A subagent's tools. They are chosen from the whole pool, not from its parent's tools. */
export function filterTools(
  pool: readonly Tool[],
  { definition, background, teammate }: Subagent,
): ToolGrant {
  const listed = definition.tools === "*" ? undefined : definition.tools;
  const external = listed ? listed.filter(isExternal) : [ALL_EXTERNAL];
  const isGranted = ({
    name,
    availability: { subagents, teammates, withExternalTools } = {},
  }: Tool): boolean => {
    if (isExternal(name) || definition.disallowedTools.includes(name)) return false;
    if (teammate && teammates) return teammates === "always" || !listed || listed.includes(name);
    if (subagents === "none" || (subagents === "foreground" && background)) return false;
    if (!listed) return subagents !== "if-listed";
    return listed.includes(name) || (withExternalTools === true && external.length > 0);
  };
  const tools = [...pool.filter(isGranted).map(({ name }) => name), ...external];
  const withheld = definition.disallowedTools.filter(isExternal);
  return { tools, ...(withheld.length > 0 ? { withheld } : {}) };
}
