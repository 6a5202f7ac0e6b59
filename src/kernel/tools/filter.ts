import type { AgentSpec, Mode } from "../../protocol/agent.js";
import type { Definition } from "../setup/setup.js";

/** Stands for the tools of every MCP server, those that connect later too. */
const ALL_MCP = "mcp__*";
const BOARD = ["TaskCreate", "TaskUpdate", "TaskList"];
const COORDINATOR_ONLY = [
  "Agent",
  "AskUserQuestion",
  "EnterPlanMode",
  "ExitPlanMode",
  "Land",
  "TeamCreate",
  "TeamDelete",
];
const DELEGATING = [
  "Agent",
  "SendMessage",
  "AskUserQuestion",
  "Land",
  "TaskOutput",
  "TaskStop",
  "TeamCreate",
  "TeamDelete",
  ...BOARD,
];
const IN_BACKGROUND = [
  "Read",
  "Grep",
  "Glob",
  "Bash",
  "PowerShell",
  "Edit",
  "Write",
  "NotebookEdit",
  "Diagnostics",
  "WebSearch",
  "WebFetch",
  "TodoWrite",
  "Skill",
  "StructuredOutput",
  "ToolSearch",
  "CallTool",
  "EnterWorktree",
  "ExitWorktree",
  "SendMessage",
];
/** They reach only tools that the agent may call anyway. */
const MCP_GATEWAYS = ["ToolSearch", "CallTool"];

export type ToolGrant = Pick<AgentSpec, "tools" | "withheld">;

export interface Subagent {
  definition: Pick<Definition, "tools" | "disallowedTools">;
  background: boolean;
  teammate?: boolean;
}

const isMcp = (name: string): boolean => name.startsWith("mcp__");

function covers(pattern: string, name: string): boolean {
  if (!isMcp(pattern)) return pattern === name;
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

/** A tool that cannot work is left out of the model's list. A call to it still gets the tool's own error. */
export function canWork(
  name: string,
  { isRepository, canAsk, hasWebSearch, denied }: ToolConditions,
): boolean {
  if (denied.some((rule) => covers(rule, name))) return false;
  if (["EnterWorktree", "ExitWorktree", "Land"].includes(name)) return isRepository;
  if (["AskUserQuestion", "EnterPlanMode", "ExitPlanMode"].includes(name)) return canAsk;
  return name !== "WebSearch" || hasWebSearch;
}

export function coordinatorTools(pool: readonly string[], mode: Mode): ToolGrant {
  if (mode === "delegate") return { tools: pool.filter((name) => DELEGATING.includes(name)) };
  return { tools: [...pool.filter((name) => !isMcp(name) && name !== "StructuredOutput"), ALL_MCP] };
}

/** The three layers, applied to the whole pool and not to the parent's tools. */
export function filterTools(
  pool: readonly string[],
  { definition, background, teammate }: Subagent,
): ToolGrant {
  const named = definition.tools === "*" ? undefined : definition.tools;
  const mcp = named ? named.filter(isMcp) : [ALL_MCP];
  const exceptions = [
    ...(teammate || named?.includes("Agent") ? ["Agent"] : []),
    ...(teammate ? ["ExitPlanMode", ...BOARD] : []),
  ];
  // A teammate that could not talk or take a task would be no teammate.
  const implied = [
    ...(mcp.length > 0 ? MCP_GATEWAYS : []),
    ...(teammate ? ["SendMessage", "ExitPlanMode", ...BOARD] : []),
  ];
  const tools = pool
    .filter((name) => !isMcp(name))
    .filter((name) => !COORDINATOR_ONLY.includes(name) || exceptions.includes(name))
    .filter((name) => !background || IN_BACKGROUND.includes(name) || exceptions.includes(name))
    .filter((name) => !named || named.includes(name) || implied.includes(name))
    .filter((name) => !definition.disallowedTools.includes(name));
  const withheld = definition.disallowedTools.filter(isMcp);
  return { tools: [...tools, ...mcp], ...(withheld.length > 0 ? { withheld } : {}) };
}
