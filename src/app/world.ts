import { loopTools } from "../features/files/index.js";
import type { LoopWorld } from "../kernel/loop/loop.js";
import { Shelf } from "../kernel/loop/shelf.js";
import { Secrets } from "../platform/secrets.js";
import { connectModel, type Endpoint } from "../providers/anthropic/index.js";
import { transcriptsIn } from "./transcripts.js";

export interface WorldData {
  endpoint: Endpoint;
  sessionDir: string;
  /** What to redact. */
  keys: readonly string[];
}

/** What a loop has beside it, in whichever thread it runs. */
export function loopWorld({ endpoint, sessionDir, keys }: WorldData, secrets = new Secrets(keys)): LoopWorld {
  return {
    model: connectModel(endpoint, secrets),
    transcripts: transcriptsIn(sessionDir, secrets),
    tools: loopTools(),
    shelf: new Shelf(),
  };
}
