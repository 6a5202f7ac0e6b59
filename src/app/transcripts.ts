import { join } from "node:path";
import type { TranscriptRecord, Transcripts } from "../kernel/loop/transcript.js";
import { Secrets } from "../platform/secrets.js";
import { openLog, readLog } from "../platform/storage/json-lines.js";

export const TRANSCRIPT_FORMAT = { format: "skein-transcript", version: 1 };

export function transcriptsIn(sessionDir: string, secrets = new Secrets()): Transcripts {
  const fileOf = (agentId: string): string => join(sessionDir, `${encodeURIComponent(agentId)}.jsonl`);
  return {
    open: (agentId, from) =>
      openLog<TranscriptRecord>(fileOf(agentId), TRANSCRIPT_FORMAT, from, (record) =>
        secrets.redactData(record),
      ),
    read: (agentId, from, to) => readLog<TranscriptRecord>(fileOf(agentId), TRANSCRIPT_FORMAT, from, to),
  };
}
