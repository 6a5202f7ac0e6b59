import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { deferred } from "../../../src/platform/async.js";
import { user } from "../../support/cli.js";
import { isRunning, pidIn } from "../../support/processes.js";
import { folder, git, until, writeFiles } from "../../support/scratch.js";
import { assertNoRejections, byPrompt, call, hang, say, standIn, steps } from "../../support/stand-in.js";

const dispatch = (prompt: string, more = {}) =>
  call("Agent", { description: "writer", prompt, subagent_type: "general-purpose", ...more });
const echoResult = ({ results }) => results[0].text;
const writeNotes = () =>
  byPrompt({
    "Take notes": [
      [say("I will hand this over."), dispatch("Write them", { isolation: "worktree" })],
      "All \x1b]0;x\x07\x1b[31mdone.",
    ],
    "Write them": [call("Write", { file_path: "notes.txt", content: "hello\n" }), "Written."],
  });

describe("skein run", () => {
  it("prints the result alone on stdout, and plain progress on stderr", async () => {
    const api = await standIn(writeNotes());
    const { code, stdout, stderr } = await user(api).skein("run", "Take notes");
    assert.deepEqual([code, stdout], [0, "All done.\n"], stderr);
    assert.match(
      stderr,
      /I will hand this over[^]*\[writer\] Write .*notes.txt[^]*\[writer\] completed[^]*skein land skein\//,
    );
    assert.ok(!stderr.includes("\x1b") && !stderr.includes("done."), stderr);
    assertNoRejections(api);
  });

  it("prints the public events with --json, with flags on either side of the command", async () => {
    const api = await standIn(writeNotes());
    const me = user(api);
    const run = await user(api, folder()).skein(
      "--json",
      "--cwd",
      me.cwd,
      "run",
      "Take notes",
      "--model",
      "haiku",
    );
    const { code, json: events, stderr } = run;
    assert.deepEqual([code, stderr], [0, ""]);
    assert.ok(events.every(({ type, time }) => type !== "stream" && Date.parse(time) > 0));
    const all = (type: string) => events.filter((event) => event.type === type);
    const [root, writer] = all("agent.started");
    assert.deepEqual([root.parentId, root.path, root.threadId, root.cwd], [null, "root", 0, me.cwd]);
    assert.deepEqual(
      [writer.parentId, writer.path, writer.agentType],
      [root.agentId, "foreground", "general-purpose"],
    );
    assert.ok(writer.threadId > 0);
    assert.deepEqual(
      all("tool.ended").map(({ tool, isError }) => [tool, isError]),
      [
        ["Write", false],
        ["Agent", false],
      ],
    );
    const [first, second] = all("agent.ended");
    assert.deepEqual([first.status, first.result, second.agentId], ["completed", "Written.", root.agentId]);
    assert.equal(readFileSync(join(first.worktree.path, "notes.txt"), "utf8"), "hello\n");
    const last = events.at(-1);
    assert.deepEqual(
      [events[0].type, last.type, last.status],
      ["session.started", "session.ended", "completed"],
    );
    assert.equal(last.sessionId, events[0].sessionId);
    assert.ok(Math.abs(last.costUsd - api.billed) < 1e-9);
    assert.match(api.requests[0].model, /haiku/);
  });

  it("takes a task from stdin, and an endpoint from --base-url", async () => {
    const api = await standIn(
      steps((own) => (own.userTexts.includes("Two\nlines, café") ? "Heard." : "Garbled.")),
    );
    const me = user({ apiKey: api.apiKey, url: "http://127.0.0.1:9" });
    const { code, stdout } = await me.start(["run", "-", "--base-url", api.url], "\ufeffTwo\nlines, café\n")
      .ended;
    assert.deepEqual([code, stdout], [0, "Heard.\n"]);
  });

  it("denies what would ask, says how to allow it, and obeys the rule flags", async () => {
    const touch = (name: string) => call("Bash", { command: `touch ${name}` });
    const me = user(await standIn(steps(["a", "b", "c"].map(touch), "Tried.")));
    const rules = ["--allow", "Bash(touch *)", "--ask", "Bash(touch b)", "--deny", "Bash(touch c)"];
    const { code, stderr } = await me.skein("run", "Touch", ...rules);
    assert.deepEqual([code, git(me.cwd, "status", "--porcelain")], [0, "?? a"]);
    assert.match(stderr, /1 call was denied. Use --allow/);
  });

  it("pauses at the cap with exit code 3, and the command that it prints finishes the job", async () => {
    const me = user(await standIn(steps("Finished.")));
    const paused = await me.skein("run", "Work", "--max-cost", "0.001");
    assert.deepEqual([paused.code, paused.stdout], [3, ""], paused.stderr);
    const advice = /skein (resume \S+ --max-cost \d+)/.exec(paused.stderr)![1];
    const elsewhere = user(undefined, folder());
    Object.assign(elsewhere.env, me.env);
    const resumed = await elsewhere.skein(...advice.split(" "));
    assert.deepEqual([resumed.code, resumed.stdout], [0, "Finished.\n"], resumed.stderr);
    assert.ok(resumed.stderr.includes(`in ${me.cwd}`));
  });

  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    it(`stops its commands on ${signal}, exits with 130, and can be resumed`, async () => {
      const api = await standIn(
        steps(call("Bash", { command: "echo $$ > pid; exec sleep 100" }), "Carried on."),
      );
      const me = user(api);
      const running = me.start(["run", "Sleep", "--json", "--permission-mode", "bypassPermissions"]);
      const pid = await pidIn(join(me.cwd, "pid"));
      running.child.kill(signal);
      const { code, json } = await running.ended;
      assert.deepEqual([code, json.at(-1).type, json.at(-1).status], [130, "session.ended", "interrupted"]);
      assert.equal(isRunning(pid), false);
      if (signal !== "SIGINT") return;
      const resumed = await me.skein("resume", json[0].sessionId.slice(0, -1), "Go on");
      assert.deepEqual([resumed.code, resumed.stdout], [0, "Carried on.\n"], resumed.stderr);
      assertNoRejections(api);
    });
  }

  it("stops spending when the reader of its events has gone", async () => {
    const gone = deferred();
    const api = await standIn(
      steps(() => gone.promise.then(() => call("Read", { file_path: "README.md" })), hang),
    );
    const running = user(api).start(["run", "Read", "--json"]);
    await until(() => api.inFlight > 0);
    running.child.stdout.destroy().once("close", gone.resolve);
    const { code, stderr } = await running.ended;
    assert.deepEqual([code, stderr], [130, ""]);
  });

  it("refuses a session that another process has open", async () => {
    const api = await standIn(steps(hang));
    const me = user(api);
    const running = me.start(["run", "Wait", "--json"]);
    await until(() => api.inFlight > 0);
    const second = await me.skein("resume", JSON.parse(running.printed.stdout.split("\n")[0]).sessionId);
    running.child.kill();
    await running.ended;
    assert.equal(second.code, 2, second.stderr);
  });

  describe("given bad input", () => {
    const wrongCalls: [string[], RegExp][] = [
      [[], /Usage: skein/],
      [["rnu", "x"], /Did you mean run/],
      [["run", "fix", "it"], /Put quotes around/],
      [["run", " \n"], /task is empty/],
      [["run", "-"], /task is empty/],
      [["run", "x", "--max-cost", "-1"], /amount in dollars/],
      [["run", "x", "--max-concurrent", "1.5"], /whole number/],
      [["run", "x", "--mode", "boss"], /lead, delegate/],
      [["run", "x", "--allow", "--deny"], /needs a value/],
      [["run", "x", "--deny", "Bash(rm"], /Bash\(rm/],
      [["run", "x", "--cwd", "nowhere"], /folder that exists/],
      [["run", "x", "--base-url", "localhost:80"], /starts with http/],
      [["resume", "nothing"], /skein sessions/],
      [["audit"], /--since 7d/],
      [["audit", "--since", "week"], /such as 30m/],
    ];
    for (const [args, advice] of wrongCalls) {
      it(`exits with 2, and says what to do: ${JSON.stringify(args)}`, async () => {
        const { code, stdout, stderr } = await user(
          { url: "http://127.0.0.1:9", apiKey: "key" },
          folder(),
        ).skein(...args);
        assert.deepEqual([code, stdout], [2, ""], stderr);
        assert.match(stderr, advice);
      });
    }

    it("names the variable when there is no key, and stores no session", async () => {
      const me = user();
      const { code, stderr } = await me.skein("run", "Work");
      assert.equal(code, 2);
      assert.match(stderr, /ANTHROPIC_API_KEY/);
      assert.deepEqual((await me.skein("sessions", "--json")).json, [{ sessions: [] }]);
    });

    it("names the setting when stdin is too long", async () => {
      const { code, stderr } = await user().start(["run", "-"], "x".repeat(300_000)).ended;
      assert.equal(code, 2);
      assert.match(stderr, /maxMessageBytes/);
    });

    it("keeps the task when the key is wrong, for a resume with the right one", async () => {
      const api = await standIn(byPrompt({ "The task": ["Did it."] }), { apiKey: "right-key" });
      const me = user({ url: api.url, apiKey: "wrong-key" });
      const failed = await me.skein("run", "The task");
      assert.equal(failed.code, 1);
      assert.match(failed.stderr, /key was rejected[^]*ANTHROPIC_API_KEY/);
      assert.doesNotMatch(failed.stderr, /wrong-key/);
      me.env.ANTHROPIC_API_KEY = "right-key";
      const resumed = await me.skein("resume", /skein resume (\S+)/.exec(failed.stderr)![1]);
      assert.deepEqual([resumed.code, resumed.stdout], [0, "Did it.\n"], resumed.stderr);
    });

    it("names an endpoint that cannot be reached", async () => {
      const api = await standIn(steps("Never."));
      await api.close();
      const me = user(api);
      writeFiles(me.home, { ".skein/settings.json": '{"retryDelayMs": 1}' });
      const { code, stderr } = await me.skein("run", "Work");
      assert.equal(code, 1);
      assert.ok(stderr.includes(`Cannot reach ${api.url}`) && stderr.includes("skein resume"), stderr);
    });

    it("works outside a repository and without git, and tells the agent why it gets no worktree", async () => {
      const api = await standIn(steps(dispatch("Write", { isolation: "worktree" }), echoResult));
      const [plain, gitless] = [user(api, folder()), user(api)];
      gitless.env.PATH = folder();
      const runs = await Promise.all([plain, gitless].map((me) => me.skein("run", "Isolate")));
      assert.match(runs[0].stdout, /git init/, runs[0].stderr);
      assert.match(runs[1].stdout, /install git/i, runs[1].stderr);
    });

    it("sends malformed tool input back to the model, and goes on", async () => {
      const me = user(await standIn(steps(call("Write", { file_path: "a.txt", content: 7 }), echoResult)));
      const { code, stdout } = await me.skein("run", "Write", "--permission-mode", "acceptEdits");
      assert.deepEqual([code, existsSync(join(me.cwd, "a.txt"))], [0, false]);
      assert.match(stdout, /content/);
    });
  });
});
