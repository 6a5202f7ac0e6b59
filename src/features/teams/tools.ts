import * as z from "zod";
import type { SessionContext } from "../../kernel/session/feature.js";
import { defineHostTool, type Tool } from "../../kernel/tools/tool.js";
import { COORDINATOR } from "../../protocol/agent.js";
import { createTask, findTask, isFinished, newTask, taskChange, updateTask } from "./board-rules.js";
import { describeBoard, describeRunning, describeTask, withDescription } from "./describe.js";
import { Teams } from "./teams.js";

/** Each change to the board is decided and recorded in one synchronous step, so a claim is atomic. */
export function teamTools(teams: Teams, { journal, inboxes }: SessionContext): Tool[] {
  const teamCreate = defineHostTool({
    name: "TeamCreate",
    availability: { coordinator: "any-mode", subagents: "none" },
    description:
      "Start a team: named agents that live on, message each other and share the task board. Only for work in " +
      "which agents must talk, such as an author and a reviewer. Independent parts are cheaper as plain dispatches.",
    input: z.object({ team_name: z.string().regex(/^\w[\w-]{0,63}$/) }),
    access: () => [],
    subject: ({ team_name }) => team_name,
    repeatable: true,
    ordered: true,
    run: async ({ team_name }) => ({ text: await teams.create(team_name) }),
  });

  const teamDelete = defineHostTool({
    name: "TeamDelete",
    availability: { coordinator: "any-mode", subagents: "none" },
    description: "Delete your team, with its mailboxes and board, once every member has ended.",
    input: z.object({ team_name: z.string().optional() }),
    access: () => [],
    subject: ({ team_name = "" }) => team_name,
    ordered: true,
    run: async ({ team_name }) => ({ text: await teams.delete(team_name) }),
  });

  const taskCreate = defineHostTool({
    name: "TaskCreate",
    availability: { coordinator: "any-mode", subagents: "foreground", teammates: "always" },
    description: "Put a task on the board that a team shares. Ids count from 1, in the order of the calls.",
    input: newTask,
    access: () => [],
    subject: ({ subject }) => subject,
    ordered: true,
    run(input, { agent }) {
      const task = createTask(journal.tree, agent.agentId, input);
      journal.record({ type: "board.changed", tasks: [task] });
      return { text: describeTask(journal.tree, task) };
    },
  });

  const taskUpdate = defineHostTool({
    name: "TaskUpdate",
    availability: { coordinator: "any-mode", subagents: "foreground", teammates: "always" },
    description:
      "Change a task on the board, and get its description. Setting in_progress claims it, unless it is another's " +
      "or still waits for other tasks.",
    input: taskChange,
    access: () => [],
    subject: ({ taskId, status = "" }) => `#${taskId} ${status}`,
    repeatable: true,
    ordered: true,
    run(change, { agent }) {
      const was = findTask(journal.tree, change.taskId);
      journal.record(updateTask(journal.tree, agent.agentId, change));
      const { tree } = journal;
      const isLast = was.status !== "completed" && tree.board.tasks.length > 0 && isFinished(tree.board);
      if (isLast && journal.agent(agent.agentId).path === "teammate")
        inboxes.deliver(COORDINATOR, { kind: "note", text: "Every task on the board is completed." }, true);
      if (change.status === "deleted") return { text: `Task ${was.id} is deleted.` };
      const task = findTask(tree, was.id);
      return { text: task.status === "completed" ? describeTask(tree, task) : withDescription(tree, task) };
    },
  });

  const taskList = defineHostTool({
    name: "TaskList",
    availability: { coordinator: "any-mode", subagents: "foreground", teammates: "always" },
    description: "List the board's tasks, and the agents and background commands that have not ended.",
    input: z.object({}),
    access: () => [],
    subject: () => "",
    repeatable: true,
    run: (_, { agent }) => ({
      text: `${describeBoard(journal.tree)}\n\n${describeRunning(journal.tree, agent)}`,
    }),
  });

  return [teamCreate, teamDelete, taskCreate, taskUpdate, taskList];
}
