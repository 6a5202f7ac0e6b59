import { promptTokens } from "../../protocol/agent.js";
import { messageOf } from "../../platform/errors.js";
import type { LoopTool } from "../tools/tool.js";
import { ask } from "./ask.js";
import { countAttachments, messageRecord, returnable, textOf, withUniqueIds } from "./blocks.js";
import { abandonCalls, runCalls, type Caller } from "./calls.js";
import {
  canCompact,
  compact,
  cutEarlierMessages,
  likelyTokens,
  replyRoom,
  shouldCompact,
  whatFits,
} from "./compaction.js";
import type { HostLink, Launch, Outcome } from "./link.js";
import type { Answer, Fault, ModelPort } from "../model/model.js";
import { Notebook } from "./notebook.js";
import { buildRequest } from "./request.js";
import type { Shelf } from "./shelf.js";
import { isUsable, nextStep } from "./step.js";
import type { Conversation } from "./conversation.js";
import type { TranscriptRecord, Transcripts } from "./transcript.js";

/** In a request with more images than this, the service accepts only small ones. */
const MANY_IMAGES = 20;

export interface LoopWorld {
  model: ModelPort;
  transcripts: Transcripts;
  tools: readonly LoopTool[];
  shelf: Shelf;
}

interface Loop extends Caller {
  model: ModelPort;
  /** Doubled after each cut-off. */
  maxTokens: number;
}

/**
 * The one agent loop. It runs until the agent has nothing more to say, and keeps no state but the transcript:
 * waking an idle agent, resuming an ended one and recovering from a crash all just run it again.
 */
export async function runLoop(
  launch: Launch,
  host: HostLink,
  world: LoopWorld,
  signal: AbortSignal,
): Promise<Outcome> {
  let notebook: Notebook | undefined;
  try {
    notebook = await Notebook.open(launch.agentId, world.transcripts, host, world.shelf.take(launch.agentId));
    if (launch.abandonCalls) abandonCalls(notebook);
    const outcome = await converse({
      ...world,
      launch,
      host,
      notebook,
      signal,
      maxTokens: replyRoom(launch),
    });
    // Only here is all that the conversation holds known to be on the disk.
    const { conversation, offset } = notebook;
    if (launch.wakesOften) world.shelf.put(launch.agentId, { conversation, offset });
    return outcome;
  } catch (error) {
    const text = notebook?.conversation.lastWords ?? "";
    return signal.aborted ? { status: "halted", text } : { status: "failed", reason: messageOf(error), text };
  } finally {
    await notebook?.close();
  }
}

async function converse(loop: Loop): Promise<Outcome> {
  const { notebook, launch, signal } = loop;
  const { conversation } = notebook;
  for (let turns = 0; ; turns++) {
    if (conversation.openCalls.length > 0) await runCalls(loop);
    signal.throwIfAborted();

    let step = nextStep(conversation);
    const atRest = step.next === "rest" || step.next === "fail";
    if (step.next !== "resend" && (await takeMessages(loop, atRest))) step = nextStep(conversation);
    if (step.next === "rest" || step.next === "fail") await notebook.save(true);
    if (step.next === "rest")
      return { status: step.status, text: conversation.report || conversation.lastWords };
    if (step.next === "fail") throw new Error(step.reason);
    if (launch.turnLimit && turns >= launch.turnLimit.left) throw new Error(launch.turnLimit.reason);
    if (step.next === "nudge") notebook.write({ type: "nudge", text: step.text, repeats: step.repeats });
    if (step.next === "pause") {
      await loop.host.stall({ reason: step.reason });
      notebook.write({ type: "nudge", text: step.text, repeats: "pause" });
      await takeMessages(loop, false);
    }

    keep(loop, await nextAnswer(loop));
  }
}

/** Whether there was anything new. */
async function takeMessages({ host, notebook, launch }: Loop, atRest: boolean): Promise<boolean> {
  const messages = whatFits(await host.inbox({ atRest }), launch);
  if (messages.length === 0) return false;
  // After a crash the transcript may hold a message that the journal still has as waiting.
  const fresh = messages.filter(({ id }) => !notebook.conversation.delivered.has(id));
  for (const message of fresh) notebook.write(messageRecord(message));
  await notebook.save(true);
  host.tell({ type: "delivered", ids: messages.map(({ id }) => id) });
  return fresh.length > 0;
}

/** Asks the model, and repairs the faults that lie in the history itself. */
async function nextAnswer(loop: Loop): Promise<Answer> {
  const { notebook, launch } = loop;
  const { conversation } = notebook;
  let isFull = shouldCompact(conversation, launch);
  for (const repairs = new Set<string>(); ;) {
    if (isFull) await startAfresh(loop);
    const { reportedTokens, added } = conversation;
    const room = Math.max(replyRoom(launch), launch.model.contextTokens - likelyTokens(conversation));
    const attempt = await ask(loop, buildRequest(conversation), {
      promptTokens: reportedTokens + added.most,
      cachedTokens: reportedTokens,
      maxTokens: Math.min(loop.maxTokens, room),
      aside: false,
    });
    isFull =
      "answer" in attempt
        ? attempt.answer.stopReason === "model_context_window_exceeded"
        : attempt.fault.kind === "too-long";
    if (isFull) continue;
    if ("answer" in attempt) return attempt.answer;
    const repair = repairFor(attempt.fault, conversation);
    const tried = JSON.stringify({ ...repair, note: undefined, from: undefined });
    if (!repair || repairs.has(tried)) throw new Error(attempt.fault.message);
    repairs.add(tried);
    notebook.write(repair);
  }
}

/** The record that takes out of the history what the service has refused. */
function repairFor({ kind, message }: Fault, { turns }: Conversation): TranscriptRecord | undefined {
  if (kind === "signature")
    return { type: "unthink", from: Number(/messages\.(\d+)/.exec(message)?.[1] ?? 0) };
  if (kind !== "attachment") return undefined;
  const counts = turns.map(({ content }) => countAttachments(content));
  const [all, latest] = [counts.reduce((sum, count) => sum + count, 0), counts.at(-1) ?? 0];
  // The model has already seen the earlier images, so they go first where their number may be the cause.
  if (all > latest && (all > MANY_IMAGES || latest === 0))
    return {
      type: "detach",
      earlier: true,
      note: "[Left out to make room for newer images. Read it again if you need it.]",
    };
  return { type: "detach", note: `[Left out, because the service could not read it: ${message}]` };
}

async function startAfresh(loop: Loop): Promise<void> {
  const { notebook, launch, host } = loop;
  const { conversation } = notebook;
  notebook.write(
    canCompact(conversation)
      ? await compact(loop, conversation, launch, () => host.reminders())
      : cutEarlierMessages(conversation, launch),
  );
  await notebook.save(true);
  host.tell({ type: "compacted" });
}

function keep(loop: Loop, { content, stopReason, explanation, usage }: Answer): void {
  if (stopReason === "max_tokens") loop.maxTokens = Math.min(loop.maxTokens * 2, loop.launch.model.maxTokens);
  const blocks = returnable(isUsable(stopReason) ? content : [{ type: "text", text: textOf(content) }]);
  loop.notebook.write({
    type: "reply",
    content: withUniqueIds(blocks, loop.notebook.conversation.callIds),
    stopReason,
    explanation,
    promptTokens: promptTokens(usage),
    outputTokens: usage.outputTokens,
  });
}
