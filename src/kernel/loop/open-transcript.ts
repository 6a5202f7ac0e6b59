import { messageOf } from "../../platform/errors.js";
import type { Log } from "../../platform/storage/json-lines.js";
import { wellFormed } from "../model/messages.js";
import { Conversation } from "./conversation.js";
import type { HostLink } from "./host-link.js";
import type { TranscriptRecord, Transcripts } from "./transcript.js";

/** An agent's transcript, open for writing, and the conversation that its records describe. */
export class OpenTranscript {
  private constructor(
    private readonly log: Log<TranscriptRecord>,
    private readonly host: HostLink,
    readonly conversation = new Conversation(),
  ) {}

  static async open(
    agentId: string,
    transcripts: Transcripts,
    host: HostLink,
    cached?: CachedConversation,
  ): Promise<OpenTranscript> {
    const { records, log } = await transcripts.open(agentId, cached?.offset);
    const transcript = new OpenTranscript(log, host, cached?.conversation);
    try {
      if (cached) {
        for (const record of records) transcript.conversation.apply(record);
        return transcript;
      }
      const first =
        records[0] ?? wellFormed({ type: "opening" as const, agentId, ...(await host.opening()) });
      if (first.type === "opening" && "parent" in first) {
        const inherited = await transcripts.read(first.parent.agentId, 0, first.parent.offset);
        for (const record of inherited.records) transcript.conversation.apply(record);
      }
      for (const record of records) transcript.conversation.apply(record);
      if (records.length === 0) transcript.write(first);
      return transcript;
    } catch (error) {
      await log.close();
      throw error;
    }
  }

  get offset(): number {
    return this.log.size;
  }

  write(record: TranscriptRecord): void {
    const clean = wellFormed(record);
    this.log.append(clean);
    this.conversation.apply(clean);
  }

  /** Call this before acting on a record. The agent is paused for as long as the write fails. */
  async save(durable: boolean): Promise<void> {
    for (;;) {
      try {
        await this.log.flush(durable);
        return this.host.tell({ type: "grew" });
      } catch (error) {
        await this.host.stall({ reason: `The transcript cannot be written: ${messageOf(error)}` });
      }
    }
  }

  close(): Promise<void> {
    return this.log.close();
  }
}

const ROOM = 16;

/** The conversation described by the first `offset` bytes of a transcript. */
export interface CachedConversation {
  conversation: Conversation;
  offset: number;
}

/**
 * Keeps the conversations of agents that are woken often, so that waking one reads only its new records. A transcript
 * only grows, so an entry stays valid even if the agent has run in another thread since.
 */
export class ConversationCache {
  private readonly kept = new Map<string, CachedConversation>();

  take(agentId: string): CachedConversation | undefined {
    const cached = this.kept.get(agentId);
    this.kept.delete(agentId);
    return cached;
  }

  put(agentId: string, cached: CachedConversation): void {
    this.kept.set(agentId, cached);
    const [oldest] = this.kept.keys();
    if (this.kept.size > ROOM && oldest !== undefined) this.kept.delete(oldest);
  }
}
