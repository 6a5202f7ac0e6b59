/** The commands that act on agents. */
import { findRecipient } from "../../../../kernel/session/tasks.js";
import { UsageError } from "../../../../platform/errors.js";
import { COORDINATOR } from "../../../../protocol/agent.js";
import { agentStatusOf, statusLabels } from "../../../../protocol/status.js";
import { findAgent, labelOf, type AgentNode } from "../../../../protocol/tree.js";
import type { Option } from "../ui/dialog-forms.js";
import type { CommandHost, SlashCommand } from "./command.js";

function optionsFor(
  { current: { tree } }: CommandHost,
  fits: (agent: AgentNode) => boolean,
): Option<string>[] {
  return tree.agents.filter(fits).map((agent) => ({
    label: labelOf(agent),
    detail: statusLabels[agentStatusOf(tree, agent)],
    value: agent.agentId,
  }));
}

export async function stopTask(host: CommandHost, taskId: string): Promise<void> {
  const { tree } = host.current;
  const agent = findAgent(tree, taskId);
  const name = agent ? labelOf(agent) : tree.shells.find((shell) => shell.taskId === taskId)?.command;
  if (agent?.end && taskId !== COORDINATOR) throw new UsageError(`${name} has ended already.`);
  const title = agent ? `Stop ${name}, and all that it started? Its work is kept.` : `Stop ${name}?`;
  if (!(await host.dialogs.confirm({ title }, "stop it"))) return;
  await host.current.send({ type: "stop", taskId });
  host.say(`Stopped ${name}.`, "dim");
}

export const steeringCommands: SlashCommand[] = [
  {
    names: ["agents"],
    usage: "[NAME]",
    summary: "Read an agent, and message it (↓)",
    async run(host, name) {
      const options = optionsFor(host, () => true);
      if (options.length < 2) throw new UsageError("No agent has been dispatched yet.");
      const agentId = name
        ? findRecipient(host.current.tree, name).agentId
        : await host.dialogs.pick({ title: "Open which agent?" }, options);
      if (agentId !== undefined) host.openAgent(agentId);
    },
  },
  {
    names: ["stop"],
    usage: "[NAME]",
    summary: "Stop an agent or a background command",
    async run(host, name) {
      const { tree } = host.current;
      if (name) return stopTask(host, findRecipient(tree, name).agentId);
      if (host.shown !== COORDINATOR) return stopTask(host, host.shown);
      const shells = tree.shells.filter(({ end }) => !end);
      const options = [
        ...optionsFor(host, ({ end }) => !end),
        ...shells.map(({ command, taskId }) => ({ label: command, detail: "command", value: taskId })),
      ];
      if (options.length === 0) throw new UsageError("Nothing is running.");
      const taskId = await host.dialogs.pick({ title: "Stop what?" }, options);
      if (taskId !== undefined) await stopTask(host, taskId);
    },
  },
  {
    names: ["background"],
    summary: "Let the coordinator go on without waiting for its agents",
    async run({ current }) {
      const waited = current.tree.agents.filter(
        (one) => one.parentId === COORDINATOR && !one.end && !one.background,
      );
      if (waited.length === 0) throw new UsageError("The coordinator is waiting for no agent.");
      for (const { agentId } of waited) await current.send({ type: "background", agentId });
    },
  },
  {
    names: ["pause"],
    summary: "Pause the workflows that are running",
    async run(host) {
      const jobs = host.current.tree.agents.filter(
        ({ path, end, isPaused }) => path === "job" && !end && !isPaused,
      );
      if (jobs.length === 0) throw new UsageError("No workflow is running.");
      for (const { agentId } of jobs) await host.current.send({ type: "pause", agentId });
      host.say("Paused. Agents finish the step that they are in. To go on: /continue", "dim");
    },
  },
  {
    names: ["save"],
    summary: "Save the latest workflow's script in this project",
    async run(host) {
      const runId = Object.keys(host.current.tree.workflows).at(-1);
      if (runId === undefined) throw new UsageError("No workflow has run in this session.");
      const command = { type: "saveWorkflow", runId, scope: "project" } as const;
      try {
        await host.current.send(command);
      } catch (error) {
        if (!(error instanceof UsageError) || error.name !== "WorkflowExists") throw error;
        const title = `Replace the saved workflow ${host.current.tree.workflows[runId]?.name}? It is another script.`;
        if (!(await host.dialogs.confirm({ title }, "replace it"))) return;
        await host.current.send({ ...command, replace: true });
      }
      host.say(`Saved as ${host.current.tree.workflows[runId]?.savedAs}.`);
    },
  },
  {
    names: ["continue", "retry"],
    summary: "Go on with work that is paused or has failed",
    run: ({ current, shown }) =>
      current.send({ type: "resume", ...(shown !== COORDINATOR && { agentId: shown }) }),
  },
];
