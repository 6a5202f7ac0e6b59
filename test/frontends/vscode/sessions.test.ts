import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { WindowRecord } from "../../../src/frontends/vscode/window/window-record.js";
import { describeStages, isOver, sharedPaths, stageOf } from "../../../src/protocol/session-list.js";
import { emptyDraft } from "../../../src/protocol/sidebar.js";
import { headline } from "../../../src/protocol/status.js";
import { initialState, reduce, type Change } from "../../../webview-ui/state.js";
import { folder } from "../../support/scratch.js";
import { agent, changed, ended, event, request, treeOf } from "./events.js";

describe("the list of a window's sessions", () => {
  const end = (status: string) => [ended("coordinator"), event("session.ended", { status })];
  const trees = {
    running: treeOf("s"),
    asking: treeOf("s", request("1", "coordinator")),
    suspended: treeOf("s", event("session.suspended")),
    failed: treeOf("s", end("failed")),
    unlanded: treeOf("s", agent("a"), changed("a", "a.ts"), end("completed")),
    serving: treeOf("s", event("shell.started", { agentId: "coordinator", taskId: "1" }), end("completed")),
    completed: treeOf("s", end("completed")),
  };

  it("says which need the user, which work and which are ready to review", () => {
    const stages = Object.values(trees).map(stageOf);
    assert.deepEqual(stages, [
      "working",
      "needs-you",
      "needs-you",
      "needs-you",
      "review",
      "finished",
      "finished",
    ]);
    assert.equal(describeStages(stages), "3 need you, 1 ready to review, 1 working, 2 finished");
  });

  it("lets a session close behind the user only if nothing of it runs, waits or is unlanded", () => {
    const over = Object.entries(trees).filter(([, tree]) => isOver(tree));
    assert.deepEqual(
      over.map(([name]) => name),
      ["failed", "completed"],
    );
  });

  it("does not call a session working once the user has paused all its work", () => {
    const waits = event("agent.state", { agentId: "coordinator", state: "idle" });
    const paused = [
      waits,
      agent("job", { path: "job" }),
      event("agent.paused", { agentId: "job", paused: true }),
    ];
    assert.deepEqual(
      [stageOf(treeOf("s", ...paused)), headline(treeOf("s", ...paused))],
      ["needs-you", "paused"],
    );
    assert.equal(stageOf(treeOf("s", ...paused, agent("other"))), "working");
  });

  it("finds the files that two sessions change, but not one that is left out", () => {
    const [a, b] = ["a", "b"].map((id) => [agent("x"), changed("x", `${id}.ts`, "both.ts", "skipped.ts")]);
    const leftOut = event("worktree.leftOut", { agentId: "x", paths: ["skipped.ts"] });
    assert.deepEqual(sharedPaths(treeOf("a", ...a), treeOf("b", ...b, leftOut)), ["both.ts"]);
  });
});

describe("a half-written message, among several sessions", () => {
  const show = (id: string | undefined, open = ["a", "b"]): Change => ({
    type: "snapshot",
    tree: id === undefined ? undefined : treeOf(id),
    open,
  });
  const draft = (text: string) => ({ ...emptyDraft, text });
  const write = (text: string): Change => ({ type: "write", to: "coordinator", draft: draft(text) });
  const box = (...changes: Change[]) => changes.reduce(reduce, initialState()).kept.drafts.coordinator?.text;

  it("stays with its session", () => {
    assert.equal(box(show("a"), write("For a"), show("b")), undefined);
    assert.equal(box(show("a"), write("For a"), show("b"), write("For b"), show("a")), "For a");
    assert.equal(box(show(undefined), write("A new task"), show("a"), show(undefined)), "A new task");
  });

  it("goes to the box for a new session when its own closes, and never to a running one", () => {
    assert.equal(box(show("a"), write("For a"), show("b", ["b"])), undefined);
    assert.equal(box(show("a"), write("For a"), show("b", ["b"]), show(undefined, ["b"])), "For a");
  });

  it("comes back to its own session if it cannot be sent after the user has moved on", () => {
    const back: Change = { type: "compose", sessionId: "a", to: "coordinator", draft: draft("Refused") };
    assert.equal(box(show("a"), show("b"), back), undefined);
    assert.equal(box(show("a"), show("b"), back, show("a")), "Refused");
  });
});

describe("a window's sessions across a reload", () => {
  const noSidebar = () => assert.fail("The sidebar was opened for nothing.");
  const listOf = (id: string) => ({ sessions: [{ id, running: true }], current: id });
  async function windowWith(dir: string, id: string, sessions = listOf(id)) {
    const record = new WindowRecord(dir, "/project");
    await record.identify(`window ${id}`);
    await record.save(sessions);
    return record;
  }
  /** The sidebar loads only when it is asked for. */
  function inherit(record: WindowRecord, id: string) {
    return record.inherit(() => void record.identify(`window ${id}`)).then(({ sessions }) => sessions);
  }

  it("come back to a folder's only window, with no need for the sidebar", async () => {
    const dir = folder();
    await (await windowWith(dir, "a")).release();
    const next = new WindowRecord(dir, "/project");
    assert.ok(await next.hasInterruptedWork());
    assert.deepEqual(await next.inherit(noSidebar), { ...listOf("a"), reloaded: true });
  });

  for (const order of ["ab", "ba"])
    it(`are not swapped by two windows on one folder that load in the order ${order}`, async () => {
      const dir = folder();
      for (const old of [await windowWith(dir, "a"), await windowWith(dir, "b")]) await old.release();
      for (const id of order)
        assert.deepEqual(await inherit(new WindowRecord(dir, "/project"), id), listOf(id).sessions);
    });

  it("are not taken by a window that had none and reloads at the same time, or by a new one", async () => {
    const dir = folder();
    const empty = { sessions: [], current: undefined } as any;
    for (const old of [await windowWith(dir, "a"), await windowWith(dir, "b", empty)]) await old.release();
    for (const id of ["b", "new"]) assert.deepEqual(await inherit(new WindowRecord(dir, "/project"), id), []);
    assert.deepEqual(await inherit(new WindowRecord(dir, "/project"), "a"), listOf("a").sessions);
  });

  it("are not taken from a window that is open, or from another folder", async () => {
    const dir = folder();
    const open = await windowWith(dir, "a");
    assert.deepEqual(await inherit(new WindowRecord(dir, "/project"), "b"), []);
    await open.release();
    assert.deepEqual((await new WindowRecord(dir, "/other").inherit(noSidebar)).sessions, []);
  });

  it("wait for the user after the editor itself has restarted", async () => {
    const dir = folder();
    await (await windowWith(dir, "a")).release();
    const name = readdirSync(dir, { recursive: true }).find((one) => String(one).endsWith(".json"))!;
    const file = join(dir, String(name));
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), editorPid: -1 }));
    const next = new WindowRecord(dir, "/project");
    assert.equal(await next.hasInterruptedWork(), false);
    assert.deepEqual((await next.inherit(noSidebar)).sessions, [{ id: "a", running: false }]);
  });
});
