import type { ContentBlockParam, MessageCreateParamsBase } from "@anthropic-ai/sdk/resources/messages";
import type { Conversation, Position, Turn } from "./conversation.js";
import type { Frame } from "./transcript.js";

export type ModelRequest = Omit<MessageCreateParamsBase, "max_tokens" | "stream">;

const cache_control = { type: "ephemeral" } as const;
/** The service looks 20 positions back from a breakpoint for an entry. This leaves a margin. */
const LOOK_BACK = 16;

export function frameRequest(
  { model, system, tools, thinking, effort }: Frame,
  messages: Turn[],
): ModelRequest {
  return {
    model,
    ...(thinking ? { thinking: { type: "adaptive", display: "summarized" } } : {}),
    ...(effort ? { output_config: { effort } } : {}),
    ...(tools.length > 0 ? { tools } : {}),
    system: [{ type: "text", text: system, cache_control }],
    messages,
  };
}

export function buildRequest(conversation: Conversation): ModelRequest {
  const turns = [...conversation.turns];
  for (const at of breakpoints(conversation)) {
    const turn = turns[at.turn];
    const block = turn?.content[at.block];
    if (!turn || !block) continue;
    turns[at.turn] = {
      ...turn,
      content: turn.content.with(at.block, { ...block, cache_control } as ContentBlockParam),
    };
  }
  return frameRequest(conversation.frame, turns);
}

/** How many web searches the request lets the service make, if it has that tool. */
export function searchLimitOf({ tools = [] }: ModelRequest): number | undefined {
  return tools.flatMap((tool) => ("max_uses" in tool ? (tool.max_uses ?? []) : []))[0];
}

export function withSearchLimit(request: ModelRequest, searches: number): ModelRequest {
  const tools = request.tools?.map((tool) => ("max_uses" in tool ? { ...tool, max_uses: searches } : tool));
  return { ...request, tools };
}

/** At most three: the system prompt has the fourth. */
function breakpoints({ turns, end, answeredAt, sharedAt, isFork }: Conversation): Position[] {
  // A fork marks what its parent marked, so that the two requests agree to the byte, and then its rules.
  if (sharedAt && isFork) return answeredAt ? [answeredAt, sharedAt] : [sharedAt];
  if (sharedAt) return [sharedAt, end];
  if (!answeredAt) return [end];
  const since = turns
    .slice(answeredAt.turn)
    .flatMap(({ content }) => content)
    .slice(answeredAt.block + 1);
  // A run of calls, or of results, is one position.
  const isRun = (block: ContentBlockParam, index: number): boolean =>
    (block.type === "tool_use" || block.type === "tool_result") && since[index - 1]?.type === block.type;
  return since.filter((block, index) => !isRun(block, index)).length > LOOK_BACK ? [answeredAt, end] : [end];
}
