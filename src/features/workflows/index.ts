import type { Feature, SessionCore } from "../../kernel/session/feature.js";
import { checkMessage } from "../../kernel/session/tasks.js";
import { mayCall } from "../../kernel/tools/filter.js";
import { UsageError } from "../../platform/errors.js";
import type { Command } from "../../protocol/commands.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { WorkflowCommand, WorkflowScript } from "../../protocol/workflow.js";
import { findWorkflow, listWorkflows, resolveWorkflow, saveWorkflow } from "./catalog.js";
import { Runs, WORKFLOW, type RunsDeps } from "./runs.js";
import { workflowTool, type ToolDeps } from "./workflow-tool.js";

/**
 * Workflows. To follow one, start at runs.ts, which has execution.ts run its script in `engine`, answer calls from
 * history.ts, and carry out the rest through effects.ts.
 */
export { listWorkflows, resolveWorkflow, saveWorkflow } from "./catalog.js";

const FOR_A_SCRIPT =
  "A script takes your last message as it is, and may pass it to other agents. Give what the brief asks for, with nothing around it.";

interface TypedCommands {
  /** Rejects if a hook refuses what the user typed. */
  beforeCommand: (text: string) => Promise<void>;
}

export function workflowsFeature(
  deps: RunsDeps & ToolDeps & TypedCommands & Pick<SessionCore, "cwd" | "env">,
): Feature {
  const { journal, setup, jobs, cwd } = deps;
  const runs = new Runs(deps);
  const driver = jobs.driver((runId, signal) => runs.execute(runId, signal));
  const tools = [workflowTool(runs, deps)];

  function start(script: WorkflowScript, args: unknown): void {
    if (args !== undefined) checkMessage(JSON.stringify(args), setup.current.settings);
    runs.start(script, args);
  }

  /** `/NAME INPUT`. The user's own command or skill of that name comes first. */
  async function runAsCommand(text: string, name: string, input = ""): Promise<boolean> {
    const isSkill = setup.current.skills.some(
      (skill) => skill.forUser && skill.name.toLowerCase() === name.toLowerCase(),
    );
    const found = isSkill ? undefined : await findWorkflow(setup.current, name);
    if (!found) return false;
    await deps.beforeCommand(text);
    start(found, argsIn(input.trim()));
    return true;
  }

  async function carryOut(command: WorkflowCommand): Promise<void> {
    if (command.type === "runWorkflow")
      return start(await resolveWorkflow(setup.current, command.workflow, cwd), command.args);
    const { runId } = command;
    const run = Object.hasOwn(journal.tree.workflows, runId) && journal.tree.workflows[runId];
    if (!run) throw new UsageError(`This session has no workflow run "${runId}".`);
    journal.record({ type: "workflow.saved", runId, file: await saveWorkflow(run, command, deps) });
  }

  async function firstMessage(agent: AgentNode): Promise<string[]> {
    if (agent.parentId && journal.tree.workflows[agent.parentId])
      return agent.outputSchema ? [] : [FOR_A_SCRIPT];
    if (!mayCall(agent, "Workflow")) return [];
    const { workflows } = await listWorkflows(setup.current, false);
    const lines = workflows.map(({ name, description }) => `- ${name}: ${description}`);
    return lines.length > 0
      ? [`The saved workflows that you can give Workflow as name:\n${lines.join("\n")}`]
      : [];
  }

  return {
    tools: () => tools,
    prompts: { firstMessage },
    routing: {
      driverFor: ({ path, agentType }) => (path === "job" && agentType === WORKFLOW ? driver : undefined),
      takeMessage(text) {
        const [, name, input] = /^\s*\/([^\s/]+)(?:\s+(.*))?$/s.exec(text) ?? [];
        return name === undefined ? undefined : runAsCommand(text, name, input);
      },
    },
    handle: (command: Command) =>
      command.type === "runWorkflow" || command.type === "saveWorkflow" ? carryOut(command) : undefined,
  };
}

/** A JSON object or array is data, and anything else is text. */
export function argsIn(text: string): unknown {
  if (!/^[[{]/.test(text)) return text || undefined;
  try {
    return JSON.parse(text);
  } catch (error) {
    if (!/^(\{|\[\s*["'{\d])/.test(text)) return text;
    throw new UsageError(
      `The workflow's input looks like JSON, but is not valid: ${(error as Error).message}`,
    );
  }
}
