import type { LoopWorld } from "../core/agent/loop.js";
import { Shelf } from "../core/agent/shelf.js";
import type { Endpoint } from "../node/anthropic/client.js";
import { connectModel } from "../node/anthropic/model.js";
import { transcriptsIn } from "../node/storage/transcripts.js";
import { loopTools } from "./parts/file-tools.js";

export interface WorldData {
  endpoint: Endpoint;
  sessionDir: string;
}

/** What a loop has beside it, in whichever thread it runs. */
export function loopWorld({ endpoint, sessionDir }: WorldData): LoopWorld {
  return {
    model: connectModel(endpoint),
    transcripts: transcriptsIn(sessionDir),
    tools: loopTools(),
    shelf: new Shelf(),
  };
}
