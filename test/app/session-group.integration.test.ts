import assert from "node:assert/strict";
import { SessionGroup } from "../../src/app/index.js";
import { RateLimits } from "../../src/kernel/budget/backoff.js";
import { spawn } from "../support/dispatching.js";
import { repository, until, writeFiles } from "../support/scratch.js";
import { Story } from "../support/session.js";
import { byPrompt, call, environmentFor, httpError, steps } from "../support/stand-in.js";

describe("sessions in one group", () => {
  const holdOf = (story: Story) => story.tree.agents[0]?.hold;

  it("back off together from one endpoint, and not from another's limit", async () => {
    const group = new SessionGroup();
    const limited = await Story.open(steps(httpError(429, { retryAfter: 600 })), { group });
    await limited.say("First");
    await until(() => holdOf(limited)?.cause === "rate-limit");

    const second = await Story.open(steps("Unused."), { group, env: environmentFor(limited.api) });
    await second.say("Second");
    await until(() => holdOf(second)?.cause === "rate-limit");
    assert.equal(limited.api.requests.length, 1);
    assert.equal((await Story.run("Third", steps("Not held."), { group })).end.result, "Not held.");
  });

  it("take turns to go first when a limit lifts, and one that leaves does not end the other's wait", async () => {
    const limits = new RateLimits();
    const calls: string[] = [];
    const [a, b] = ["a", "b"].map((name) =>
      limits.join(
        "endpoint",
        () => 60_000,
        () => calls.push(name),
      ),
    );
    for (const count of [2, 4]) {
      a.pacing.hold("Busy", 1);
      await until(() => calls.length === count);
    }
    a.pacing.hold("Busy", 1);
    a.leave();
    await until(() => calls.length === 5);
    b.leave();
    assert.equal(calls.join(""), "abbab");
  });

  it("share the slots for commands, and keep their own caps", async () => {
    const group = new SessionGroup();
    const open = (command: string, maxCostUsd: number) =>
      Story.open(steps(call("Bash", { command }), "Ran."), {
        group,
        settings: { maxCommands: 1, maxCostUsd, permissionMode: "bypassPermissions" },
      });
    const first = await open("until [ -e go ]; do sleep 0.05; done; touch done", 3);
    const second = await open("touch done", 7);
    await first.say("Build");
    await first.event("process.started");
    await second.say("Build too");
    await until(() => holdOf(second)?.reason.includes("maxCommands"));
    await second.finish(() => writeFiles(first.cwd, { go: "" }));
    assert.deepEqual([second.end.result, first.tree.maxCostUsd, second.tree.maxCostUsd], ["Ran.", 3, 7]);
  });

  it("hear when they change the same file of one checkout, without being woken for it", async () => {
    const [group, cwd] = [new SessionGroup(), repository()];
    const script = byPrompt({
      Task: [call("Agent", spawn("Draft", { isolation: "worktree" })), "Ready."],
      Draft: [call("Write", { file_path: "notes.txt", content: "new\n" }), "Drafted."],
    });
    const first = await Story.run("Task one", script, { group, cwd });
    const requests = first.api.requests.length;
    const second = await Story.run("Task two", script, { group, cwd });
    const apart = await Story.run("Task three", script, { group, cwd: repository() });

    assert.match(
      second.lastOf("Task two").userTexts.join(),
      /other session, "Task one", also changes notes\.txt/,
    );
    assert.match(first.tree.agents[0].inbox[0].text, /"Task two", also changes notes\.txt/);
    assert.deepEqual([first.tree.status, first.api.requests.length], ["completed", requests]);
    const overlap = { sessionId: second.session.id, title: "Task two", paths: ["notes.txt"] };
    assert.deepEqual(
      [group.overlapsOf(first.session.id), group.overlapsOf(apart.session.id)],
      [[overlap], []],
    );
    await second.session.close();
    assert.deepEqual(group.overlapsOf(first.session.id), []);
  });
});
