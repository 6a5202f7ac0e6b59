import { refuse, sessionObstacles } from "../../core/remote/admission.js";
import type { SessionParts } from "../../core/remote/parts.js";
import { RemoteDriver } from "../../core/remote/remote-driver.js";
import type { CredentialSource } from "../../core/session/credentials.js";
import type { Endpoint } from "../../node/anthropic/client.js";
import { wantsSelfHosted } from "../../node/remote/client.js";
import { GitFreight } from "../../node/remote/freight.js";
import { connectService } from "../../node/remote/managed-agents.js";
import type { WorktreeStore } from "../../node/worktrees/store.js";

export { carryOverBridge } from "../../core/remote/bridge.js";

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
