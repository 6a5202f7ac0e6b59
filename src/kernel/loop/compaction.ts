import { head, shorten, tail } from "../../platform/text.js";
import type { Message } from "../../protocol/agent.js";
import {
  sizeOf,
  textBlocks,
  textOf,
  wellFormed,
  type ContentBlock,
  type TextBlock,
  type Turn,
} from "../model/messages.js";
import type { ModelRequest } from "../model/model.js";
import { ask, type RequestContext } from "./ask-model.js";
import type { Conversation } from "./conversation.js";
import type { Launch } from "./host-link.js";
import compactPrompt from "./prompts/compact.md";
import type { TranscriptRecord } from "./transcript.js";

const BLOCK_BYTES = 2000;

/** The tokens of context that are kept free for a reply. */
export function replyRoom({ maxTokens, model }: Launch): number {
  return Math.min(maxTokens, model.maxTokens, Math.ceil(model.contextTokens / 4));
}

export function likelyTokens({ reportedTokens, added }: Conversation): number {
  return reportedTokens + added.likely;
}

/** A history of one turn cannot be made shorter by summarising it. */
export function canCompact({ turns }: Conversation): boolean {
  return turns.length > 1;
}

export function shouldCompact(conversation: Conversation, launch: Launch): boolean {
  return (
    canCompact(conversation) &&
    likelyTokens(conversation) > 0.85 * (launch.model.contextTokens - replyRoom(launch))
  );
}

/**
 * The messages to deliver in one step. Reports that would fill over a third of the context wait for the next step,
 * because compaction cannot shorten messages that have not been answered.
 */
export function whatFits(messages: readonly Message[], { model }: Pick<Launch, "model">): Message[] {
  let bytes = 0;
  return messages.filter(({ kind, text }) => {
    if (kind !== "notification") return true;
    const isFirst = bytes === 0;
    bytes += Buffer.byteLength(text);
    return isFirst || bytes <= model.contextTokens;
  });
}

/**
 * Shortens a one-turn history that does not fit. A message that is too long fails the agent at first. Once another
 * message has arrived the long one is truncated, since the agent could otherwise never continue.
 */
export function cutEarlierMessages({ turns, unanswered }: Conversation, { model }: Launch): TranscriptRecord {
  const bytes = Math.ceil(model.contextTokens / 4);
  const earlier = unanswered.slice(0, -1).flatMap(({ content }) => content.map((block) => textOf([block])));
  const isLong = (block: ContentBlock): block is TextBlock =>
    block.type === "text" && Buffer.byteLength(block.text) > bytes && earlier.includes(block.text);
  const content = turns[0]?.content ?? [];
  if (!content.some(isLong)) {
    throw new Error(
      "Its instructions and latest message alone do not fit in the model's context. Send a shorter message, or choose a model with a larger one.",
    );
  }
  return {
    type: "compaction",
    summary: "A message that did not fit in the model's context was cut short.",
    blocks: content.map((block) => (isLong(block) ? { ...block, text: shorten(block.text, bytes) } : block)),
  };
}

/** Asks the model to summarise its history, and returns the record that starts the new history. */
export async function compact(
  context: RequestContext,
  conversation: Conversation,
  launch: Launch,
  reminders: () => Promise<string[]>,
): Promise<TranscriptRecord> {
  const summary = await summarise(context, conversation, launch);
  const { opening, asks, todos, unanswered } = conversation;
  const open = todos.filter(({ status }) => status !== "completed");
  // The first instruction is the task. Of the later ones, the newest are kept word for word.
  const [task = "", ...later] = asks;
  const { contextTokens } = launch.model;
  const asked = [
    shorten(task, Math.ceil(contextTokens * 1.5)),
    tail(later.join("\n\n"), Math.ceil(contextTokens / 10)),
  ]
    .join("\n\n")
    .trim();
  const blocks = textBlocks([
    ...opening,
    asked && `What you were asked:\n\n${asked}`,
    `Your context was full. These are your own notes on the work so far; go on from them.\n\n${summary}`,
    open.length > 0
      ? `Your open to-dos:\n${open.map(({ content, status }) => `- ${content} (${status})`).join("\n")}`
      : "",
    ...(await reminders()),
  ]);
  return {
    type: "compaction",
    summary,
    blocks: [...blocks, ...unanswered.flatMap((message) => message.content)],
  };
}

async function summarise(
  context: RequestContext,
  conversation: Conversation,
  launch: Launch,
): Promise<string> {
  for (const { request, promptTokens } of summaryRequests(conversation, launch)) {
    const attempt = await ask(context, request, {
      promptTokens,
      maxTokens: replyRoom(launch),
      cachedTokens: 0,
      aside: true,
    });
    if ("answer" in attempt) {
      const { content, stopReason } = attempt.answer;
      if (["end_turn", "max_tokens"].includes(stopReason) && textOf(content).trim()) return textOf(content);
    } else if (!["too-long", "signature", "attachment"].includes(attempt.fault.kind)) {
      throw new Error(attempt.fault.message);
    }
  }
  throw new Error("Its context is full, and the model gave no summary to go on from.");
}

/** The requests to try in order: the whole cached history if it can fit, and then ever shorter excerpts of it. */
function* summaryRequests(
  conversation: Conversation,
  { model }: Launch,
): Iterable<{ request: ModelRequest; promptTokens: number }> {
  const { frame, turns, reportedTokens, added } = conversation;
  const prompt = textBlocks([compactPrompt]);
  if (likelyTokens(conversation) < 0.95 * model.contextTokens) {
    const request = { ...conversation.request, question: prompt };
    yield { request, promptTokens: reportedTokens + added.most + sizeOf(prompt).most };
  }
  for (const share of [1.5, 0.6, 0.2]) {
    const history = `A record of your work, with long parts cut:\n\n${digest(turns, Math.floor(model.contextTokens * share))}`;
    const request = { ...frame, messages: [], question: wellFormed([...textBlocks([history]), ...prompt]) };
    yield { request, promptTokens: sizeOf(request).most };
  }
}

/** The history as text. The first turn holds any earlier summary, so its end is always kept. */
function digest([first, ...rest]: Turn[], bytes: number): string {
  const start = tail(textOf(first?.content, "\n\n"), Math.floor(bytes / 3));
  const steps = rest.flatMap(({ role, content }) =>
    content.map((block) => head(describe(role, block), BLOCK_BYTES)),
  );
  return `${start}\n\n${tail(steps.filter(Boolean).join("\n\n"), bytes - Buffer.byteLength(start))}`;
}

function describe(role: Turn["role"], block: ContentBlock): string {
  if (block.type === "text") return `${role === "user" ? "Message" : "You"}: ${block.text}`;
  if (block.type === "tool_use") return `You called ${block.name} with ${JSON.stringify(block.input)}`;
  return block.type === "tool_result" ? `Result: ${textOf(block.content)}` : "";
}
