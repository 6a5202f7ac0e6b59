import type { Driver, Feature } from "../../kernel/session/feature.js";
import { sharedController } from "../../platform/async.js";
import type { RemoteOptions } from "./connect.js";
import type { RemoteDriver } from "./driver.js";

/** Remote agents. Their code is loaded when a session first has one. */
export function managedFeature(options: RemoteOptions): Feature {
  const { journal } = options;
  const closing = sharedController();
  let loading: Promise<RemoteDriver> | undefined;
  const code = (): Promise<typeof import("./connect.js")> => import("./connect.js");
  const load = (): Promise<RemoteDriver> =>
    (loading ??= code()
      .then(({ connect }) => connect(options, closing.signal))
      .catch((error: unknown) => {
        loading = undefined;
        throw error;
      }));
  const driver: Driver = { run: async (...run) => (await load()).run(...run) };

  return {
    routing: {
      path: {
        name: "remote",
        admit: async (draft, _input, signal) =>
          (await load()).admission.admit(draft, signal ?? closing.signal),
      },
      driverFor: ({ path }) => (path === "remote" ? driver : undefined),
      sendMessage: (letter, context) =>
        letter.to.startsWith("bridge:")
          ? Promise.all([code(), load()]).then(([{ carryOverBridge }, { parts }]) =>
              carryOverBridge(parts, letter, context),
            )
          : undefined,
    },
    async start() {
      const { litter, uploads } = journal.tree.remote;
      if (litter.length + uploads.length > 0) (await load().catch(() => undefined))?.tidy();
    },
    agents: {
      async cleanUp(agent, continues) {
        if (agent.path === "remote") await (await load()).release(agent, continues);
      },
    },
    async close() {
      const driver = await loading?.catch(() => undefined);
      closing.abort(new Error("Skein is closing."));
      await driver?.close();
    },
  };
}
