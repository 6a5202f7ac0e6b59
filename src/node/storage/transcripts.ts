import { join } from "node:path";
import type { TranscriptRecord, Transcripts } from "../../core/agent/transcript.js";
import { openLog, readLog } from "./json-lines.js";

const FORMAT = { format: "skein-transcript", version: 1 };

export function transcriptsIn(sessionDir: string): Transcripts {
  const fileOf = (agentId: string): string => join(sessionDir, `${encodeURIComponent(agentId)}.jsonl`);
  return {
    open: (agentId, from) => openLog<TranscriptRecord>(fileOf(agentId), FORMAT, from),
    read: (agentId, from, to) => readLog<TranscriptRecord>(fileOf(agentId), FORMAT, from, to),
  };
}
