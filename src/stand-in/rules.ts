/** What the service refuses in a request whose every field is well formed. */
import type { Model } from "./models.js";
import type { Prompt } from "./prompt.js";
import { blocksOf, Refusal, type Block, type Message, type MessagesRequest } from "./wire.js";

interface Side {
  role: Message["role"];
  at: string;
  blocks: Block[];
}

/** The service joins neighbouring messages of one role into one turn. */
function sidesOf(messages: Message[]): Side[] {
  const sides: Side[] = [];
  messages.forEach(({ role, content }, i) => {
    const last = sides.at(-1);
    if (last?.role === role) last.blocks.push(...blocksOf(content));
    else sides.push({ role, at: `messages.${i}`, blocks: [...blocksOf(content)] });
  });
  return sides;
}

function checkResults({ at, blocks }: Side, open: Set<unknown>): void {
  blocks.forEach((block, i) => {
    if (block.type !== "tool_result") return;
    if (!open.delete(block.tool_use_id))
      throw new Refusal(
        `${at}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${block.tool_use_id}. ` +
          "Each `tool_use` block in the previous message must have a single result.",
      );
    if (i > 0 && blocks[i - 1]?.type !== "tool_result")
      throw new Refusal(`${at}: \`tool_result\` blocks must come before any other content`);
  });
}

function checkCalls(messages: Message[]): void {
  const seen = new Set<unknown>();
  const open = new Set<unknown>();
  const openOnServer = new Set<unknown>();
  const expectAnswered = (at: string): void => {
    if (open.size === 0) return;
    const ids = [...open].join(", ");
    throw new Refusal(
      `${at}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${ids}`,
    );
  };
  for (const side of sidesOf(messages)) {
    if (side.role !== "assistant") {
      checkResults(side, open);
      expectAnswered(side.at);
      if (openOnServer.size > 0 && side.blocks.some(({ type }) => type !== "tool_result"))
        throw new Refusal(
          `${side.at}: only \`tool_result\` blocks may follow an unresolved \`server_tool_use\``,
        );
      continue;
    }
    for (const { type, id, tool_use_id } of side.blocks) {
      openOnServer.delete(tool_use_id);
      if (type !== "tool_use" && type !== "server_tool_use") continue;
      if (seen.has(id)) throw new Refusal(`${side.at}: \`tool_use\` ids must be unique: ${id}`);
      seen.add(id);
      (type === "tool_use" ? open : openOnServer).add(id);
    }
  }
  expectAnswered(`messages.${messages.length - 1}`);
}

/** Only a PNG's size is read. */
function checkImages(messages: Message[]): void {
  const images = messages
    .flatMap(({ content }) => blocksOf(content))
    .flatMap((block) => (block.type === "tool_result" ? blocksOf(block.content as string | Block[]) : block))
    .filter(({ type }) => type === "image");
  const isLarge = ({ source }: Block): boolean => {
    const header = Buffer.from((source as { data?: string }).data?.slice(0, 32) ?? "", "base64");
    if (header.length < 24 || header.toString("latin1", 1, 4) !== "PNG") return false;
    return Math.max(header.readUInt32BE(16), header.readUInt32BE(20)) > 2000;
  };
  if (images.length > 20 && images.some(isLarge))
    throw new Refusal("An image is larger than 2000 pixels, the limit for a request with many images");
}

function checkBreakpoints({ pieces, breakpoints }: Prompt): void {
  if (breakpoints > 4)
    throw new Refusal(`A maximum of 4 blocks with cache_control may be provided. Found ${breakpoints}.`);
  const marked = pieces.filter(({ breakpoint }) => breakpoint);
  const late = marked.find(({ breakpoint }, i) => breakpoint === "1h" && marked[i - 1]?.breakpoint === "5m");
  if (late)
    throw new Refusal(`${late.path}: a ttl='1h' cache_control block must not come after a ttl='5m' one`);
}

function checkSettings(request: MessagesRequest, model: Model): void {
  const { max_tokens, thinking, stream } = request;
  const effort = request.output_config?.effort;
  if (max_tokens > model.maxOutput)
    throw new Refusal(`max_tokens: ${max_tokens} > ${model.maxOutput}, which is the maximum for ${model.id}`);
  if (max_tokens === 0 && stream) throw new Refusal("max_tokens: must be at least 1 when streaming");
  if (effort && !model.efforts.includes(effort))
    throw new Refusal(
      `This model does not support effort level '${effort}'. Supported levels: ${model.efforts.join(", ") || "none"}.`,
    );
  if (thinking?.type === "adaptive" && !model.adaptiveThinking)
    throw new Refusal("thinking: adaptive thinking is not supported on this model");
  if (thinking?.budget_tokens && thinking.budget_tokens >= max_tokens)
    throw new Refusal("`max_tokens` must be greater than `thinking.budget_tokens`");
}

function checkSteering(request: MessagesRequest, resumesPause: boolean): void {
  const sampling = ["temperature", "top_p", "top_k"].find((field) => field in request);
  if (sampling) throw new Refusal(`\`${sampling}\` is not supported on this model`);
  if (request.tool_choice?.type === "any" || request.tool_choice?.type === "tool")
    throw new Refusal("tool_choice: forced tool use is not supported on this model");
  if (request.messages.at(-1)?.role === "assistant" && !resumesPause)
    throw new Refusal("This model does not support assistant message prefill. End with a user message.");
}

/** `resumesPause`: the request ends with a turn that stopped for `pause_turn`, exactly as it was sent. */
export function checkRules(
  request: MessagesRequest,
  prompt: Prompt,
  model: Model,
  resumesPause: boolean,
): void {
  const names = request.tools?.map(({ name }) => name) ?? [];
  if (new Set(names).size < names.length) throw new Refusal("tools: Tool names must be unique.");
  checkCalls(request.messages);
  checkImages(request.messages);
  checkBreakpoints(prompt);
  checkSettings(request, model);
  if (model.unsteerable) checkSteering(request, resumesPause);
  if (prompt.tokens > model.contextWindow)
    throw new Refusal(`prompt is too long: ${prompt.tokens} tokens > ${model.contextWindow} maximum`);
}
