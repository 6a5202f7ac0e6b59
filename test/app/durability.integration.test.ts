import assert from "node:assert/strict";
import { appendFileSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { mock } from "node:test";
import type { Worker } from "node:worker_threads";
import { listSessions, pruneSessions, readEvents, resumeSession } from "../../src/app/index.js";
import { foldTree } from "../../src/protocol/fold.js";
import { emptyTree, stateOf } from "../../src/protocol/tree.js";
import { inBackground, notificationsIn, resultsOf, spawn } from "../support/dispatching.js";
import { folder, repository, until, writeFiles } from "../support/scratch.js";
import { Story } from "../support/session.js";
import {
  byPrompt,
  call,
  calls,
  hang,
  httpError,
  holdAfterStart,
  meetingOf,
  say,
  steps,
  think,
} from "../support/stand-in.js";

const todo = call("TodoWrite", { todos: [] });
const dirOf = (story: Story) => join(story.options.env!.SKEIN_HOME!, "sessions", story.session.id);
const resume = (story: Story) => story.finish(() => story.session.send({ type: "resume" }));

describe("a stored session", () => {
  it("comes back as the same tree, waits for the user, and a child's report still reaches its parent", async () => {
    const story = await Story.open(
      byPrompt({
        Begin: [[think("Two."), calls("Agent", [spawn("Front"), inBackground("Back")])], "Heard."],
        Front: [call("Bash", { command: "echo once >> log; sleep 600" }), resultsOf],
        Back: [todo, (own, request) => (request.attempt === 1 ? hang(own, request) : "From the back.")],
      }),
      { allow: ["Bash"] },
    );
    await story.say("Begin");
    await until(
      () =>
        existsSync(join(story.cwd, "log")) && story.api.inFlight === 1 && story.agent("Back").toolUses === 1,
    );
    await story.session.close();
    assert.deepEqual(
      JSON.parse(
        JSON.stringify((await readEvents(story.session.id, story.options)).reduce(foldTree, emptyTree)),
      ),
      JSON.parse(JSON.stringify(story.tree)),
    );

    await story.reopen();
    assert.deepEqual(
      story.tree.agents.map((agent) => stateOf(story.tree, agent)),
      ["paused", "paused", "paused"],
    );
    assert.equal((await resume(story)).status, "completed");
    assert.match(story.lastOf("Begin").calls[0]!.text, /Outcome unknown/);
    assert.match(notificationsIn(story.lastOf("Begin")).join(), /^[^]*From the back/);
    assert.equal(notificationsIn(story.lastOf("Begin")).length, 1);
    assert.equal(readFileSync(join(story.cwd, "log"), "utf8"), "once\n");
    assert.deepEqual([story.tree.agents.length, story.api.rejections], [3, []]);
  });

  it("tells the parent of a report that follows a failure which was notified but not stored", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [call("Agent", inBackground("Back")), "Heard."],
        Back: [(_own, request) => (request.attempt === 1 ? httpError(400, "No.") : "From the back.")],
      }),
    );
    await story.session.close();
    const journal = join(dirOf(story), "journal.jsonl");
    const lines = readFileSync(journal, "utf8").split(/^/m);
    const end = lines.findIndex((line) => line.includes('"type":"agent.ended"'));
    writeFileSync(journal, lines.slice(0, end).join(""));

    await resume(await story.reopen());
    const told = notificationsIn(story.lastOf("Begin")).map((text) => /<status>(\w+)/.exec(text)![1]);
    assert.deepEqual([told, story.agent("Back").end?.status], [["failed", "completed"], "completed"]);
  });

  it("on an interrupt commits its agents' work, and goes on from there when resumed", async () => {
    const story = await Story.open(
      byPrompt({
        Begin: [call("Agent", spawn("Write", { isolation: "worktree" })), resultsOf],
        Write: [
          call("Write", { file_path: "a.txt", content: "a" }),
          (own, request) => (request.attempt === 1 ? hang(own, request) : "Written."),
        ],
      }),
      { cwd: repository() },
    );
    await story.say("Begin");
    await until(() => story.api.requests.length === 3);
    await story.session.close("interrupt");
    assert.equal(story.end.status, "interrupted");
    assert.ok(story.all("agent.ended")[0]!.worktree);
    await story.reopen();
    assert.match((await resume(story)).result, /Written\.[^]*agent-1 completed/);
  });

  it("keeps its frozen prompt and tools, its rules and its cap", async () => {
    const story = await Story.run("Begin", steps([think("Hm."), say("Done.")]), {
      deny: ["Bash"],
      settings: { maxCostUsd: 3 },
    });
    await story.reopen({
      deny: [],
      settings: {},
      editor: { unsavedFiles: () => [], diagnostics: async () => [] },
    });
    await story.finish("More");
    const [before, after] = story.api.requests.map(({ body }) => JSON.stringify([body.system, body.tools]));
    assert.equal(after, before);
    assert.deepEqual([story.tree.deny, story.tree.maxCostUsd, story.api.rejections], [["Bash"], 3, []]);
  });

  it("has one owner, and files that only the user can read", async () => {
    const story = await Story.run("Begin", steps("Done."));
    await assert.rejects(resumeSession(story.session.id, story.options), { name: "SessionInUse" });
    for (const name of ["", "journal.jsonl", "coordinator.jsonl"])
      assert.equal(statSync(join(dirOf(story), name)).mode & 0o077, 0);
  });

  it("is not listed, and keeps no lock, if its process died before its task was stored", async () => {
    const story = await Story.open(steps());
    await story.session.close();
    const dead = JSON.stringify({ version: 1, pid: process.pid, startTime: "another process's" });
    writeFiles(dirOf(story), { "owner.lock/token": dead });
    assert.deepEqual(await listSessions(story.options), []);
    assert.ok(!existsSync(join(dirOf(story), "owner.lock")));
  });

  it("cuts off a torn last line, and leaves a damaged or newer file as it is", async () => {
    const story = await Story.run("Begin", steps("Done."));
    await story.session.close();
    const journal = join(dirOf(story), "journal.jsonl");
    for (const file of [journal, join(dirOf(story), "coordinator.jsonl")])
      appendFileSync(file, '{"type":"torn');
    await story.reopen();
    assert.equal((await story.finish("More")).status, "completed");
    await story.session.close();

    const whole = readFileSync(journal, "utf8");
    assert.doesNotMatch(whole, /torn/);
    for (const [changed, said] of [
      [whole.replace('"version":1', '"version":2'), /Update Skein/],
      [whole.replace("\n{", "\n?"), /damaged at byte/],
    ] as const) {
      writeFileSync(journal, changed);
      await assert.rejects(story.reopen(), said);
      assert.match((await listSessions(story.options.env && { env: story.options.env }))[0]!.problem!, said);
      assert.equal(readFileSync(journal, "utf8"), changed);
    }
  });

  it("is pruned only when it is closed and its work has landed", async () => {
    const cwd = repository();
    const script = byPrompt({
      Chat: ["Done."],
      Begin: [call("Agent", spawn("Write", { isolation: "worktree" })), "Done."],
      Write: [call("Write", { file_path: "a", content: "a" }), "Written."],
    });
    const working = await Story.run("Begin", script, { cwd });
    const env = { SKEIN_HOME: working.options.env!.SKEIN_HOME };
    const [chat, stillOpen] = [
      await Story.run("Chat", script, { cwd, env }),
      await Story.run("Chat", script, { cwd, env }),
    ];
    await Promise.all([working.session.close(), chat.session.close()]);
    assert.deepEqual(
      (await listSessions({ env, cwd })).map(({ title, inUse }) => [title, inUse]),
      [
        ["Chat", true],
        ["Chat", false],
        ["Begin", false],
      ],
    );

    assert.deepEqual(await listSessions({ env, cwd: folder() }), []);

    const { removed, kept } = await pruneSessions({ env: working.options.env });
    assert.deepEqual(removed, [chat.session.id]);
    assert.match(kept.find(({ id }) => id === working.session.id)!.reason, /has not landed/);
    assert.deepEqual(
      readdirSync(join(env.SKEIN_HOME!, "sessions")).sort(),
      [working.session.id, stillOpen.session.id].sort(),
    );
  });

  describe("on a full disk", () => {
    let isFull = false;
    beforeEach(async () => {
      const handle = await open(import.meta.filename);
      const files = Object.getPrototypeOf(handle);
      await handle.close();
      const { write } = files;
      mock.method(files, "write", function (this: unknown, ...args: unknown[]) {
        return isFull
          ? Promise.reject(new Error("ENOSPC: no space left on device"))
          : write.apply(this, args);
      });
    });
    afterEach(() => ((isFull = false), mock.restoreAll()));

    async function pausedBeforeTouching() {
      const story = await Story.open(
        steps(() => ((isFull = true), call("Bash", { command: "touch made" })), "Done."),
        { interactive: true, allow: ["Bash"] },
      );
      await story.say("Begin");
      await story.event(
        "agent.state",
        ({ state, hold }) => state === "paused" && /ENOSPC/.test(hold!.reason),
      );
      assert.ok(!existsSync(join(story.cwd, "made")));
      return story;
    }

    it("pauses before any side effect, and goes on with nothing lost", async () => {
      const story = await pausedBeforeTouching();
      isFull = false;
      assert.equal((await resume(story)).status, "completed");
      await story.session.close();
      assert.deepEqual(
        (await readEvents(story.session.id, story.options)).map(({ type }) => type),
        story.events.map(({ type }) => type),
      );
    });

    it("can still be stopped", async () => {
      const story = await pausedBeforeTouching();
      assert.equal((await story.finish(() => story.session.send({ type: "stop" }))).status, "interrupted");
    });
  });
});

