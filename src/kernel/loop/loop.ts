import { messageOf } from "../../platform/errors.js";
import { promptTokens } from "../../protocol/agent.js";
import { countAttachments, replayableBlocks, textOf, withUniqueIds } from "../model/messages.js";
import type { Answer, Fault } from "../model/model.js";
import { limitsFor, type LoopTool } from "../tools/tool.js";
import { ask, ModelChanged, type Connect } from "./ask-model.js";
import {
  canCompact,
  compact,
  cutEarlierMessages,
  likelyTokens,
  replyRoom,
  shouldCompact,
  whatFits,
} from "./compaction.js";
import type { Conversation } from "./conversation.js";
import type { HostLink, Launch, Outcome } from "./host-link.js";
import { isUsable, nextStep } from "./next-step.js";
import { OpenTranscript, type ConversationCache } from "./open-transcript.js";
import { abandonCalls, runCalls, type ToolContext } from "./run-tools.js";
import { messageRecord, type TranscriptRecord, type Transcripts } from "./transcript.js";

/** In a request with more images than this, the service accepts only small ones. */
const MANY_IMAGES = 20;

export interface LoopDependencies {
  connect: Connect;
  transcripts: Transcripts;
  tools: readonly LoopTool[];
  conversations: ConversationCache;
}

interface Loop extends ToolContext {
  connect: Connect;
  /** Doubled each time that a reply is cut off at this limit. */
  maxTokens: number;
}

/**
 * The one agent loop. It runs until the agent has nothing more to say, and keeps no state but the transcript:
 * waking an idle agent, resuming an ended one and recovering from a crash all just run it again.
 */
export async function runLoop(
  launch: Launch,
  host: HostLink,
  deps: LoopDependencies,
  signal: AbortSignal,
): Promise<Outcome> {
  let transcript: OpenTranscript | undefined;
  try {
    transcript = await OpenTranscript.open(
      launch.agentId,
      deps.transcripts,
      host,
      deps.conversations.take(launch.agentId),
    );
    if (launch.abandonCalls) abandonCalls(transcript);
    const outcome = await runTurns({
      ...deps,
      // The loop changes its copy when it learns the model's real limits, or moves to another model.
      launch: { ...launch },
      host,
      transcript,
      signal,
      maxTokens: replyRoom(launch),
    });
    // The conversation is cached only here, where all of it is known to be on disk.
    const { conversation, offset } = transcript;
    if (launch.wakesOften) deps.conversations.put(launch.agentId, { conversation, offset });
    return outcome;
  } catch (error) {
    const text = transcript?.conversation.lastText ?? "";
    return signal.aborted ? { status: "halted", text } : { status: "failed", reason: messageOf(error), text };
  } finally {
    await transcript?.close();
  }
}

async function runTurns(loop: Loop): Promise<Outcome> {
  const { transcript, launch, signal } = loop;
  const { conversation } = transcript;
  for (let turns = 0; ; turns++) {
    if (conversation.openCalls.length > 0) await runCalls(loop);
    signal.throwIfAborted();

    let step = nextStep(conversation);
    const atRest = step.next === "rest" || step.next === "fail";
    if (step.next !== "resend" && (await takeMessages(loop, atRest))) step = nextStep(conversation);
    if (step.next === "rest" || step.next === "fail") await transcript.save(true);
    if (step.next === "rest")
      return { status: step.status, text: conversation.report || conversation.lastText };
    if (step.next === "fail") throw new Error(step.reason);
    if (launch.turnLimit && turns >= launch.turnLimit.left) throw new Error(launch.turnLimit.reason);
    if (step.next === "nudge") transcript.write({ type: "nudge", text: step.text, repeats: step.repeats });
    if (step.next === "pause") {
      await loop.host.stall({ reason: step.reason });
      transcript.write({ type: "nudge", text: step.text, repeats: "pause" });
      await takeMessages(loop, false);
    }

    recordReply(loop, await answerOfCurrentModel(loop));
  }
}

/** Adds waiting messages to the transcript, and returns whether any were new. */
async function takeMessages({ host, transcript, launch }: Loop, atRest: boolean): Promise<boolean> {
  const messages = whatFits(await host.inbox({ atRest }), launch);
  if (messages.length === 0) return false;
  // After a crash the transcript may hold a message that the journal still has as waiting.
  const fresh = messages.filter(({ id }) => !transcript.conversation.delivered.has(id));
  for (const message of fresh) transcript.write(messageRecord(message));
  await transcript.save(true);
  host.tell({ type: "delivered", ids: messages.map(({ id }) => id) });
  return fresh.length > 0;
}

