import { chargeFor } from "../../kernel/budget/prices.js";
import { messageRecord, resultBlock, type TranscriptRecord } from "../../kernel/loop/transcript.js";
import type { Log } from "../../platform/storage/json-lines.js";
import { head, oneLine } from "../../platform/text.js";
import { postingOf, type SessionParts } from "./context.js";
import type { Happening, Totals } from "./service.js";
import { Course } from "./session-state.js";
import { subjectOf, toolNamed } from "./tool-calls.js";

export const USD_PER_HOUR = 0.08;
const NO_TOKENS = { inputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 0 };

/** `source` is the id of the remote event that the record was made from. */
type Sourced = TranscriptRecord & { source?: string };

/**
 * Writes a remote session's events to the agent's transcript and the journal, each once, however often it is
 * read. The two files can be cut off at different points, so each is asked for itself what it already has.
 */
export class Recorder {
  readonly course = new Course();
  private readonly written: Set<string | undefined>;

  private constructor(
    private readonly parts: SessionParts,
    private readonly agentId: string,
    /** The transcript as it was found. */
    readonly earlier: Sourced[],
    private readonly log: Log<Sourced>,
  ) {
    this.written = new Set(earlier.map((record) => (record.type === "message" ? record.id : record.source)));
  }

  static async open(parts: SessionParts, agentId: string): Promise<Recorder> {
    const { records, log } = await parts.transcripts.open(agentId);
    return new Recorder(parts, agentId, records, log);
  }

  take(event: Happening): void {
    const { course, agentId } = this;
    const { journal, settings } = this.parts;
    const call = event.type === "result" ? course.callOf(event.callId) : undefined;
    if (!course.take(event)) return;
    const { counts } = postingOf(this.parts, agentId);
    const isNew = (kind: keyof typeof counts): boolean => course.counts[kind] > counts[kind];
    const reply = { type: "reply", stopReason: "", promptTokens: 0, outputTokens: 0 } as const;
    switch (event.type) {
      case "message":
        return this.writeMessages();
      case "text":
        return this.write(event.id, { ...reply, content: [{ type: "text", text: event.text }] });
      case "call": {
        const { id: callId, input } = event;
        const tool = toolNamed(event.name);
        this.write(callId, { ...reply, content: [{ type: "tool_use", id: callId, name: tool, input }] });
        const subject = oneLine(subjectOf({ callId, tool, input }));
        if (isNew("calls")) journal.record({ type: "tool.started", agentId, callId, tool, subject });
        return;
      }
      case "result": {
        const { callId, isError } = event;
        const text = head(event.text, settings().outputBytes);
        this.write(event.id, { type: "result", block: resultBlock(callId, { text, isError }) });
        if (isNew("results"))
          journal.record({ type: "tool.ended", agentId, callId, tool: call?.tool ?? "", isError });
        return;
      }
      case "reply": {
        if (!isNew("requests")) return;
        const { id: attemptId, usage } = event;
        const charge = chargeFor(journal.agent(agentId).model, usage, settings());
        const fault = event.isError ? "The request failed." : undefined;
        return journal.record({
          type: "request.ended",
          agentId,
          attemptId,
          usage,
          estimated: false,
          fault,
          ...charge,
        });
      }
      case "totals":
        return this.chargeExtras(event);
      case "compaction":
        this.write(event.id, {
          type: "compaction",
          summary: "The service summarised the conversation.",
          blocks: [],
        });
        if (isNew("compactions")) journal.record({ type: "agent.compacted", agentId });
        return;
      default:
        return;
    }
  }

  /** Running time and searches are told only as totals. */
  chargeExtras({ activeSeconds, searches }: Totals): void {
    const { journal, settings } = this.parts;
    const { agentId } = this;
    const search = chargeFor(
      journal.agent(agentId).model,
      { ...NO_TOKENS, webSearches: searches },
      settings(),
    );
    const costUsd =
      (activeSeconds * USD_PER_HOUR) / 3600 + search.costUsd - postingOf(this.parts, agentId).extrasUsd;
    if (costUsd > 1e-9) chargeAside(this.parts, agentId, costUsd, false);
  }

  /** A message counts as delivered once the service and the transcript both have it. */
  async noteDeliveries(): Promise<void> {
    const { journal } = this.parts;
    const ids = journal
      .agent(this.agentId)
      .inbox.map(({ id }) => id)
      .filter((id) => this.course.received.has(id));
    if (ids.length === 0) return;
    await this.log.flush(true);
    journal.record({ type: "message.delivered", agentId: this.agentId, ids });
  }

  /** Tells the screen of what has been written. */
  show(): void {
    this.log.flush(false).then(
      () => this.parts.journal.show({ type: "transcript.grew", agentId: this.agentId }),
      () => undefined,
    );
  }

  /** Rejects unless the transcript is on the disk. */
  flush(): Promise<void> {
    return this.log.flush(true);
  }

  close(): Promise<void> {
    return this.log.close();
  }

  private writeMessages(): void {
    for (const message of this.parts.journal.agent(this.agentId).inbox)
      if (this.course.received.has(message.id)) this.write(message.id, messageRecord(message));
  }

  private write(source: string, record: TranscriptRecord): void {
    if (this.written.has(source)) return;
    this.written.add(source);
    this.log.append({ ...record, source });
  }
}

/** A charge that is for no request. */
export function chargeAside(
  { journal }: SessionParts,
  agentId: string,
  costUsd: number,
  estimated: boolean,
): void {
  const charge = { costUsd, unpricedTokens: 0, estimated, aside: true };
  journal.record({ type: "request.ended", agentId, attemptId: "remote", ...charge });
}
