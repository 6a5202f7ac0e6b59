import type { WorktreeStore } from "../../features/worktrees/index.js";
import type { CredentialSource } from "../../kernel/model/model.js";
import type { Endpoint } from "../../providers/anthropic/index.js";
import { refuse, sessionObstacles } from "./admission.js";
import { connectService } from "./api.js";
import { wantsSelfHosted } from "./client.js";
import type { SessionParts } from "./context.js";
import { RemoteDriver } from "./driver.js";
import { GitFreight } from "./freight.js";

export { carryOverBridge } from "./bridge.js";

export interface RemoteOptions extends SessionParts {
  endpoint: Endpoint;
  credentials: CredentialSource;
  store: WorktreeStore | undefined;
}

/** Sends nothing. Rejects, saying what is missing, if this session can have no remote agents. */
export async function connect(options: RemoteOptions, closing: AbortSignal): Promise<RemoteDriver> {
  const { endpoint, store, journal, settings } = options;
  const obstacles = sessionObstacles(options, wantsSelfHosted(endpoint, settings()));
  if (!store || obstacles.length > 0) refuse(obstacles);
  return new RemoteDriver(
    {
      ...options,
      service: await connectService(endpoint, settings, closing, () => options.credentials.current()),
      freight: new GitFreight(store, journal.tree.sessionId, settings),
      checkout: store.repository.top,
    },
    closing,
  );
}
