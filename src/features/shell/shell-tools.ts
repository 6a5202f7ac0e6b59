import * as z from "zod";
import type { Gate } from "../../kernel/permissions/gate.js";
import type { Access } from "../../kernel/tools/access.js";
import { defineHostTool, type HostContext, type HostTool, type ToolResult } from "../../kernel/tools/tool.js";
import type { Environment } from "../../platform/environment.js";
import type { CommandEnd } from "../../platform/process/run-command.js";
import type { Dialect } from "../../platform/process/shells.js";
import type { AgentCommands } from "./agent-commands.js";
import { Sandbox } from "./sandbox.js";

const TIMEOUT_MS = 120_000;

export interface ShellToolOptions {
  commands: AgentCommands;
  gate: Pick<Gate, "changesNothing">;
  sandbox: Sandbox;
  environmentFor?: (agentId: string) => Environment | undefined | Promise<Environment | undefined>;
  /**
   * Gives the agent its own copy of the packages that it shares with other worktrees. This is needed before an
   * unsandboxed command, because only the sandbox protects shared packages from writes.
   */
  makePrivate?: (agentId: string, signal: AbortSignal) => Promise<unknown>;
}

const common = z.object({
  command: z.string().min(1),
  description: z.string().optional().describe("What it does, in a few words."),
  timeout: z
    .number()
    .positive()
    .optional()
    .describe(`Milliseconds. Default: ${TIMEOUT_MS}, or none in the background.`),
  run_in_background: z.boolean().optional(),
});
const bashInput = common.extend({
  dangerouslyDisableSandbox: z
    .boolean()
    .optional()
    .describe("Ask the user to run it outside the sandbox. Only after the sandbox has blocked it."),
});
type Input = z.infer<typeof bashInput>;

const DEFINITIONS: Record<Dialect, Pick<HostTool<Input>, "name" | "description" | "input">> = {
  bash: {
    name: "Bash",
    input: bashInput,
    description:
      "Run a Bash command, and get the end of its output and errors. Each call starts afresh in your directory: " +
      "cd and variables do not carry over. There is no input and no terminal, so pass the flags that avoid " +
      "prompts. Use Read, Edit, Write, Glob and Grep for files.\n" +
      "For a server, or a job that runs while you do other work, set run_in_background rather than using &. You " +
      "get a task id at once, and a notification if it ends while you work. Your last message may end it, so " +
      "never end your turn to wait for it: wait with TaskOutput if you have that, or else run it in the " +
      "foreground with a longer timeout.",
  },
  powershell: {
    name: "PowerShell",
    input: common,
    description:
      "Run a PowerShell command, with no profile and no input. It works as the Bash tool does, but more " +
      "often needs the user's consent, so use it only for what needs PowerShell.",
  },
};

export function shellTool(
  { commands, gate, sandbox, environmentFor, makePrivate }: ShellToolOptions,
  dialect: Dialect,
): HostTool<Input> {
  const access = ({ command, dangerouslyDisableSandbox }: Input): Access[] => [
    { kind: "shell", command, dialect, ...(dangerouslyDisableSandbox && { outsideSandbox: true }) },
  ];

  async function run(
    input: Input,
    { agent: { agentId }, place, sandboxed, signal }: HostContext,
  ): Promise<ToolResult> {
    if (!sandboxed && !(await gate.changesNothing(access(input)))) await makePrivate?.(agentId, signal);
    const env = await environmentFor?.(agentId);
    const confined = sandboxed ? await sandbox.wrap(agentId, input.command, place.cwd, env) : undefined;
    const { command, timeout } = input;
    const request = { agentId, command, dialect, cwd: place.cwd, env, sandbox: confined, signal };
    if (input.run_in_background) {
      const { taskId, outputFile } = await commands.runInBackground({ ...request, timeoutMs: timeout });
      return { text: `Started task ${taskId}. Its output goes to ${outputFile}` };
    }
    const timeoutMs = timeout ?? TIMEOUT_MS;
    const end = await commands.run({ ...request, timeoutMs }, !(await gate.changesNothing(access(input))));
    const fault = faultOf(end, timeoutMs);
    return {
      text: [end.output, fault].filter(Boolean).join("\n") || "(no output)",
      isError: fault !== undefined,
      view: { exitCode: end.exitCode },
    };
  }

  return defineHostTool({ ...DEFINITIONS[dialect], access, subject: ({ command }) => command, run });
}

function faultOf({ exitCode, endedBy }: CommandEnd, timeoutMs: number): string | undefined {
  if (endedBy === "timeout")
    return `Timed out after ${timeoutMs} ms. Raise timeout, or set run_in_background.`;
  if (endedBy === "signal") return "The command was stopped before it finished.";
  return exitCode === 0 ? undefined : `Exit code ${exitCode}`;
}
