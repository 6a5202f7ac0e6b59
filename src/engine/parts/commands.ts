import { existsSync } from "node:fs";
import { AgentCommands } from "../../core/commands/agent-commands.js";
import { CommandQueue } from "../../core/commands/command-queue.js";
import type { CommandsPort } from "../../core/commands/commands-port.js";
import type { Environment } from "../../core/commands/environment.js";
import type { GatePort } from "../../core/permissions/gate-port.js";
import type { Post } from "../../core/session/feature.js";
import type { Journal } from "../../core/session/journal.js";
import type { SetupSource } from "../../core/setup/setup.js";
import type { HostTool } from "../../core/toolkit/tool.js";
import { ripgrepSearch } from "../../node/files/ripgrep.js";
import { openProcesses } from "../../node/shell/processes.js";
import { powerShellPlaces } from "../../node/shell/shells.js";
import { diagnosticsTool } from "../../tools/diagnostics.js";
import { overdue } from "../../core/landing/project-commands.js";
import { globTool } from "../../tools/glob.js";
import { grepTool } from "../../tools/grep.js";
import { bashTool, powerShellTool, type ShellPorts } from "../../tools/shell.js";
import { webFetchTool, type WebPorts } from "../../tools/web-fetch.js";
import type { EditorLink } from "../options.js";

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
      const { getPage } = await import("../../node/web/get-page.js");
      const { proxy, certificates } = setup.current.settings;
      return getPage({ proxy, certificates, env }, ...request);
    },
  };
}
