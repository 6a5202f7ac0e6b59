import { messageOf } from "../../platform/errors.js";
import type { Log } from "../../platform/storage/json-lines.js";
import { Conversation } from "./conversation.js";
import type { HostLink } from "./link.js";
import type { Shelved } from "./shelf.js";
import { wellFormed, type TranscriptRecord, type Transcripts } from "./transcript.js";

/** An agent's open transcript, and the conversation that it adds up to. */
export class Notebook {
  private constructor(
    private readonly log: Log<TranscriptRecord>,
    private readonly host: HostLink,
    readonly conversation = new Conversation(),
  ) {}

  static async open(
    agentId: string,
    transcripts: Transcripts,
    host: HostLink,
    shelved?: Shelved,
  ): Promise<Notebook> {
    const { records, log } = await transcripts.open(agentId, shelved?.offset);
    const notebook = new Notebook(log, host, shelved?.conversation);
    try {
      if (shelved) {
        for (const record of records) notebook.conversation.apply(record);
        return notebook;
      }
      const first =
        records[0] ?? wellFormed({ type: "opening" as const, agentId, ...(await host.opening()) });
      if (first.type === "opening" && "parent" in first) {
        const inherited = await transcripts.read(first.parent.agentId, 0, first.parent.offset);
        for (const record of inherited.records) notebook.conversation.apply(record);
      }
      for (const record of records) notebook.conversation.apply(record);
      if (records.length === 0) notebook.write(first);
      return notebook;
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

  /** Nothing is acted on before it is written. While the disk refuses, the agent is paused. */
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