/** The user can move an agent to another model at any time. The loop learns of it when it next makes a request. */
async function answerOfCurrentModel(loop: Loop): Promise<Answer> {
  for (;;) {
    try {
      return await nextAnswer(loop);
    } catch (error) {
      if (!(error instanceof ModelChanged)) throw error;
      const { frame, model, limits } = error.change;
      Object.assign(loop.launch, { model, limits });
      loop.maxTokens = replyRoom(loop.launch);
      loop.transcript.write({ type: "model", frame });
    }
  }
}

/** Asks the model for a reply. If the history causes the request to be rejected, repairs it and asks again. */
async function nextAnswer(loop: Loop): Promise<Answer> {
  const { transcript, launch } = loop;
  const { conversation } = transcript;
  let isFull = shouldCompact(conversation, launch);
  let wasTooLong = false;
  for (const repairs = new Set<string>(); ;) {
    if (isFull) await compactHistory(loop, wasTooLong);
    const { reportedTokens, added } = conversation;
    const room = Math.max(replyRoom(launch), launch.model.contextTokens - likelyTokens(conversation));
    const attempt = await ask(loop, conversation.request, {
      promptTokens: reportedTokens + added.most,
      cachedTokens: reportedTokens,
      maxTokens: Math.min(loop.maxTokens, room),
      aside: false,
    });
    const realSize = "fault" in attempt ? attempt.fault.contextTokens : undefined;
    if (realSize && realSize < launch.model.contextTokens) {
      launch.model = { ...launch.model, contextTokens: realSize };
      launch.limits = limitsFor(launch.limits, launch.model);
      loop.maxTokens = replyRoom(launch);
      // Some servers count the room for the reply too, so asking for a shorter one may be enough.
      isFull = shouldCompact(conversation, launch);
      continue;
    }
    isFull =
      "answer" in attempt
        ? attempt.answer.stopReason === "model_context_window_exceeded"
        : attempt.fault.kind === "too-long";
    wasTooLong = isFull;
    if (isFull) continue;
    if ("answer" in attempt) return attempt.answer;
    const repair = repairFor(attempt.fault, conversation);
    const tried = JSON.stringify({ ...repair, note: undefined, from: undefined });
    if (!repair || repairs.has(tried)) throw new Error(attempt.fault.message);
    repairs.add(tried);
    transcript.write(repair);
  }
}

/** The record that removes from the history whatever the service rejected. */
function repairFor(
  { kind, message, turn = 0 }: Fault,
  { turns }: Conversation,
): TranscriptRecord | undefined {
  if (kind === "signature") return { type: "unthink", from: turn };
  if (kind !== "attachment") return undefined;
  const counts = turns.map(({ content }) => countAttachments(content));
  const [all, latest] = [counts.reduce((sum, count) => sum + count, 0), counts.at(-1) ?? 0];
  // If the number of images may be the cause, the earlier ones are removed first, since the model has seen them.
  if (all > latest && (all > MANY_IMAGES || latest === 0))
    return {
      type: "detach",
      earlier: true,
      note: "[Left out to make room for newer images. Read it again if you need it.]",
    };
  return { type: "detach", note: `[Left out, because the service could not read it: ${message}]` };
}

async function compactHistory(loop: Loop, wasTooLong: boolean): Promise<void> {
  const { transcript, launch, host } = loop;
  const { conversation } = transcript;
  const objection = await host.beforeCompact();
  if (objection && wasTooLong) throw new Error(`Its context is full. ${objection}`);
  if (objection) return;
  transcript.write(
    canCompact(conversation)
      ? await compact(loop, conversation, launch, () => host.reminders())
      : cutEarlierMessages(conversation, launch),
  );
  await transcript.save(true);
  host.tell({ type: "compacted" });
}

function recordReply(loop: Loop, { content, stopReason, explanation, usage }: Answer): void {
  if (stopReason === "max_tokens") loop.maxTokens = Math.min(loop.maxTokens * 2, loop.launch.model.maxTokens);
  const blocks = replayableBlocks(isUsable(stopReason) ? content : [{ type: "text", text: textOf(content) }]);
  loop.transcript.write({
    type: "reply",
    content: withUniqueIds(blocks, loop.transcript.conversation.callIds),
    stopReason,
    explanation,
    promptTokens: promptTokens(usage),
    outputTokens: usage.outputTokens,
  });
}
