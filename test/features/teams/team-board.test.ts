import assert from "node:assert/strict";
import fc from "fast-check";
import { chooseBackend } from "../../../src/drivers/panes/backends.js";
import {
  createTask,
  nextOffers,
  updateTask,
  type NewTask,
  type TaskChange,
} from "../../../src/features/teams/board-rules.js";
import { COORDINATOR } from "../../../src/protocol/agent.js";
import type { EventBody } from "../../../src/protocol/events.js";
import { foldTree } from "../../../src/protocol/fold.js";
import { blockersOf } from "../../../src/protocol/team.js";
import { emptyTree, findAgent } from "../../../src/protocol/tree.js";

const MEMBERS = ["ada", "bo", "cy"];
const idOf = (name: string) => (name === "team-lead" ? COORDINATOR : `${name}@crew`);

/** A leader and three members, all idle. */
class Crew {
  tree = emptyTree;

  constructor() {
    const spec = {
      agentType: "",
      description: "",
      brief: "",
      model: "",
      cwd: "",
      depth: 0,
      tools: [],
      readOnly: false,
    };
    this.record({ type: "agent.created", ...spec, agentId: COORDINATOR, parentId: null, path: "root" });
    this.record({ type: "team.created", name: "crew", alias: "crew" });
    for (const name of MEMBERS)
      this.record({
        type: "agent.created",
        ...spec,
        agentId: idOf(name),
        name,
        parentId: COORDINATOR,
        path: "teammate",
      });
    for (const name of ["team-lead", ...MEMBERS]) this.set(name, "idle");
  }

  record(event: EventBody) {
    this.tree = foldTree(this.tree, JSON.parse(JSON.stringify({ ...event, time: new Date(0) })));
  }
  set(name: string, state: "idle" | "running") {
    this.record({ type: "agent.state", agentId: idOf(name), state });
  }
  end(name: string, continues = false) {
    this.record({
      type: "agent.ended",
      agentId: idOf(name),
      status: "failed",
      result: "",
      costUsd: 0,
      continues,
    });
  }
  create(task: Partial<NewTask> = {}, by = "team-lead") {
    this.record({
      type: "board.changed",
      tasks: [createTask(this.tree, idOf(by), { subject: "Task", ...task })],
    });
  }
  update(by: string, change: TaskChange) {
    this.record(updateTask(this.tree, idOf(by), change));
  }
  /** Makes the offers that are due, each of which wakes its member. */
  offer() {
    return nextOffers(this.tree).map(({ task, to }) => {
      this.record({ type: "board.offered", taskId: task.id, to });
      this.record({ type: "agent.state", agentId: to, state: "running" });
      return `${task.id} ${to}`;
    });
  }
}

