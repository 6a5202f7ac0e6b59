import type { Driver, Feature } from "../../kernel/session/feature.js";
import { sharedController } from "../../platform/async.js";
import type { RemoteOptions } from "./context.js";
import type { RemoteDriver } from "./driver.js";

/** Runs agents on Managed Agents. The driver's code is loaded when a session first needs it. */
export function managedFeature(options: RemoteOptions): Feature {
  const closing = sharedController();
  let loading: Promise<RemoteDriver> | undefined;
  const load = (): Promise<RemoteDriver> =>
    (loading ??= import("./driver.js")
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
      sendMessage: (message, caller) =>
        message.to.startsWith("bridge:") ? load().then((one) => one.sendMessage(message, caller)) : undefined,
    },
    async start() {
      const { litter, uploads } = options.journal.tree.remote;
      if (litter.length + uploads.length > 0) (await load().catch(() => undefined))?.deleteLeftovers();
    },
    agents: {
      async cleanUp(agent, continues) {
        if (agent.path === "remote") await (await load()).release(agent, continues);
      },
    },
    async close() {
      const driver = await loading?.catch(() => undefined);
      closing.abort(new Error("Skein is closing."));
      await driver?.deletingLeftovers;
    },
  };
}
