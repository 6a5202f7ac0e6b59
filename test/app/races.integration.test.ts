import assert from "node:assert/strict";
import { inBackground, nester, resultsOf, spawn } from "../support/dispatching.js";
import { folder, until } from "../support/scratch.js";
import { Story } from "../support/session.js";
import { byPrompt, call, calls, hang, stopWith } from "../support/stand-in.js";

const nest = (prompt: string, more = {}) => spawn(prompt, { subagent_type: "nester", ...more });
const linger = call("Bash", { command: "sleep 60", run_in_background: true });

describe("things that happen at once", () => {
  it("leaves a stopped coordinator stopped, though a child was just then ending with its report", async () => {
    const story = await Story.open(
      byPrompt({ Begin: [call("Agent", inBackground("Serve")), "Waiting."], Serve: [linger, "Served."] }),
      { allow: ["Bash"] },
    );
    // This notice comes after the child's outcome is settled, and before its notification.
    story.session.subscribe((event) => {
      if (event.type === "notice" && event.text.includes("still running"))
        void story.session.send({ type: "stop" });
    });
    assert.equal((await story.finish("Begin")).status, "interrupted");
    assert.equal(story.agent("Serve").end?.status, "completed");
    assert.equal(story.agent("coordinator").inbox.length, 1, "the report waits for the user's next message");
  });

  it("ends the session when an interrupt stops a foreground child and that child's own", async () => {
    const story = await Story.open(
      byPrompt({ Begin: [call("Agent", nest("Nest"))], Nest: [call("Agent", spawn("Deep"))], Deep: [hang] }),
      { cwd: folder(nester) },
    );
    await story.say("Begin");
    await until(() => story.api.requests.length === 3);
    await story.session.send({ type: "interrupt" });
    assert.equal(story.tree.status, "interrupted");
  });

  it("lets a stop beat the interrupt just before it", async () => {
    const story = await Story.open(
      byPrompt({ Begin: [call("Agent", inBackground("Deep")), hang], Deep: [hang] }),
    );
    await story.say("Begin");
    await until(() => story.api.requests.length === 3);
    await Promise.all([story.session.send({ type: "interrupt" }), story.session.send({ type: "stop" })]);
    assert.deepEqual([story.tree.status, story.end.result], ["interrupted", "Stopped by the user."]);
  });

  it("stops an agent that is just then going idle", async () => {
    const story = await Story.open(
      byPrompt({ Begin: [call("Agent", inBackground("Deep")), "Waiting."], Deep: [hang] }),
    );
    story.session.subscribe((event) => {
      if (event.type === "agent.state" && event.state === "idle") void story.session.send({ type: "stop" });
    });
    assert.equal((await story.finish("Begin")).result.split("\n")[0], "Stopped by the user.");
  });

  it("lets a stop beat the message just before it, which waits for the next", async () => {
    const story = await Story.open(() => "Done.");
    await Promise.all([story.say("Begin"), story.session.send({ type: "stop" })]);
    await story.event("session.ended");
    assert.deepEqual([story.tree.status, story.all("agent.started")], ["interrupted", []]);
    await story.finish("Go on");
    assert.deepEqual(story.api.requests[0]!.userTexts.slice(-2), ["Begin", "Go on"]);
  });

  it("refuses a message that the session's closing overtakes", async () => {
    const story = await Story.open(() => "Unused.");
    await Promise.all([assert.rejects(story.say("Begin"), /session is closed/), story.session.close()]);
  });

  it("leaves an agent that has just ended in the foreground", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({ Begin: [call("Agent", spawn("Dig")), "Done."], Dig: ["Dug."] }),
    );
    await story.session.send({ type: "background", agentId: "agent-1" });
    assert.equal(story.agent("Dig").background, false);
  });

  it("finishes its work though a listener throws at every event, and says so", async () => {
    const story = await Story.open(
      byPrompt({ Begin: [call("Agent", spawn("Dig")), resultsOf], Dig: ["Dug."] }),
    );
    story.session.subscribe(() => {
      throw new Error("Oops");
    });
    assert.match((await story.finish("Begin")).result, /^Dug\./);
    assert.deepEqual(
      story.tree.notices.map(({ text }) => text),
      ["A listener to the session failed: Oops"],
    );
  });

  it("tells the coordinator when a stop of an agent that has failed ends the child that it left", async () => {
    const story = await Story.open(
      byPrompt({
        Begin: [call("Agent", nest("Nest")), "Waiting."],
        Nest: [call("Agent", inBackground("Deep")), stopWith("refusal")],
        Deep: [hang],
      }),
      { cwd: folder(nester) },
    );
    await story.say("Begin");
    await until(() => story.agent("coordinator").state === "idle");
    await story.session.send({ type: "stop", taskId: "agent-1" });
    assert.notEqual(story.agent("coordinator").state, "idle");
    await story.event("session.ended");
    assert.match(story.lastOf("Begin").lastText, /agent-2[^]*killed/);
  });

  it("gives a parent's slot back to its children once its other calls of that turn are done", async () => {
    const read = call("Read", { file_path: "a.txt" });
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [call("Agent", nest("Nest")), resultsOf],
        Nest: [[calls("Agent", [spawn("Deep 1"), spawn("Deep 2"), spawn("Deep 3")]), read], resultsOf],
        Deep: ["Dug."],
      }),
      { cwd: folder({ ...nester, "a.txt": "a" }), settings: { maxConcurrent: 1, background: false } },
    );
    assert.equal(story.end.result.match(/Dug\./g)?.length, 3);
  });

  it("does not show an agent as waiting for its tasks while it runs the command that follows them", async () => {
    const story = await Story.open(
      byPrompt({
        Begin: [[call("Agent", spawn("Deep")), call("Bash", { command: "touch a; sleep 60" })]],
        Deep: ["Dug."],
      }),
      { allow: ["Bash"] },
    );
    await story.say("Begin");
    await story.event("tool.started", ({ tool }) => tool === "Bash");
    assert.equal(story.agent("coordinator").hold, undefined);
  });

  it("tells a parent of a command that its child's end cut short", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [call("Agent", spawn("Test")), resultsOf],
        Test: [linger, "The tests are running."],
      }),
      { allow: ["Bash"] },
    );
    assert.match(story.end.result, /had not finished, and was stopped: sleep 60/);
  });
});
