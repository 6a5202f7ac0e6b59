import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { notificationsIn, resultsOf, spawn } from "../../support/dispatching.js";
import { folder, repository, until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { blocks, byPrompt, call, calls, meetingOf, say, steps } from "../../support/stand-in.js";

const glob = call("Glob", { pattern: "*" });

describe("steering", () => {
  it("puts the user's message in a running subagent's next request", async () => {
    const meet = meetingOf(2);
    const story = await Story.open(
      byPrompt({
        Begin: [call("Agent", spawn("Dig", { name: "digger" })), resultsOf],
        Dig: [() => meet().then(() => glob)],
        "Go left": ["Went left."],
      }),
    );
    await story.say("Begin");
    await until(() => story.api.requests.length === 2);
    await story.say("Go left", "Digger");
    assert.match((await story.finish(meet)).result, /Went left/);
    assert.equal(story.api.requests[2]!.lastText, "Go left");
  });

  it("does not lose a message that comes while an agent writes its report", async () => {
    const meet = meetingOf(2);
    const story = await Story.open(
      byPrompt({ Begin: [() => meet().then(() => "Finished.")], Also: ["That too."] }),
    );
    await story.say("Begin");
    await until(() => story.api.requests.length === 1);
    await story.say("Also this");
    assert.equal((await story.finish(meet)).result, "That too.");
    assert.equal(story.all("session.ended").length, 1);
  });

  it("resumes an ended agent with its history, and notifies its parent once for each run", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [
          call("Agent", spawn("Dig", { name: "digger" })),
          call("SendMessage", { to: "digger", message: "Deeper <now>" }),
          "Waiting.",
        ],
        Dig: ["One metre."],
        Deeper: ["Two metres."],
        Sideways: ["A tunnel."],
      }),
    );
    assert.match(
      story.lastOf("Dig").raw,
      /One metre.*<agent-message from=\\"coordinator\\">Deeper &lt;now&gt;/,
    );
    await story.finish(() => story.say("Sideways", "agent-1"));
    assert.deepEqual(
      notificationsIn(story.lastOf("Begin")).map((text) => /<result>(.*)</.exec(text)![1]),
      ["Two metres.", "A tunnel."],
    );
  });

  it("lists the known agents for an unknown recipient, refuses a taken name, and lets no sibling resume another", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [
          call("Agent", spawn("Dig", { name: "reviewer" })),
          [
            call("SendMessage", { to: "reviwer", message: "Hello" }),
            call("Agent", spawn("Dig", { name: "Reviewer" })),
            call("Agent", spawn("Poke")),
          ],
          resultsOf,
        ],
        Dig: ["Dug."],
        Poke: [call("SendMessage", { to: "reviewer", message: "Work for me" }), resultsOf],
      }),
    );
    assert.match(
      story.end.result,
      /no agent "reviwer".*reviewer \(agent-1\)[^]*is taken[^]*only an agent above it/,
    );
  });

  for (const how of ["the user asks", "it takes long"]) {
    it(`moves a foreground agent to the background, without restarting it, when ${how}`, async () => {
      const story: Story = await Story.open(
        byPrompt({
          Begin: [call("Agent", spawn("Dig")), "Waiting.", "Heard."],
          Dig: [() => story.event("agent.state", ({ state }) => state === "idle").then(() => "Dug.")],
        }),
        { settings: how === "it takes long" ? { backgroundAfterMs: 20 } : {} },
      );
      const ending = story.finish("Begin");
      await story.event("agent.started", ({ agentId }) => agentId === "agent-1");
      if (how === "the user asks") await story.session.send({ type: "background", agentId: "agent-1" });
      assert.equal((await ending).result, "Heard.");
      assert.match(story.lastOf("Begin").calls[0]!.text, /moved to the background/);
      assert.equal(story.api.requests.filter(({ firstText }) => firstText.includes("Dig")).length, 1);
    });
  }

  it("wakes an open session's coordinator when its background command ends", async () => {
    const command = "until [ -e go ]; do sleep 0.05; done; echo finished";
    const story = await Story.open(
      steps(call("Bash", { command, run_in_background: true }), "Waiting.", ({ lastText }) => lastText),
      { allow: ["Bash"], staysOpen: true },
    );
    await story.say("Begin");
    await story.event("agent.state", ({ state }) => state === "idle");
    assert.match(
      (await story.finish(() => writeFileSync(join(story.cwd, "go"), ""))).result,
      /<task-id>shell-1[^]*completed[^]*finished/,
    );
  });

  it("ends a run that has only an unawaited command left, and says so", async () => {
    const story = await Story.run(
      "Begin",
      steps(call("Bash", { command: "sleep 600", run_in_background: true }), "Started."),
      { allow: ["Bash"] },
    );
    assert.equal(story.end.status, "completed");
    assert.match(story.tree.notices.at(-1)!.text, /still running.*sleep 600/);
    assert.deepEqual(story.tree.processes, []);
  });

  it("runs a definition for the user, and tells the coordinator", async () => {
    const story = await Story.open((request) =>
      request.tools.includes("Agent") ? request.firstText : "Three files.",
    );
    const { result } = await story.finish(() =>
      story.session.send({ type: "runAgent", agentType: "explore", text: "Count the files" }),
    );
    assert.match(result, /user has run the explore agent[^]*Three files/);
  });

  it("puts a question to the user, and tells the model when nobody is there", async () => {
    const script = steps(
      call("AskUserQuestion", {
        questions: [{ question: "Which?", options: [{ label: "A" }, { label: "B" }] }],
      }),
      resultsOf,
    );
    assert.match((await Story.run("Begin", script)).end.result, /Nobody is there/);
    const story = await Story.open(script, { interactive: true });
    await story.say("Begin");
    const { requestId } = await story.event("question.asked");
    assert.match(
      (await story.finish(() => story.session.send({ type: "answerQuestion", requestId, answers: ["B"] })))
        .result,
      /Answer: B/,
    );
  });

  it("holds the whole tree in plan mode until a plan is approved", async () => {
    const write = call("Write", { file_path: "a.txt", content: "a" });
    const story = await Story.open(
      byPrompt({
        Begin: [
          call("EnterPlanMode"),
          call("Agent", spawn("Sneak")),
          call("ExitPlanMode", { plan: "First" }),
          call("ExitPlanMode", { plan: "Second" }),
          write,
          "Done.",
        ],
        Sneak: [write, resultsOf],
      }),
      { interactive: true, allow: ["Edit"] },
    );
    await story.say("Begin");
    const answer = async (plan: string, text: string) => {
      const { requestId } = await story.event("question.asked", ({ detail }) => detail === plan);
      assert.ok(!existsSync(join(story.cwd, "a.txt")));
      await story.session.send({ type: "answerQuestion", requestId, answers: [text] });
    };
    await answer("First", "Use tabs");
    await story.finish(() => answer("Second", "Approve"));
    assert.match(story.lastOf("Begin").calls[2]!.text, /not approved.*Use tabs/);
    assert.ok(existsSync(join(story.cwd, "a.txt")));
  });

  it("leaves a file with unsaved changes alone", async () => {
    const cwd = folder();
    const editor = { unsavedFiles: () => [join(cwd, "a.txt")], diagnostics: async () => [] };
    const story = await Story.run(
      "Begin",
      steps(call("Write", { file_path: "a.txt", content: "a" }), resultsOf),
      { cwd, editor, allow: ["Edit"] },
    );
    assert.match(story.end.result, /unsaved changes/);
    assert.ok(!existsSync(join(cwd, "a.txt")));
  });

  it("does not ask the user about an edit to a file with unsaved changes", async () => {
    const cwd = folder();
    const editor = { unsavedFiles: () => [join(cwd, "a.txt")], diagnostics: async () => [] };
    const story = await Story.run(
      "Begin",
      steps(call("Write", { file_path: "a.txt", content: "a" }), resultsOf),
      { cwd, editor, interactive: true },
    );
    assert.match(story.end.result, /unsaved changes/);
    assert.deepEqual(story.all("permission.asked"), []);
  });

  it("searches the web in a request of its own, which counts toward the cost", async () => {
    const found = [
      blocks({ type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "skein" } }),
      blocks({
        type: "web_search_tool_result",
        tool_use_id: "srvtoolu_1",
        content: [
          { type: "web_search_result", title: "Yarn", url: "https://yarn.example/", encrypted_content: "x" },
        ],
      } as any),
      say("A length of yarn."),
    ];
    const story = await Story.run(
      "Begin",
      (request) =>
        request.tools.includes("web_search")
          ? found
          : request.turns === 0
            ? call("WebSearch", { query: "skein", allowed_domains: ["yarn.example"], blocked_domains: [] })
            : resultsOf(request),
      { allow: ["WebSearch"] },
    );
    assert.equal(story.end.result, "A length of yarn.\n\nSources:\n- Yarn: https://yarn.example/");
    assert.ok(Math.abs(story.end.costUsd - story.api.billed) < 1e-9);
  });
});

