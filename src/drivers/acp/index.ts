import * as z from "zod";
import type { Driver, Feature } from "../../kernel/session/feature.js";
import { UsageError } from "../../platform/errors.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { isLive } from "../../protocol/tree.js";
import { programOf, whyForbidden, type ExternalContext } from "./context.js";
import { AgentProcesses } from "./processes.js";

const dispatchInput = z.object({
  subagent_type: z.string(),
  isolation: z.string().optional(),
  team_name: z.string().optional(),
});

/** Runs other coding agents over the Agent Client Protocol. The SDK is loaded when a session first needs it. */
export function acpFeature(context: ExternalContext): Feature {
  const { journal } = context;
  const processes = new AgentProcesses(context);
  const driver: Driver = {
    run: async (agentId, _abandonCalls, signal) =>
      (await import("./driver.js")).runExternalAgent(context, processes, agentId, signal),
  };
  return {
    routing: {
      // An agent stays with the driver that began it, even if the settings give its type another meaning.
      driverFor: ({ external, startedAt, agentType, parentId }) =>
        external || (parentId !== null && startedAt === undefined && programOf(context, agentType))
          ? driver
          : undefined,
    },
    calls: {
      beforeCall({ agentId }, { tool, input }) {
        const given = tool === "Agent" ? dispatchInput.safeParse(input).data : undefined;
        if (!given || !programOf(context, given.subagent_type)) return Promise.resolve(undefined);
        const reason =
          given.isolation === "remote" || given.team_name
            ? `${given.subagent_type} is an external agent, so it cannot be remote or join a team.`
            : whyForbidden(journal.tree, agentId, given.subagent_type);
        return Promise.resolve(reason === undefined ? undefined : { decision: "deny", reason });
      },
    },
    agents: {
      beforeDispatch({ name, program }) {
        const reason = program && whyForbidden(journal.tree, COORDINATOR, name);
        if (reason) throw new UsageError(reason);
        return Promise.resolve();
      },
    },
    async start() {
      for (const agent of journal.tree.agents)
        if (agent.external && isLive(agent)) await processes.endDescendants(agent.agentId);
    },
    close: () => processes.close(),
  };
}
