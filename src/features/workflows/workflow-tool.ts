import * as z from "zod";
import type { SessionCore } from "../../kernel/session/feature.js";
import type { Jobs } from "../../kernel/session/jobs.js";
import type { Tasks } from "../../kernel/session/tasks.js";
import { defineHostTool, type HostContext, type HostTool } from "../../kernel/tools/tool.js";
import { locate, type Place } from "../../kernel/tools/working-folder.js";
import { messageOf } from "../../platform/errors.js";
import { childrenOf, isLive, type AgentNode } from "../../protocol/tree.js";
import type { WorkflowScript } from "../../protocol/workflow.js";
import { describeScript, readScript, workflowNamed } from "./catalog.js";
import type { Runs } from "./runs.js";
import description from "./workflow-tool.md";

const input = z.object({
  script: z.string().optional(),
  name: z.string().optional(),
  scriptPath: z.string().optional(),
  args: z.unknown().optional().describe("The script's input, as JSON data."),
  resumeFromRunId: z.string().optional(),
});

type Input = z.infer<typeof input>;

export interface ToolDeps extends Pick<SessionCore, "journal" | "setup"> {
  jobs: Jobs;
  tasks: Tasks;
}

export function workflowTool(runs: Runs, { journal, setup, jobs, tasks }: ToolDeps): HostTool<Input> {
  /** A call's script is read once, so that the one that runs is the one that the user was shown. */
  const read = new WeakMap<Input, WorkflowScript | { error: string }>();

  async function scriptFor(
    { script, name, scriptPath, resumeFromRunId }: Input,
    place: Place,
  ): Promise<WorkflowScript> {
    const { maxConfigBytes } = setup.current.settings;
    if (scriptPath) return readScript(locate(place, scriptPath), setup.current);
    if (script && Buffer.byteLength(script) > maxConfigBytes)
      throw new Error(`The script is longer than the ${maxConfigBytes} bytes that "maxConfigBytes" allows.`);
    if (script) return describeScript(script);
    if (name) return workflowNamed(setup.current, name);
    const earlier = resumeFromRunId && journal.tree.workflows[resumeFromRunId];
    if (!earlier) throw new Error('Give one of "script", "name" and "scriptPath".');
    return earlier;
  }

  /** Throws if the call cannot start a run. */
  function checked(call: Input): WorkflowScript {
    const { resumeFromRunId: runId } = call;
    const ids = Object.keys(journal.tree.workflows);
    if (runId && !ids.includes(runId))
      throw new Error(`This session has no run "${runId}". It has: ${ids.join(", ") || "none"}.`);
    if (runId && isLive(journal.agent(runId)))
      throw new Error(`${runId} is still running. Stop it first, with TaskStop.`);
    const found = read.get(call) ?? { error: "The script has not been read." };
    if ("error" in found) throw new Error(found.error);
    return found;
  }

  /** The run that this call started before it was cut off. */
  const runOf = (
    { resumeFromRunId }: Input,
    { agent, callId }: Pick<HostContext, "agent" | "callId">,
  ): AgentNode | undefined =>
    childrenOf(journal.tree, agent.agentId).find((child) =>
      resumeFromRunId
        ? child.agentId === resumeFromRunId && isLive(child) && agent.begun.includes(callId)
        : child.callId === callId,
    );

  return defineHostTool({
    name: "Workflow",
    availability: { coordinator: "any-mode", subagents: "none" },
    description: description.trim(),
    input,
    async access(call, place) {
      // A fault in the script is reported only after the gate, since it may quote a file that a rule hides.
      const found = await scriptFor(call, place).catch((error: unknown) => ({ error: messageOf(error) }));
      read.set(call, found);
      const known = "error" in found ? undefined : found.name;
      // A rule may name only a saved workflow, since any script can call itself anything.
      const name = call.script || call.scriptPath || !call.name ? undefined : (known ?? call.name);
      const job = { kind: "job", what: known ? `the workflow ${known}` : "a workflow", name } as const;
      return call.scriptPath ? [job, { kind: "read", path: call.scriptPath }] : [job];
    },
    subject: ({ name, scriptPath, resumeFromRunId, script = "" }) =>
      scriptPath ?? /\bname:\s*["'`]([^"'`]*)/.exec(script)?.[1] ?? name ?? resumeFromRunId ?? "",
    preview(call) {
      const found = read.get(call);
      const args = call.args === undefined ? "" : `// args: ${JSON.stringify(call.args)}\n`;
      return found && "script" in found ? args + found.script : "";
    },
    repeatable: true,
    dryRun: checked,
    hasTakenEffect: (call, context) => runOf(call, context) !== undefined,
    async run(call, context) {
      const { agent, callId, settings, signal } = context;
      const { args, resumeFromRunId, script, name, scriptPath } = call;
      let runId = read.has(call) ? undefined : runOf(call, context)?.agentId;
      if (!runId) {
        const found = checked(call);
        runId = resumeFromRunId || runs.start(found, args, { agent, callId, waits: !settings.background });
        if (resumeFromRunId) await runs.resume(runId, script || name || scriptPath ? found : undefined, args);
      }
      const view = { agentId: runId };
      if (journal.agent(runId).background)
        return {
          text: `The run ${runId} has started. Its result will come by itself, as a notification.`,
          view,
        };
      const ended = await jobs.wait(runId, signal);
      return { text: tasks.describeAgent(ended), isError: ended.end?.status !== "completed", view };
    },
  });
}
