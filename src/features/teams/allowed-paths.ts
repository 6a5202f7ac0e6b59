import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import type { RuleSource } from "../../kernel/permissions/checker.js";
import { Gate } from "../../kernel/permissions/gate.js";
import { patternFor } from "../../kernel/permissions/path-pattern.js";
import { inCheckout } from "../../kernel/permissions/roots.js";
import { compileRules, type CompiledRule } from "../../kernel/permissions/rules.js";
import type { SessionContext } from "../../kernel/session/feature.js";
import type { Questions } from "../../kernel/session/questions.js";
import type { RuleText, SetupSource } from "../../kernel/setup/setup.js";
import type { HostContext } from "../../kernel/tools/tool.js";
import { oneLine } from "../../platform/text.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { revealHidden } from "../../protocol/request-display.js";
import { memberOf, nameIn, type MessageKind } from "../../protocol/team.js";
import { labelOf, lineageOf } from "../../protocol/tree.js";
import { gateDisk } from "../permissions/index.js";
import type { PathRequest } from "./structured-messages.js";

/** The user was shown a real path. A symlink that is put there later must not move the grant elsewhere. */
const withoutLinks = {
  exists: () => Promise.resolve(false),
  realPath: (path: string) => Promise.resolve(path),
};

/**
 * The team's paths as rules for the leader, the members and their subagents. They are plain allow rules, so deny
 * and ask rules, plan mode and protected files still hold.
 */
export function teamRules(home: string): RuleSource {
  const compiled = new WeakMap<object, Promise<CompiledRule[]>>();
  return async (tree, agentId) => {
    const { team, cwd } = tree;
    if (!team?.paths.length) return [];
    const belongs =
      agentId === COORDINATOR || lineageOf(tree, agentId).some((one) => memberOf(tree, one.agentId));
    if (!belongs) return [];
    const texts = team.paths.flatMap(({ path, tools }) =>
      tools.map((tool): RuleText => ({
        effect: "allow",
        text: `${tool}(${patternFor(path, cwd)})`,
        source: "the team",
        base: cwd,
      })),
    );
    const rules = compiled.get(team.paths) ?? compileRules(texts, { cwd, home }, withoutLinks);
    compiled.set(team.paths, rules);
    return rules;
  };
}

const ALLOW = "Allow for the team";

export interface PathRequestContext extends Pick<SessionContext, "journal" | "userHome"> {
  questions: Questions;
  gate: Pick<Gate, "rightsOf" | "reviewRequests">;
  setup: Pick<SetupSource, "current">;
}

/** Asks the user to open a path to the whole team. Only the user can answer; no message can. */
export async function askForPath(
  { journal, questions, gate, setup, userHome }: PathRequestContext,
  { tools, reason, ...request }: PathRequest,
  { agent, signal, yieldSlot }: Pick<HostContext, "agent" | "signal" | "yieldSlot">,
): Promise<string> {
  const { modes, roots } = await gate.rightsOf(agent.agentId);
  const expanded = request.path.replace(/^~(?=$|[/\\])/, () => userHome);
  // Use the checkout's path: its rule applies in every worktree, while a worktree's path would help only one member.
  const path = inCheckout(roots, await gateDisk.realPath(resolve(agent.cwd, expanded)));
  const what = `${tools.join(", ")} on ${path}`;
  const refusal = (why: string): Error =>
    new Error(`${why}, so the team cannot have ${what}. Go on with what you can.`);
  if (setup.current.managedRulesOnly) throw refusal("The administrator allows no rules but their own");
  const held = journal.tree.team?.paths.find((one) => one.path === path)?.tools ?? [];
  if (tools.every((tool) => held.includes(tool))) return `The team already has ${what}.`;
  if (modes.includes("dontAsk")) throw refusal("In dontAsk mode the user is not asked");
  if (!questions.canAsk) throw refusal("Nobody is there to ask");

  const asker = nameIn(journal.tree, agent.agentId);
  const log = (kind: MessageKind, from: string, to: string, verb: string): void => {
    const summary = oneLine(`${verb} ${what}`);
    journal.record({ type: "team.messaged", id: randomUUID(), kind, from, to, summary });
  };
  log("permission_request", asker, "user", "Asks for");
  yieldSlot();
  const [answer] = await questions.ask(
    {
      agentId: agent.agentId,
      title: `Let every member of the team use ${revealHidden(what).replaceAll("\n", "\\n")}, and all below it?`,
      detail: reason && `${labelOf(agent)} says: ${oneLine(reason, 600)}`,
      options: [
        { label: ALLOW, description: "Until the team is deleted, or you take it back" },
        { label: "Deny" },
      ],
    },
    signal,
  );
  log("permission_response", "user", asker, answer === ALLOW ? "Allowed" : "Denied");
  if (answer !== ALLOW) throw new Error(`The user did not allow ${what}. They said: ${answer ?? "nothing"}`);
  journal.record({ type: "team.pathAllowed", path, tools, addedBy: asker });
  void gate.reviewRequests();
  return `The user has allowed ${what}, for the whole team.`;
}
