import { messageOf } from "../../platform/errors.js";
import type { ToolCallBlock } from "../model/messages.js";
import type { LoopTool, ToolResult } from "../tools/tool.js";
import type { HostLink, Launch } from "./host-link.js";
import type { OpenTranscript } from "./open-transcript.js";
import { resultRecord } from "./transcript.js";

export interface ToolContext {
  launch: Launch;
  transcript: OpenTranscript;
  host: HostLink;
  tools: readonly LoopTool[];
  signal: AbortSignal;
}

const CUT_OFF =
  "This call was not run: your reply reached the length limit in the middle of it. Make it again, in smaller parts if it is long.";
const ABANDONED = "This call was interrupted. It may have run in part, or not at all.";

/** Hands all the open calls to the host at once. The host decides which of them run side by side. */
export async function runCalls(caller: ToolContext): Promise<void> {
  const { transcript, tools } = caller;
  const { openCalls, lastReply } = transcript.conversation;
  // The last call of a truncated reply must not run, although its partial input may look valid.
  const cutOff = lastReply?.stopReason === "max_tokens" ? lastReply.content.at(-1) : undefined;
  // If every call is safe to repeat, a power cut loses nothing, so the transcript need not be synced to disk.
  const durable = !openCalls.every(({ name }) => tools.some((tool) => tool.name === name && tool.repeatable));
  await transcript.save(durable);
  const { offset } = transcript;
  const settled = await Promise.allSettled(
    openCalls.map(async (call) => {
      const result = call === cutOff ? { text: CUT_OFF, isError: true } : await runCall(caller, call, offset);
      transcript.write(resultRecord(call.id, result));
      await transcript.save(durable);
    }),
  );
  for (const outcome of settled) if (outcome.status === "rejected") throw outcome.reason;
}

export function abandonCalls(transcript: OpenTranscript): void {
  for (const { id } of transcript.conversation.openCalls)
    transcript.write(resultRecord(id, { text: ABANDONED, isError: true }));
}

async function runCall(
  caller: ToolContext,
  { id: callId, name, input }: ToolCallBlock,
  offset: number,
): Promise<ToolResult> {
  const { launch, transcript, host, tools, signal } = caller;
  const { known } = transcript.conversation;
  const reply = await host.call({
    callId,
    name,
    input,
    offset,
    forked: name === "Agent" && transcript.conversation.hasForkMarker,
    known: tools.some((tool) => tool.name === name && !tool.repeatable)
      ? Object.fromEntries(known)
      : undefined,
  });
  if ("result" in reply) return reply.result;

  const { run } = reply;
  let result: ToolResult;
  try {
    const tool = tools.find((candidate) => candidate.name === run.tool);
    if (!tool) throw new Error(`${run.tool} cannot run in this thread.`);
    result = await tool.run(run.input, { place: run.place, limits: launch.limits, known, signal });
  } catch (error) {
    result = { text: messageOf(error), isError: true };
  }
  // The hashes are recorded at once, because the next call of this turn may edit the same file.
  for (const [path, hash] of Object.entries(result.known ?? {})) known.set(path, hash);
  const amendment = await host.finish({ callId, result: { ...result, attachments: undefined } });
  for (const [path, hash] of Object.entries(amendment?.known ?? {})) known.set(path, hash);
  return { ...result, ...amendment };
}
