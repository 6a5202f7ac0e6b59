import { randomUUID } from "node:crypto";
import { appendFile, mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { entriesOf, type TranscriptRecord, type Transcripts } from "../../kernel/loop/transcript.js";
import { textOf } from "../../kernel/model/messages.js";
import { Semaphore } from "../../platform/async.js";
import { head, Tail } from "../../platform/text.js";
import type { AgentNode } from "../../protocol/tree.js";

const CONVERSATION_BYTES = 40_000;
const ENTRY_BYTES = 2000;

interface FinishedCall {
  callId: string;
  tool: string;
  input: unknown;
  response?: string;
}

/**
 * One agent's transcript in Claude Code's form, because hooks read `transcript_path` as that. It is written only when
 * a hook is about to run, and nothing in Skein reads it.
 */
export class TranscriptCopy {
  /** The calls of the latest reply. */
  calls: FinishedCall[] = [];
  /** The summary of the latest compaction. */
  summary = "";
  readonly conversation = new Tail(CONVERSATION_BYTES);
  private readonly turns = new Semaphore(1);
  private offset?: number;
  private parentUuid: string | null = null;

  constructor(
    readonly file: string,
    private readonly sessionId: string,
    private readonly transcripts: Transcripts,
  ) {}

  /** Copies what the transcript has gained. The first call replaces any copy that an earlier process left. */
  update(agent: AgentNode | undefined): Promise<void> {
    return this.turns.run(async () => {
      if (this.offset === undefined) {
        await mkdir(dirname(this.file), { recursive: true, mode: 0o700 });
        await writeFile(this.file, "", { mode: 0o600 });
        this.offset = 0;
      }
      if (!agent) return;
      const { records, end } = await this.transcripts.read(agent.agentId, this.offset);
      this.offset = end;
      for (const record of records) this.note(record);
      const lines = records.flatMap((record) => this.lineOf(record, agent) ?? []);
      if (lines.length > 0) await appendFile(this.file, lines.join(""));
    });
  }

  private note(record: TranscriptRecord): void {
    if (record.type === "reply") this.calls = [];
    for (const entry of entriesOf(record)) {
      const add = (who: string, text: string): void =>
        this.conversation.add(`${who}: ${head(text, ENTRY_BYTES)}\n\n`);
      if (entry.type === "message") add("Message", entry.text);
      else if (entry.type === "text") add("Agent", entry.text);
      else if (entry.type === "compaction") add("Summary", (this.summary = entry.summary));
      else if (entry.type === "call") {
        this.calls.push(entry);
        add(`Call of ${entry.tool}`, JSON.stringify(entry.input) ?? "");
      } else if (entry.type === "result") {
        this.calls = this.calls.map((call) =>
          call.callId === entry.callId ? { ...call, response: entry.text } : call,
        );
        add("Result", entry.text);
      }
    }
  }

  private lineOf(record: TranscriptRecord, { parentId, cwd, model }: AgentNode): string | undefined {
    const fields = fieldsOf(record, model);
    if (!fields) return undefined;
    const { parentUuid, sessionId } = this;
    const uuid = (this.parentUuid = randomUUID());
    const common = { parentUuid, uuid, sessionId, cwd, isSidechain: parentId !== null };
    return `${JSON.stringify({ ...fields, ...common, timestamp: new Date().toISOString() })}\n`;
  }
}

function fieldsOf(record: TranscriptRecord, model: string): object | undefined {
  const fromUser = (content: unknown, more?: object): object => ({
    type: "user",
    message: { role: "user", content },
    ...more,
  });
  switch (record.type) {
    case "message": {
      const isMeta = record.kind !== "user" && record.kind !== "brief";
      return fromUser(record.text ?? textOf(record.blocks.slice(-1)), isMeta ? { isMeta } : {});
    }
    case "result":
      return fromUser([record.block]);
    case "compaction":
      return fromUser(record.summary, { isCompactSummary: true });
    case "reply": {
      const usage = { input_tokens: record.promptTokens, output_tokens: record.outputTokens };
      const { content, stopReason } = record;
      return {
        type: "assistant",
        message: { role: "assistant", model, content, stop_reason: stopReason, usage },
      };
    }
    default:
      return undefined;
  }
}
