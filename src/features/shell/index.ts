import { existsSync } from "node:fs";
import type { Feature } from "../../kernel/session/feature.js";
import type { SetupSource } from "../../kernel/setup/setup.js";
import type { Environment } from "../../platform/environment.js";
import { overdue } from "../../platform/process/run-command.js";
import { powerShellPlaces } from "../../platform/process/shells.js";
import type { RunSetup } from "../worktrees/index.js";
import { AgentCommands } from "./agent-commands.js";
import { shellTool, type ShellToolOptions } from "./shell-tools.js";
export { Sandbox, SandboxCheck, type ProgramAccess } from "./sandbox.js";
export { AgentCommands } from "./agent-commands.js";

/** Ends an agent's processes with the agent, and all processes with the session. */
export function commandsFeature(commands: AgentCommands): Feature {
  return { agents: { cleanUp: ({ agentId }) => commands.stopAllOf(agentId) }, close: () => commands.close() };
}

/** Runs `worktreeSetup`, which needs no permission. It is queued and journalled as the agent's own command. */
export function setupRunner(commands: AgentCommands, setup: SetupSource): RunSetup {
  return async (request) => {
    const timeoutMs = setup.current.settings.checkTimeoutMs;
    const { exitCode, output, endedBy } = await commands.run({ ...request, timeoutMs }, true);
    if (endedBy === "timeout") return overdue({ exitCode, output }, timeoutMs);
    if (endedBy) throw request.signal.aborted ? request.signal.reason : new Error("The command was stopped.");
    return { exitCode, output };
  };
}

/** The Bash and PowerShell tools, and the sandbox that their commands run in. */
export function shellFeature(options: ShellToolOptions, env: Environment): Feature {
  const { sandbox } = options;
  const hasPowerShell = powerShellPlaces(env).some((place) => existsSync(place));
  const tools = [shellTool(options, "bash"), ...(hasPowerShell ? [shellTool(options, "powershell")] : [])];
  return {
    tools: () => tools,
    prompts: { environment: ({ agentId }) => sandbox.describe(agentId) },
    calls: {
      async afterCall({ agentId }, { tool }, { isError }) {
        if (isError || (tool !== "EnterWorktree" && tool !== "ExitWorktree")) return undefined;
        await sandbox.prepare(agentId);
        return sandbox.describe(agentId)[0];
      },
    },
    agents: {
      beforeRun: ({ agentId }) => sandbox.prepare(agentId),
      cleanUp: ({ agentId }) => sandbox.release(agentId),
    },
    close: () => sandbox.close(),
  };
}
