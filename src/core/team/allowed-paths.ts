import { COORDINATOR } from "../../protocol/agent.js";
import { memberOf, type AllowedPath } from "../../protocol/team.js";
import { lineageOf, type Tree } from "../../protocol/tree.js";
import { patternFor } from "../permissions/path-pattern.js";
import type { RuleText } from "../setup/setup.js";

/** The team's paths, for the leader, a member, or an agent that works for a member. */
export function teamPathsFor(tree: Tree, agentId: string): readonly AllowedPath[] | undefined {
  const { team } = tree;
  if (!team?.paths.length) return undefined;
  const belongs =
    agentId === COORDINATOR || lineageOf(tree, agentId).some((one) => memberOf(tree, one.agentId));
  return belongs ? team.paths : undefined;
}

/** They are plain allow rules, so deny and ask rules, plan mode and protected files all still hold. */
export function teamRules(paths: readonly AllowedPath[], cwd: string): RuleText[] {
  return paths.flatMap(({ path, tools }) =>
    tools.map((tool): RuleText => ({
      effect: "allow",
      text: `${tool}(${patternFor(path, cwd)})`,
      source: "the team",
      base: cwd,
    })),
  );
}
