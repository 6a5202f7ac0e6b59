import { join } from "node:path";
import { loopTools } from "../features/files/index.js";
import { connector, type Transport } from "../features/models/index.js";
import type { LoopDependencies } from "../kernel/loop/loop.js";
import { ConversationCache } from "../kernel/loop/open-transcript.js";
import type { TranscriptRecord, Transcripts } from "../kernel/loop/transcript.js";
import { Secrets } from "../platform/secrets.js";
import { openLog, readLog } from "../platform/storage/json-lines.js";

/** Plain data, so that it can be sent to a worker thread or a pane. */
export interface LoopSetup {
  transport: Transport;
  sessionDir: string;
  /** The API keys to redact. */
  keys: readonly string[];
}

/** Builds what an agent's loop needs, in whichever thread or process it runs. */
export function createLoopDependencies(
  { transport, sessionDir, keys }: LoopSetup,
  secrets = new Secrets(keys),
): LoopDependencies {
  return {
    connect: connector(transport, secrets),
    transcripts: transcriptsIn(sessionDir, secrets),
    tools: loopTools,
    conversations: new ConversationCache(),
  };
}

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