describe("a dead worker", () => {
  const workers = new Map<number, Worker>();
  const watch = (worker: Worker) => void workers.set(worker.threadId, worker);
  before(() => process.on("worker", watch));
  after(() => process.off("worker", watch));

  it("leaves its agents to go on apart from each other, and one that kills a second fails with the reason", async () => {
    const bothAsked = meetingOf(2);
    const story: Story = await Story.open(
      byPrompt({
        Begin: [calls("Agent", [spawn("Innocent"), spawn("Culprit")]), resultsOf],
        Innocent: [
          todo,
          (own, request) => (request.attempt === 1 ? (bothAsked(), hang(own, request)) : "Unharmed."),
        ],
        Culprit: [
          todo,
          async () => {
            await bothAsked();
            await workers.get(story.agent("Culprit").threadId!)!.terminate();
            return holdAfterStart(Promise.resolve());
          },
        ],
      }),
      { settings: { workers: 1 } },
    );
    const { result } = await story.finish("Begin");
    assert.match(result, /Unharmed[^]*agent-1 completed[^]*worker thread died[^]*agent-2 failed/);
    assert.notEqual(story.agent("Innocent").threadId, story.agent("Culprit").threadId);
    assert.equal(story.agent("Innocent").toolUses, 1);
    assert.deepEqual([story.tree.attempts, story.api.rejections], [[], []]);
    assert.ok(story.tree.costUsd >= story.api.billed);
  });
});
