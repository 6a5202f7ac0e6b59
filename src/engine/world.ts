import type { LoopWorld } from "../core/agent/loop.js";
import { Shelf } from "../core/agent/shelf.js";
import { Secrets } from "../core/secrets.js";
import type { Endpoint } from "../node/anthropic/client.js";
import { connectModel } from "../node/anthropic/model.js";
import { transcriptsIn } from "../node/storage/transcripts.js";
import { loopTools } from "./parts/file-tools.js";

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
