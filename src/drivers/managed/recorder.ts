import { chargeFor } from "../../kernel/budget/prices.js";
import { messageRecord, resultBlock, type TranscriptRecord } from "../../kernel/loop/transcript.js";
import type { Log } from "../../platform/storage/json-lines.js";
import { head, oneLine } from "../../platform/text.js";
import { remoteSessionOf, type RemoteOptions } from "./context.js";
import type { ServiceEvent, Totals } from "./events.js";
import { RemoteSessionState } from "./session-state.js";
import { localToolName, subjectOf } from "./tool-calls.js";

const USD_PER_HOUR = 0.08;
const NO_TOKENS = { inputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0, outputTokens: 0 };

/** `source` is the id of the remote event that the record was made from. */
type Sourced = TranscriptRecord & { source?: string };

/**
 * Writes each event of a remote session once to the transcript and the journal, however often it is read. A crash can
 * cut the two files at different points, so each is checked separately for what it already has.
 */
export class EventRecorder {
  readonly state = new RemoteSessionState();
  private readonly written: Set<string | undefined>;

  private constructor(
    private readonly context: RemoteOptions,
    private readonly agentId: string,
    /** The transcript's records when it was opened. */
    readonly earlier: Sourced[],
    private readonly log: Log<Sourced>,
  ) {
    this.written = new Set(earlier.map((record) => (record.type === "message" ? record.id : record.source)));
  }

  static async open(context: RemoteOptions, agentId: string): Promise<EventRecorder> {
    const { records, log } = await context.transcripts.open(agentId);
    return new EventRecorder(context, agentId, records, log);
  }

  take(event: ServiceEvent): void {
    const { state, agentId } = this;
    const { journal, settings } = this.context;
    const call = event.type === "result" ? state.callOf(event.callId) : undefined;
    if (!state.take(event)) return;
    const { counts } = remoteSessionOf(this.context, agentId);
    const isNew = (kind: keyof typeof counts): boolean => state.counts[kind] > counts[kind];
    const reply = { type: "reply", stopReason: "", promptTokens: 0, outputTokens: 0 } as const;
    switch (event.type) {
      case "message":
        return this.writeMessages();
      case "text":
        return this.write(event.id, { ...reply, content: [{ type: "text", text: event.text }] });
      case "call": {
        const { id: callId, input } = event;
        const tool = localToolName(event.name);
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

  /** Charges for running time and searches, which the service reports only as totals. */
  chargeExtras({ activeSeconds, searches }: Totals): void {
    const { journal, settings } = this.context;
    const { agentId } = this;
    const search = chargeFor(
      journal.agent(agentId).model,
      { ...NO_TOKENS, webSearches: searches },
      settings(),
    );
    const costUsd =
      (activeSeconds * USD_PER_HOUR) / 3600 +
      search.costUsd -
      remoteSessionOf(this.context, agentId).extrasUsd;
    if (costUsd > 1e-9) recordExtraCharge(this.context, agentId, costUsd, false);
  }

  /** A message counts as delivered once the service and the transcript both have it. */
  async noteDeliveries(): Promise<void> {
    const { journal } = this.context;
    const ids = journal
      .agent(this.agentId)
      .inbox.map(({ id }) => id)
      .filter((id) => this.state.received.has(id));
    if (ids.length === 0) return;
    await this.log.flush(true);
    journal.record({ type: "message.delivered", agentId: this.agentId, ids });
  }

  /** Tells the front ends that the transcript has grown. */
  show(): void {
    this.log.flush(false).then(
      () => this.context.journal.show({ type: "transcript.grew", agentId: this.agentId }),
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
    for (const message of this.context.journal.agent(this.agentId).inbox)
      if (this.state.received.has(message.id)) this.write(message.id, messageRecord(message));
  }

  private write(source: string, record: TranscriptRecord): void {
    if (this.written.has(source)) return;
    this.written.add(source);
    this.log.append({ ...record, source });
  }
}

/** Records a cost that belongs to no model request. */
export function recordExtraCharge(
  { journal }: RemoteOptions,
  agentId: string,
  costUsd: number,
  estimated: boolean,
): void {
  const charge = { costUsd, unpricedTokens: 0, estimated, aside: true };
  journal.record({ type: "request.ended", agentId, attemptId: "remote", ...charge });
}
