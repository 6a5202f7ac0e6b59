/** The text that the sidebar shows about an agent. */
import { promptTokens } from "../src/protocol/agent.js";
import { formatShare, formatTokens, plural } from "../src/protocol/format.js";
import type { AgentStatus } from "../src/protocol/status.js";
import { cacheShare, type AgentNode } from "../src/protocol/tree.js";

export function firstLine(text: string): string {
  return text.trim().slice(0, 300).split("\n", 1)[0] ?? "";
}

/** What the agent is doing, why it is waiting, or how it ended. */
export function activityOf(agent: AgentNode, status: AgentStatus): string {
  const call = agent.activities.findLast(({ state }) => state === "running");
  if (status === "asking") return "Waiting for you";
  if (status === "paused") return "Paused";
  if (status === "stopped") return "Stopped";
  if (agent.end) return firstLine(agent.end.result).replace(/^#+ |\*\*|`/g, "") || "Done";
  if (agent.hold) return agent.hold.reason;
  if (status === "queued") return "Queued";
  if (status === "idle") return "Idle";
  if (call) return `${call.tool} ${call.subject}`;
  const step = agent.todos.find(({ status }) => status === "in_progress");
  const last = agent.activities.at(-1);
  return step?.content ?? (last ? `After ${last.tool} ${last.subject}` : "Thinking");
}

export function usageOf(agent: AgentNode): string {
  const tools = plural(agent.toolUses, "tool call");
  if (promptTokens(agent.usage) === 0) return tools;
  const tokens = `${formatTokens(agent.contextTokens)} tokens in context, ${formatTokens(agent.usage.outputTokens)} written`;
  return `${tokens}, ${formatShare(cacheShare(agent.usage))} from the cache, ${tools}`;
}