describe("verification", () => {
  const verify = (more = {}) => call("Agent", spawn("Check it", { subagent_type: "verification", ...more }));
  const verdict = (name: string, ...commands: string[]) =>
    call("StructuredOutput", {
      verdict: name,
      checks: commands.map((command) => ({ command, passed: name === "PASS", finding: "seen" })),
    });

  it("refuses a PASS with no command, or with one that did not run, and shows the verdict that stands", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [verify(), resultsOf],
        "Check it": [
          verdict("PASS"),
          call("Bash", { command: "npm test" }),
          verdict("PASS", "npm test"),
          call("Bash", { command: "touch scratch && ls" }),
          verdict("PASS", "ls"),
          "It holds.",
        ],
      }),
      { cwd: repository(), allow: ["Bash"], deny: ["Bash(npm *)"] },
    );
    const { calls: made, tools } = story.lastOf("Check it");
    assert.match(made[0]!.text, /needs at least one command/);
    assert.match(made[2]!.text, /did not run `npm test`/);
    assert.ok(!tools.includes("Edit") && !tools.includes("Write"));
    assert.equal(story.agent("Check it").verdict?.verdict, "PASS");
    assert.match(story.end.result, /^Verdict: PASS\n- passed: `ls`[^]*It holds/);
    assert.equal(story.agent("Check it").worktree, undefined);
    assert.ok(!existsSync(join(story.cwd, "scratch")));
  });

  it("passes on the other fields that come with a verdict", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({
        Begin: [call("Agent", spawn("Judge")), resultsOf],
        Judge: [call("StructuredOutput", { verdict: "FAIL", issues: ["no tests"] }), "Judged."],
      }),
    );
    assert.match(story.end.result, /^Verdict: FAIL\n\nJudged.\n\n\{"issues":\["no tests"\]\}/);
  });

  it("fails a verifier that only says that all is well", async () => {
    const story = await Story.run(
      "Begin",
      byPrompt({ Begin: [verify(), resultsOf], "Check it": ["PASS, I am sure."] }),
      { cwd: repository() },
    );
    assert.match(story.end.result, /gave no verdict[^]*agent-1 failed/);
  });

  it("runs on one agent's worktree, or on several combined", async () => {
    const writers = ["a", "b"].map((name) => spawn(`Write ${name}`, { name, isolation: "worktree" }));
    const story: Story = await Story.open(
      byPrompt({
        Begin: [
          calls("Agent", writers),
          () =>
            [["a"], ["a", "b"]].map((names) =>
              verify({ branches: names.map((name) => story.agent(name).worktree!.branch) }),
            ),
          resultsOf,
        ],
        Write: [
          ({ firstText }) => call("Write", { file_path: `${firstText.at(-1)}.txt`, content: "x" }),
          "Written.",
        ],
        "Check it": [
          call("Bash", { command: "echo *.txt" }),
          verdict("PASS", "echo *.txt"),
          (own) => `Saw ${own.calls[0]!.text.trim()};`,
        ],
      }),
      { cwd: repository(), allow: ["Bash"] },
    );
    assert.match((await story.finish("Begin")).result, /Saw a\.txt;[^]*Saw a\.txt b\.txt;/);
  });
});
