import { existsSync } from "node:fs";
import type { EditorLink } from "../../app/options.js";
import type { Journal } from "../../kernel/journal/journal.js";
import type { GatePort } from "../../kernel/permissions/gate-port.js";
import type { CommandsPort } from "../../kernel/session/commands-port.js";
import type { Post } from "../../kernel/session/feature.js";
import type { SetupSource } from "../../kernel/setup/setup.js";
import type { HostTool } from "../../kernel/tools/tool.js";
import type { Environment } from "../../platform/process/environment.js";
import { powerShellPlaces } from "../../platform/process/shells.js";
import { diagnosticsTool, globTool, grepTool, ripgrepSearch } from "../files/index.js";
import { overdue } from "../landing/index.js";
import { webFetchTool, type WebPorts } from "../web/index.js";
import { AgentCommands } from "./agent-commands.js";
import { CommandQueue } from "./command-queue.js";
import { openProcesses } from "./processes.js";
import { bashTool, powerShellTool, type ShellPorts } from "./shell-tools.js";
export { type CommandEnd, type CommandSandbox } from "./processes-port.js";
export { Sandbox } from "./sandbox.js";
export { userNpmrc } from "./hidden-credentials.js";

export interface CommandsOptions extends Pick<ShellPorts, "sandbox" | "environmentFor" | "makePrivate"> {
  journal: Journal;
  setup: Pick<SetupSource, "current">;
  post: Post;
  gate: GatePort;
  /** Where long output, and that of background commands, is kept. */
  outputDir: string;
  env: Environment;
  cores: number;
  diagnostics?: EditorLink["diagnostics"];
}

export interface CommandsPart {
  commands: CommandsPort;
  tools: HostTool[];
  /** For a command that needs no gate, such as a worktree's set-up. It is queued and journalled as the agent's. */
  run: (
    agentId: string,
    command: string,
    cwd: string,
    signal: AbortSignal,
  ) => Promise<{ exitCode: number; output: string }>;
}

export function openCommands(options: CommandsOptions): CommandsPart {
  const { journal, setup, post, gate, outputDir, env, cores, diagnostics, environmentFor } = options;
  const processes = openProcesses(outputDir, env, () => setup.current.settings, journal.secrets);
  const queue = new CommandQueue(journal, setup.current.settings.maxCommands ?? cores);
  const commands = new AgentCommands(journal, processes, queue, post);
  const shell = { ...options, commands };
  const searching = { search: ripgrepSearch(env), gate };
  return {
    commands,
    tools: [
      bashTool(shell),
      ...(powerShellPlaces(env).some((place) => existsSync(place)) ? [powerShellTool(shell)] : []),
      globTool(searching),
      grepTool(searching),
      webFetchTool(webPorts(options)),
      ...(diagnostics ? [diagnosticsTool(diagnostics, gate)] : []),
    ],
    async run(agentId, command, cwd, signal) {
      const timeoutMs = setup.current.settings.checkTimeoutMs;
      const request = { agentId, command, cwd, signal, timeoutMs, env: await environmentFor?.(agentId) };
      const { exitCode, output, endedBy } = await commands.run({ ...request, dialect: "bash" }, true);
      if (endedBy === "timeout") return overdue({ exitCode, output }, timeoutMs);
      if (endedBy) throw signal.aborted ? signal.reason : new Error("The command was stopped.");
      return { exitCode, output };
    },
  };
}

function webPorts({ setup, gate, env }: CommandsOptions): WebPorts {
  return {
    gate,

    async getPage(...request) {
      const { getPage } = await import("../web/get-page.js");
      const { proxy, certificates } = setup.current.settings;
      return getPage({ proxy, certificates, env }, ...request);
    },
  };
}