describe("the task board", () => {
  it("refuses a claim that is not free, a cycle, and names that it does not know", () => {
    const crew = new Crew();
    crew.create({ owner: "ADA" });
    crew.create({ blockedBy: ["#1"] });
    crew.create({ blockedBy: ["2"] });
    crew.end("cy");
    const refusals: [string, TaskChange, RegExp][] = [
      ["bo", { taskId: "1", status: "in_progress" }, /belongs to ada/],
      ["bo", { taskId: "1", owner: "bo" }, /belongs to ada/],
      ["bo", { taskId: "2", status: "completed" }, /waits for 1/],
      ["bo", { taskId: "2", status: "deleted" }, /Only the leader/],
      ["ada", { taskId: "1", addBlockedBy: ["3"] }, /would wait for itself/],
      ["bo", { taskId: "3", addBlocks: ["2"] }, /would wait for itself/],
      ["bo", { taskId: "3", addBlocks: ["3"] }, /would wait for itself/],
      ["bo", { taskId: "9" }, /Its tasks are: 1, 2, 3\./],
      ["team-lead", { taskId: "2", owner: "cy" }, /Those who can are: team-lead, ada, bo\./],
    ];
    for (const [by, change, message] of refusals) assert.throws(() => crew.update(by, change), message);
  });

  it("keeps a claim through an interruption, and never uses an id twice", () => {
    const crew = new Crew();
    crew.create();
    crew.create();
    crew.update("ada", { taskId: "1", status: "in_progress" });
    crew.end("ada", true);
    crew.update("team-lead", { taskId: "2", status: "deleted" });
    crew.create();
    assert.deepEqual(
      crew.tree.board.tasks.map(({ id, owner }) => [id, owner]),
      [
        ["1", "ada@crew"],
        ["3", undefined],
      ],
    );
  });

  it("offers a free task when its maker's turn is over, to one member at a time, and to each once", () => {
    const crew = new Crew();
    crew.set("team-lead", "running");
    crew.create();
    assert.deepEqual(crew.offer(), []);
    crew.set("team-lead", "idle");
    for (const name of MEMBERS) {
      assert.deepEqual([crew.offer(), crew.offer()], [[`1 ${name}@crew`], []]);
      crew.set(name, "idle");
    }
    assert.deepEqual(crew.offer(), []);
  });

  it("tells an owner when its task can start, even one that it took for itself while it was blocked", () => {
    const crew = new Crew();
    crew.create({ owner: "ada" });
    crew.create({ blockedBy: ["1"] });
    crew.update("bo", { taskId: "2", owner: "bo" });
    assert.deepEqual(crew.offer(), ["1 ada@crew"]);
    crew.update("ada", { taskId: "1", status: "completed" });
    assert.deepEqual(crew.offer(), ["2 bo@crew"]);
  });

  it("tells an owner of a task that the leader has started or reopened for it, and not of its own claim", () => {
    const crew = new Crew();
    crew.create();
    crew.create({ owner: "bo" });
    crew.update("bo", { taskId: "2", status: "in_progress" });
    crew.update("team-lead", { taskId: "1", owner: "ada", status: "in_progress" });
    assert.deepEqual([crew.offer(), crew.offer()], [["1 ada@crew"], []]);
    crew.update("ada", { taskId: "1", status: "completed" });
    crew.update("team-lead", { taskId: "1", status: "in_progress" });
    assert.deepEqual(crew.offer(), ["1 ada@crew"]);
  });

  it("frees a task that is reopened after its owner has ended", () => {
    const crew = new Crew();
    crew.create();
    crew.update("ada", { taskId: "1", status: "completed" });
    crew.end("ada");
    crew.update("team-lead", { taskId: "1", subject: "Renamed" });
    assert.equal(crew.tree.board.tasks[0]!.owner, "ada@crew");
    crew.update("team-lead", { taskId: "1", status: "pending" });
    assert.deepEqual(crew.offer(), ["1 bo@crew"]);
  });

  it("stays sound, and can be finished, whatever its members do", () => {
    const id = fc.integer({ min: 1, max: 5 }).map(String);
    const who = fc.constantFrom("team-lead", ...MEMBERS);
    const ids = fc.array(id, { maxLength: 2 });
    const status = fc.constantFrom("pending", "in_progress", "in_progress", "completed", "deleted" as const);
    const change = fc.record(
      { taskId: id, status, owner: fc.oneof(who, fc.constant("")), addBlockedBy: ids, addBlocks: ids },
      { requiredKeys: ["taskId"] },
    );
    const step = fc.oneof(
      { arbitrary: fc.record({ by: who, change }), weight: 12 },
      fc.record({ dies: fc.constantFrom("bo", "cy") }),
    );
    fc.assert(
      fc.property(fc.array(step, { maxLength: 40, size: "max" }), (steps) => {
        const crew = new Crew();
        const isDead = (agentId: string) => findAgent(crew.tree, agentId)!.end !== undefined;
        for (let count = 0; count < 5; count++) crew.create();
        for (const step of steps) {
          const before = crew.tree.board;
          if ("dies" in step) crew.end(step.dies);
          else if (!isDead(idOf(step.by))) {
            try {
              crew.update(step.by, step.change);
            } catch (error) {
              assert.equal((error as Error).constructor, Error);
            }
          }
          for (const task of crew.tree.board.tasks) {
            const was = before.tasks.find(({ id }) => id === task.id)!;
            if (task.status !== "pending") assert.ok(task.owner);
            if (task.status !== "completed" && task.owner)
              assert.ok(!isDead(task.owner), "a dead member holds a task");
            if (task.status !== "pending" && task.status !== was.status)
              assert.deepEqual(blockersOf(before, task), []);
            if ("by" in step && step.by !== "team-lead" && was.owner && was.owner !== idOf(step.by))
              assert.deepEqual([task.owner, task.status], [was.owner, was.status]);
          }
        }
        for (let round = 0; round < 5; round++) {
          for (const task of crew.tree.board.tasks.filter(
            (one) => blockersOf(crew.tree.board, one).length === 0,
          ))
            crew.update("team-lead", { taskId: task.id, status: "completed" });
        }
        assert.ok(crew.tree.board.tasks.every(({ status }) => status === "completed"));
      }),
      { seed: 8, numRuns: 300 },
    );
  });
});

describe("the choice of a back end", () => {
  it("follows the setting, and with auto the terminal that Skein runs in", () => {
    const both = { TMUX: "socket,1,0", TERM_PROGRAM: "iTerm.app" };
    const cases = [
      ["thread", both, true, "thread"],
      ["tmux", {}, true, "tmux"],
      ["editor", both, false, "thread"],
      ["auto", both, true, "editor"],
      ["auto", both, false, "tmux"],
      ["auto", { TERM_PROGRAM: "iTerm.app" }, false, "iterm2"],
      ["auto", {}, false, "thread"],
    ] as const;
    for (const [wanted, env, inEditor, chosen] of cases)
      assert.equal(chooseBackend(wanted, env, inEditor), chosen);
  });
});
