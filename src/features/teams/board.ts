import { COORDINATOR } from "../../protocol/agent.js";
import { nameIn } from "../../protocol/team.js";
import type { AgentNode } from "../../protocol/tree.js";
import type { Inboxes } from "../../kernel/session/feature.js";
import type { Journal } from "../../kernel/journal/journal.js";
import {
  createTask,
  findTask,
  isFinished,
  nextOffers,
  updateTask,
  type NewTask,
  type TaskChange,
} from "./board-rules.js";
import { describeBoard, describeRunning, describeTask, withDescription } from "./describe.js";

/** The session's task board. Each change is decided and recorded in one step on the host, so a claim is atomic. */
export class TaskBoard {
  constructor(
    private readonly journal: Journal,
    private readonly inboxes: Inboxes,
  ) {}

  create({ agentId }: AgentNode, input: NewTask): string {
    const task = createTask(this.journal.tree, agentId, input);
    this.journal.record({ type: "board.changed", tasks: [task] });
    return describeTask(this.journal.tree, task);
  }

  update({ agentId }: AgentNode, change: TaskChange): string {
    const { journal } = this;
    const was = findTask(journal.tree, change.taskId);
    journal.record(updateTask(journal.tree, agentId, change));
    const { tree } = journal;
    const isLast = was.status !== "completed" && tree.board.tasks.length > 0 && isFinished(tree.board);
    if (isLast && journal.agent(agentId).path === "teammate")
      this.inboxes.deliver(
        COORDINATOR,
        { kind: "note", text: "Every task on the board is completed." },
        true,
      );
    if (change.status === "deleted") return `Task ${was.id} is deleted.`;
    const task = findTask(tree, was.id);
    return task.status === "completed" ? describeTask(tree, task) : withDescription(tree, task);
  }

  list(caller: AgentNode): string {
    return `${describeBoard(this.journal.tree)}\n\n${describeRunning(this.journal.tree, caller)}`;
  }

  /** Tells members of the tasks that they can start. `done` is an agent whose turn is just over. */
  offer(done?: string): void {
    const { journal, inboxes } = this;
    for (const { task, to } of nextOffers(journal.tree, done)) {
      const returned = task.returnedBy ? ` ${nameIn(journal.tree, task.returnedBy)} left it unfinished.` : "";
      const what = task.owner
        ? `Task ${task.id} is yours, and can start.`
        : `Task ${task.id} is free. Claim it if it suits your role, and otherwise end your turn.`;
      inboxes.deliver(
        to,
        { kind: "note", text: `${what}${returned}\n${withDescription(journal.tree, task)}` },
        true,
      );
      journal.record({ type: "board.offered", taskId: task.id, to });
    }
  }
}
