import { PermissionChecker, type Surroundings } from "../../kernel/permissions/checker.js";
import type { Decision } from "../../kernel/permissions/decide.js";
import { Gate } from "../../kernel/permissions/gate.js";
import { parseRule, toolNamedBy } from "../../kernel/permissions/rules.js";
import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import type { Setup } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import { COORDINATOR } from "../../protocol/agent.js";
import type { SessionConfig } from "../../protocol/events.js";
import { emptyTree } from "../../protocol/tree.js";
import { bashParser } from "./bash-parser.js";
import { accessesOf } from "./check-call.js";
import { gateDisk, gitFileLister } from "./lookups.js";
export { gateDisk } from "./lookups.js";

function lookupsIn(env: Environment): Pick<Surroundings, "disk" | "parser" | "gitFiles"> {
  return { disk: gateDisk, parser: bashParser, gitFiles: gitFileLister(env) };
}

export function openGate(
  { journal, setup, interactive, env, userHome, skeinHome, outputDir }: SessionContext,
  checkout: string | undefined,
  hasSandbox: () => Promise<boolean>,
): Gate {
  const checker = new PermissionChecker({ checkout, userHome, skeinHome, outputDir, ...lookupsIn(env) });
  return new Gate({ journal, setup, checker, interactive, hasSandbox });
}

/** Takes the user's answers, mode changes and revoked rules to the gate. */
export function gateFeature(gate: Gate): Feature {
  return {
    handle: (command) => gate.handle(command),
    start: () => Promise.resolve(gate.reportIgnoredRules()),
    close: () => gate.close(),
  };
}

export interface CheckOptions extends Pick<
  SessionConfig,
  "cwd" | "allow" | "ask" | "deny" | "permissionMode"
> {
  setup: Setup;
  userHome: string;
  skeinHome: string;
}

/** What the gate would decide for the coordinator. `input` is the command, path, URL or agent type, and `fields` the whole input. */
export async function checkCall(
  { setup, userHome, skeinHome, ...terms }: CheckOptions,
  tool: string,
  input: string,
  fields?: unknown,
): Promise<Pick<Decision, "decision" | "reason">> {
  for (const rule of [...terms.allow, ...terms.ask, ...terms.deny]) parseRule(rule);
  const checker = new PermissionChecker({
    checkout: undefined,
    userHome,
    skeinHome,
    ...lookupsIn(process.env),
  });
  const name = toolNamedBy(tool);
  const subject = /^(Bash|PowerShell)$/.test(name) ? input : input.replace(/^~(?=$|\/)/, () => userHome);
  const call = await checker.examine(name, accessesOf(name, subject, terms.cwd), terms.cwd);
  const { decision, reason } = await checker.decide(
    { ...call, input: fields },
    await checker.rightsOf({ ...emptyTree, ...terms }, setup, COORDINATOR),
  );
  return { decision, reason };
}
