import { COORDINATOR } from "../../protocol/agent.js";
import { memberOf, type AllowedPath } from "../../protocol/team.js";
import { lineageOf, type Tree } from "../../protocol/tree.js";
import type { Disk } from "../../kernel/permissions/disk.js";
import { patternFor } from "../../kernel/permissions/path-pattern.js";
import { compileRules, type ActiveRule } from "../../kernel/permissions/rulebook.js";
import type { RuleText } from "../../kernel/setup/setup.js";

/** The user was shown a real path. A link that is put there later must not carry the grant elsewhere. */
const withoutLinks: Pick<Disk, "realPath"> = { realPath: (path) => Promise.resolve(path) };

/** The team's paths, for the leader, a member, or an agent that works for a member. */
export function teamPathsFor(tree: Tree, agentId: string): readonly AllowedPath[] | undefined {
  const { team } = tree;
  if (!team?.paths.length) return undefined;
  const belongs =
    agentId === COORDINATOR || lineageOf(tree, agentId).some((one) => memberOf(tree, one.agentId));
  return belongs ? team.paths : undefined;
}

/** They are plain allow rules, so deny and ask rules, plan mode and protected files all still hold. */
export function compileTeamRules(
  paths: readonly AllowedPath[],
  cwd: string,
  home: string,
): Promise<ActiveRule[]> {
  const rules = paths.flatMap(({ path, tools }) =>
    tools.map((tool): RuleText => ({
      effect: "allow",
      text: `${tool}(${patternFor(path, cwd)})`,
      source: "the team",
      base: cwd,
    })),
  );
  return compileRules(rules, { cwd, home }, withoutLinks);
}
