import type { Environment } from "../../core/commands/environment.js";
import { Hooks, type HookPorts } from "../../core/hooks/hooks.js";
import type { Feature, ToolCall } from "../../core/session/feature.js";
import { isRecord } from "../../core/setup/fields.js";
import { emptySetup } from "../../core/setup/setup.js";
import { homesOf } from "../../node/config/folders.js";
import { runCommand } from "../../node/shell/run-command.js";
import { checkCall } from "./gate.js";

/** The fields of a call's input that rules are about. */
const SUBJECTS = ["command", "file_path", "notebook_path", "path", "url", "subagent_type", "skill"];

export interface HookParts extends Omit<HookPorts, "run" | "meets"> {
  env: Environment;
}

export function openHooks({ journal, setup, post, sessionId, cwd: project, env }: HookParts): Feature {
  const run: HookPorts["run"] = ({ command, timeoutMs }, cwd, stdin, signal) =>
    runCommand({
      command,
      cwd,
      stdin,
      timeoutMs,
      signal,
      env: { ...env, CLAUDE_PROJECT_DIR: project },
      provider: setup.current.settings.provider,
      keepLeftovers: true,
    });
  const meets: HookPorts["meets"] = (condition, call, { cwd }) =>
    meetsRule(condition, call, cwd, env).catch(() => undefined);
  return new Hooks({ journal, setup, post, sessionId, cwd: project, run, meets });
}

/** Asks the gate what the rule alone would do: as a deny rule it finds any part, as an allow rule the whole. */
async function meetsRule(
  rule: string,
  { tool, input }: ToolCall,
  cwd: string,
  env: Environment,
): Promise<boolean | undefined> {
  const fields = isRecord(input) ? input : {};
  const subject = SUBJECTS.map((key) => fields[key]).find((value) => typeof value === "string") ?? "";
  const terms = { setup: emptySetup, cwd, ...homesOf(env), allow: [], ask: [], deny: [] };
  const [inPart, inWhole] = await Promise.all([
    checkCall({ ...terms, deny: [rule], permissionMode: "bypassPermissions" }, tool, subject),
    checkCall({ ...terms, allow: [rule], permissionMode: "dontAsk" }, tool, subject),
  ]);
  if (inPart.decision === "allow") return false;
  return inPart.decision === "deny" && inWhole.decision === "allow" ? true : undefined;
}
