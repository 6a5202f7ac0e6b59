import type { Feature } from "../../kernel/session/feature.js";
import { teamRules } from "./allowed-paths.js";
import { teammateLifecycle } from "./teammate-lifecycle.js";
import { Teams, type TeamOptions } from "./teams.js";
import { teamTools } from "./tools.js";

/** Teams and the task board. */
export function teamsFeature(options: TeamOptions): Feature {
  const teams = new Teams(options);
  const tools = teamTools(teams, options);
  options.gate.addRuleSource(teamRules(options.userHome));
  return {
    tools: () => tools,
    prompts: teams,
    agents: teams,
    routing: teams,
    persistent: teammateLifecycle(options.journal),
    handle: (command) => teams.handle(command),
    start: () => teams.start(),
    close: () => teams.close(),
  };
}
