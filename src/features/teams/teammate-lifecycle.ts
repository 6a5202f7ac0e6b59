import { Journal } from "../../kernel/journal/journal.js";
import type { PersistentAgents } from "../../kernel/session/feature.js";
import { LEADER, memberOf, RESERVED_NAMES, staysOn } from "../../protocol/team.js";
import prompt from "./prompts/teammate.md";

/** How a teammate differs from other agents: it waits for more work until it has agreed to shut down. */
export function teammateLifecycle(journal: Journal): PersistentAgents {
  return {
    path: "teammate",
    prompt,
    reservedNames: RESERVED_NAMES,
    describeStart: (agentId) => `${agentId} has joined the team.`,
    afterTurn(agentId) {
      if (staysOn(journal.tree, agentId)) return "wait";
      return memberOf(journal.tree, agentId) && "shut down";
    },
    lastOutput: (agentId) => memberOf(journal.tree, agentId)?.lastWords,
    planRequest(plan) {
      const message = { type: "plan_approval_request", plan };
      return { to: LEADER, message };
    },
  };
}
