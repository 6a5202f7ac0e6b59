import { turnsFor, type Turn } from "../../kernel/model/messages.js";
import type { ModelRequest, Position, SharedPrefixes } from "../../kernel/model/model.js";

const cache_control = { type: "ephemeral" } as const;
/** The service looks for a cache entry up to 20 positions before a breakpoint. This leaves a margin. */
const LOOK_BACK = 16;

/** The body of a Messages API request. The cache matches bytes, so the order of the keys must not change. */
export function requestBody(request: ModelRequest, maxTokens: number, provider?: string): object {
  const { model, system, thinking, effort, prefixes, question, webSearch } = request;
  const tools = [...(request.tools ?? []), ...(webSearch ? [searchTool(webSearch)] : [])];
  const messages = request.messages.map((turn) =>
    turn.role === "assistant" ? ownReply(turn, provider) : turn,
  );
  for (const at of prefixes ? breakpoints(messages, prefixes) : []) {
    const { role, content } = messages[at.turn] ?? {};
    if (!role || !Array.isArray(content)) continue;
    const marked = content.map((block, index) => (index === at.block ? { ...block, cache_control } : block));
    messages[at.turn] = { role, content: marked };
  }
  return {
    model,
    ...(thinking && { thinking: { type: "adaptive", display: "summarized" } }),
    ...(effort && { output_config: { effort } }),
    ...(tools.length > 0 && { tools }),
    ...(system !== undefined && { system: [{ type: "text", text: system, cache_control }] }),
    messages: question ? [...messages, { role: "user", content: question }] : messages,
    max_tokens: maxTokens,
    stream: true,
  };
}

/** Only a named provider's blocks carry its name, which is Skein's own field. */
function ownReply(reply: Turn, provider: string | undefined): Turn {
  const [turn = reply] = turnsFor(provider, [reply]);
  return provider
    ? { ...turn, content: turn.content.map((block) => ({ ...block, opaque: undefined })) }
    : turn;
}

function searchTool(search: NonNullable<ModelRequest["webSearch"]>): object {
  return {
    type: "web_search_20260318",
    name: "web_search",
    max_uses: search.maxSearches,
    allowed_domains: search.allowedDomains,
    blocked_domains: search.blockedDomains,
    allowed_callers: ["direct"],
  };
}

/** The blocks to mark for caching. The service allows four marks, and the system prompt has one. */
function breakpoints(
  turns: ModelRequest["messages"],
  { answeredAt, sharedAt, isFork }: SharedPrefixes,
): Position[] {
  const turn = turns.findLastIndex(({ role }) => role === "user");
  const end = { turn, block: (turns[turn]?.content.length ?? 0) - 1 };
  // A fork marks what its parent marked, so that their requests match byte for byte, and then the fork rules.
  if (sharedAt && isFork) return answeredAt ? [answeredAt, sharedAt] : [sharedAt];
  if (sharedAt) return [sharedAt, end];
  if (!answeredAt) return [end];
  const types = turns
    .slice(answeredAt.turn)
    .flatMap(({ content }) => (Array.isArray(content) ? content.map(({ type }) => type) : ["text"]))
    .slice(answeredAt.block + 1);
  // Consecutive calls, or consecutive results, count as one position.
  const positions = types.filter(
    (type, at) => type !== types[at - 1] || !["tool_use", "tool_result"].includes(type),
  );
  return positions.length > LOOK_BACK ? [answeredAt, end] : [end];
}
