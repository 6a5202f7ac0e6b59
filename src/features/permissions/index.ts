import { PermissionChecker } from "../../kernel/permissions/checker.js";
import { Gate } from "../../kernel/permissions/gate.js";
import type { Feature, SessionContext } from "../../kernel/session/feature.js";
import { lookupsIn } from "./lookups.js";
export { gateDisk } from "./lookups.js";

export { checkCall } from "./check-call.js";

export function openGate(
  { journal, setup, interactive, env, userHome, skeinHome, outputDir }: SessionContext,
  checkout: string | undefined,
  hasSandbox: () => Promise<boolean>,
): Gate {
  const checker = new PermissionChecker({ checkout, userHome, skeinHome, outputDir, ...lookupsIn(env) });
  return new Gate({ journal, setup, checker, interactive, hasSandbox });
}

/** Forwards the user's answers, mode changes and rule revocations to the gate. */
export function gateFeature(gate: Gate): Feature {
  return {
    handle: (command) => gate.handle(command),
    start: () => Promise.resolve(gate.reportIgnoredRules()),
    close: () => gate.close(),
  };
}
