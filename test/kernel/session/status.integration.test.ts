import assert from "node:assert/strict";
import { headline } from "../../../src/protocol/status.js";
import { user } from "../../support/cli.js";
import { inBackground } from "../../support/dispatching.js";
import { until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { byPrompt, call, calls, say, stall, standIn, stopWith } from "../../support/stand-in.js";

describe("a session whose coordinator has completed", () => {
  const oneRefuses = byPrompt({
    Begin: [calls("Agent", [inBackground("Dig"), inBackground("Refuse")]), "All is done."],
    Dig: ["Dug."],
    Refuse: [[say("No."), stopWith("refusal")]],
  });

  it("names the agents that failed, in its last event and the status bar", async () => {
    const story = await Story.run("Begin", oneRefuses);
    assert.deepEqual(story.end.failedAgents, [story.agent("Refuse").agentId]);
    assert.equal(headline(story.tree), "completed, 1 failed");
  });

  it("names them in the terminal", async () => {
    const { code, stderr } = await user(await standIn(oneRefuses)).skein("run", "Begin");
    assert.equal(code, 0);
    assert.match(stderr, /Completed after .*\n1 agent failed, so work may be missing: Refuse\./);
  });

  it("is interrupted when later work is stopped, and a resume finishes that work", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [call("Agent", inBackground("Dig")), "Done."],
        Dig: ["Dug."],
        "Go deeper": [[say("word ".repeat(100)), stall(4)]],
        "You were stopped": ["Dug deeper."],
      }),
    );
    await story.say("Go deeper", "agent-1");
    await until(() => story.api.inFlight === 1);
    const stopped = await story.finish(() => story.session.send({ type: "stop" }));
    assert.deepEqual(
      [stopped.status, stopped.result],
      ["interrupted", "Stopped before it had finished: Dig."],
    );
    await story.finish(() => story.session.send({ type: "resume" }));
    assert.deepEqual([story.end.status, story.agent("Dig").end?.result], ["completed", "Dug deeper."]);
  });
});

describe("a stored session", () => {
  it("is listed with what was in flight when its process was killed", async () => {
    const api = await standIn(() => [say("word ".repeat(100)), stall(4)]);
    const me = user(api);
    const running = me.start(["run", "Begin", "--json"]);
    await until(() => api.billed > 0);
    running.child.kill("SIGKILL");
    await running.ended;
    const [{ costUsd, estimatedUsd }] = (await me.skein("sessions", "--json")).json[0].sessions;
    assert.ok(costUsd >= api.billed && estimatedUsd === costUsd, `$${costUsd} for $${api.billed}`);
  });

  it("keeps its model when it is resumed, unless it is given another", async () => {
    const story = await Story.run("Begin", () => "Done.", { settings: { model: "opus" } });
    await story.reopen();
    assert.equal(story.tree.notices.length, 0);
    await story.reopen({ settings: { model: "haiku" } });
    await story.finish("Go on");
    assert.deepEqual(
      story.api.requests.map(({ model }) => model),
      ["claude-opus-5-5", "claude-haiku-5-5"],
    );
  });
});
