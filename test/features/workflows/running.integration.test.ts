import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deferred } from "../../../src/platform/async.js";
import { agentStatusOf } from "../../../src/protocol/status.js";
import { describeCounts, workflowProgress } from "../../../src/protocol/workflow.js";
import { folder, until } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { assertNoRejections, call, hang, httpError, stopWith, type Script } from "../../support/stand-in.js";
import { briefOf, echo, runWorkflow, startsOf, startWorkflow, workflow } from "../../support/workflows.js";

const RUN = "agent-1";
const resume = (story: Story, agentId?: string) =>
  story.finish(() => story.session.send({ type: "resume", agentId }));

describe("a workflow that the user starts", () => {
  it("gives the session its whole result, with no coordinator model and past the session's limit on agents", async () => {
    const long = "x".repeat(40_000);
    const story = await runWorkflow(
      `phase("Work"); return parallel(args.map((word) => () => agent(word, { label: word })))`,
      (request) => (briefOf(request) === "long" ? long : echo(request)),
      { args: ["a", "a", "long"], settings: { maxAgents: 1, maxDepth: 1 } },
    );
    assert.deepEqual(
      [story.end.status, JSON.parse(story.end.result)],
      ["completed", ["did a", "did a", long]],
    );
    assert.deepEqual(startsOf(story.api.requests), { a: 2, long: 1 });
    assert.equal(story.api.requests.length, 3);
    assert.deepEqual(
      story.tree.agents.slice(2).map(({ parentId, phase }) => [parentId, phase]),
      Array(3).fill([RUN, "Work"]),
    );
  });

  it("gets a value that fits each agent's schema, or null", async () => {
    const schema = { type: "object", required: ["verdict"], properties: { verdict: { enum: ["accept"] } } };
    const story = await runWorkflow(
      `return parallel([
        () => agent("learns", { schema: args, agentType: "Explore" }), () => agent("never", { schema: args }),
        () => agent("list", { schema: { type: "array", items: { type: "number" } } }),
        () => agent("bad", { schema: { type: "text" } })])`,
      (request) => {
        if (briefOf(request) === "never") return "No.";
        if (briefOf(request) === "list") return call("StructuredOutput", { value: [1, 2] });
        return call("StructuredOutput", {
          verdict: request.results[0]?.text.includes("accept") ? "accept" : "PASS",
        });
      },
      { args: schema },
    );
    assertNoRejections(story.api);
    assert.deepEqual(JSON.parse(story.end.result), [{ verdict: "accept" }, null, [1, 2], null]);
    const learner = story.api.requests.filter((request) => briefOf(request) === "learns");
    assert.deepEqual(
      learner[0]!.body.tools!.find(({ name }) => name === "StructuredOutput")!.input_schema,
      schema,
    );
    assert.equal(learner.length, 2, "a value that fits needs no further request");
    assert.match(story.all("notice")[0]!.text, /sample\.js:5: Error: The schema is not valid/);
  });

  it("keeps finished work when its script fails, and goes on with the edited file", async () => {
    let isSlow = true;
    const body = (last: string) =>
      `const slow = agent("slow", { agentType: "Plan" });\nconst a = await agent("a " + Math.random() + Date.now());\n${last}`;
    const story = await runWorkflow(body("a.no.such"), async (request) => {
      if (briefOf(request) === "slow" && isSlow) return hang(request, request);
      return echo(request);
    });
    assert.deepEqual(
      [story.end.status, story.end.result],
      ["failed", `${story.file}:4: TypeError: cannot read property 'such' of undefined`],
    );
    assert.equal(story.agent("slow").end?.status, "killed");

    isSlow = false;
    writeFileSync(
      story.file,
      workflow(`agent("new");\n${body('log("once"); return [a.length > 20, await slow]')}`),
    );
    await story.reopen();
    assert.equal((await resume(story)).result, '[true,"did slow"]');
    assert.equal((await resume(story)).result, '[true,"did slow"]');
    assert.equal(story.tree.agents.length, 5);
    assert.equal(story.api.requests.filter((request) => briefOf(request).startsWith("a ")).length, 1);
    assert.deepEqual(story.tree.workflows[RUN]!.log, ["once"]);
  });

  it("leaves the session responsive while its script spins", async () => {
    const story = await startWorkflow(`await agent("a"); for (;;);`, echo, {
      settings: { workflowStepMs: 600_000 },
    });
    await story.event("workflow.answered");
    const { status } = await story.finish(() => story.session.send({ type: "stop" }));
    assert.deepEqual([status, story.agent("a").end?.result], ["interrupted", "did a"]);
  });

  it("says where it waits for a promise that nothing will settle", async () => {
    const { end } = await runWorkflow("\nawait new Promise(() => {})");
    assert.match(end.result, /sample\.js:3: The script waits for a promise/);
  });

  it("warns of the calls that its script did not wait for, but not of timers", async () => {
    const story = await runWorkflow(
      `setTimeout(() => {}, 60_000); await agent("a"); ["b", "c"].forEach((x) => agent(x)); land(branches())`,
    );
    assert.match(
      story.all("notice").find(({ level }) => level === "warning")?.text ?? "",
      /without waiting for 2 calls of agent\(\), 1 call of land\(\)\./,
    );
  });

  it("cannot reach an untrusted project's workflow by its path", async () => {
    const cwd = folder({ ".claude/workflows/inner.js": workflow("return 5", "inner") });
    const body = `return workflow({ scriptPath: ".claude/workflows/inner.js" })`;
    assert.match((await runWorkflow(body, echo, { cwd })).end.result, /the folder is not trusted/);
    assert.equal((await runWorkflow(body, echo, { cwd, trust: true })).end.result, "5");
  });

  it("pauses at the cap without seeing a failure, and ends under a higher one", async () => {
    const body = `const all = []; for (const n of [1, 2, 3, 4]) all.push(await agent("n" + n)); return all`;
    const story = await runWorkflow(body, (request) => `${"word ".repeat(1500)}${briefOf(request)}`, {
      settings: { maxCostUsd: 0.08, maxTokens: 4000 },
    });
    assert.equal(story.end.status, "paused");
    assert.ok(story.end.costUsd <= 0.08 && story.api.requests.length > 0 && story.api.requests.length < 4);
    await story.reopen({ settings: { maxCostUsd: 5 } });
    const results: string[] = JSON.parse((await resume(story)).result);
    assert.deepEqual(
      results.map((text) => text.slice(-2)),
      ["n1", "n2", "n3", "n4"],
    );
    assert.equal(story.api.requests.length, 4);
  });

  it("can be paused and resumed, and shows its progress by phase", async () => {
    const release = deferred();
    const story = await startWorkflow(
      `phase("First"); await agent("one"); phase("Many"); await pipeline([..."abcdefgh"], (x) => agent(x)); return "end"`,
      async (request) => {
        if (briefOf(request) === "one" || request.turns > 0) return "Done.";
        await release.promise;
        return call("Glob", { pattern: "*" });
      },
      { settings: { maxConcurrent: 2 }, interactive: true },
    );
    await story.event("request.started", ({ agentId }) => agentId === "agent-3");
    await until(
      () =>
        story.api.requests.length >= 2 && story.tree.agents.length === 6 && story.agent("agent-4").startedAt,
    );
    const progress = workflowProgress(story.tree, RUN)!;
    assert.deepEqual(
      progress.phases.map(({ title, state, done, running, queued }) => [title, state, done, running, queued]),
      [
        ["First", "over", 1, 0, 0],
        ["Many", "active", 0, 2, 6],
      ],
    );
    assert.match(describeCounts(progress), /^1 of 9 done, 2 running · \$0\.0/);
    assert.equal(progress.left!.agents, 8);
    assert.equal(progress.left!.costUsd, 7 * story.agent("one").costUsd);

    await story.session.send({ type: "pause", agentId: RUN });
    release.resolve();
    await until(() => story.tree.agents.slice(3).every(({ hold }) => hold?.cause === "pause"));
    assert.equal(agentStatusOf(story.tree, story.agent(RUN)), "paused");
    assert.deepEqual([story.api.requests.length, story.tree.agents.length], [3, 6]);
    await assert.rejects(story.say("Hello", RUN), /takes no messages/);
    assert.equal((await resume(story, RUN)).result, "end");
  });

  it("dispatches nothing while it is paused, even an agent that the user then allows", async () => {
    const story = await startWorkflow(`return agent("a")`, echo, { interactive: true, ask: ["Agent"] });
    const { requestId } = await story.event("permission.asked");
    await story.session.send({ type: "pause", agentId: RUN });
    const answer = { decision: "allow", scope: "once" } as const;
    await story.session.send({ type: "answerPermission", requestId, answer });
    // This run is dispatched later than the agent would be, and takes far longer to end.
    const other = join(folder({ "other.js": workflow("return 1", "other") }), "other.js");
    await story.session.send({ type: "runWorkflow", workflow: other });
    await story.event("agent.ended");
    assert.ok(!story.tree.agents.some(({ parentId }) => parentId === RUN));
    await resume(story, RUN);
    assert.equal(story.agent(RUN).end?.result, "did a");
  });

  it("takes a retried agent's result, while it runs or after it has ended, and repeats no other agent", async () => {
    const [failing, release] = [new Set(["a", "b"]), deferred()];
    const script: Script = async (request) => {
      if (briefOf(request) === "slow") await release.promise;
      return failing.has(briefOf(request)) ? ["No.", stopWith("refusal")] : echo(request);
    };
    const story = await startWorkflow(
      `return parallel(["a", "b", "c", "slow"].map((x) => () => agent(x, { agentType: x === "slow" && "Plan" })))`,
      script,
    );
    await until(() => story.all("workflow.answered").length === 3);
    failing.clear();
    await story.session.send({ type: "resume", agentId: story.agent("a").agentId });
    await until(() => story.all("workflow.answered").length === 4);
    release.resolve();
    assert.equal((await story.ended()).result, '["did a",null,"did c","did slow"]');
    assert.deepEqual(story.end.failedAgents, [story.agent("b").agentId]);
    assert.match(
      story.agent("coordinator").inbox.at(-1)!.text,
      /completed\. 1 of its 4 agents failed: agent-\d</,
    );

    assert.equal(
      (await resume(story, story.agent("b").agentId)).result,
      '["did a","did b","did c","did slow"]',
    );
    assert.equal(story.api.requests.length, 6);
  });

  it("goes on after the endpoint's fault, and after a stop", async () => {
    let state: "down" | "slow" | "up" = "down";
    const story = await runWorkflow(
      `return [await agent("a"), await agent("b")]`,
      (request) =>
        briefOf(request) === "a" || state === "up"
          ? echo(request)
          : state === "down"
            ? httpError(529)
            : hang(request, request),
      { settings: { maxAttempts: 1 } },
    );
    assert.equal(story.end.status, "failed");
    state = "slow";
    await story.session.send({ type: "resume" });
    await until(() => story.api.requests.length === 3);
    assert.equal((await story.finish(() => story.session.send({ type: "stop" }))).status, "interrupted");
    state = "up";
    assert.deepEqual([(await resume(story)).status, story.end.result], ["completed", '["did a","did b"]']);
    assert.equal(startsOf(story.api.requests).a, 1);
  });

  it("is held to the deny rules, as are its agents", async () => {
    const denied = await runWorkflow("return 1", echo, { deny: ["Workflow(sample)"] });
    assert.match(denied.end.result, /may not run: the deny rule Workflow\(sample\)/);
    const story = await runWorkflow(`await agent("a", { agentType: "Plan" })`, echo, {
      deny: ["Agent(Plan)"],
    });
    assert.match(story.end.result, /sample\.js:2: Error: Permission denied/);
    assert.equal(story.api.requests.length, 0);
  });

  it("runs as /NAME once its folder is trusted, calls another, and tells the coordinator later", async () => {
    const cwd = folder({
      ".claude/workflows/outer.js": `\uFEFF${workflow('return [args, await workflow("inner", 5)]', "outer").replaceAll("\n", "\r\n")}`,
      ".claude/workflows/other-name.js": workflow("return agent(`n${args}`)", "inner"),
    });
    await assert.rejects(
      (await Story.open(echo, { cwd })).say("/outer"),
      /outer\.js is this project's, and the folder is not trusted/,
    );
    const story = await Story.open(echo, { cwd, trust: true });
    assert.equal((await story.finish("/Outer some words")).result, '["some words","did n5"]');
    await story.finish("What came of it?");
    assert.match(
      story.api.requests[1]!.firstText,
      /- inner: A sample[^]*<result>\["some words","did n5"\]<\/result>[^]*What came of it/,
    );
  });
});

describe("the Workflow tool", () => {
  const script = workflow(`return await agent("work on " + args.what)`, "mine");

  it("shows the script before it runs, reports once, and the user can save it", async () => {
    const story = await Story.open(
      (request) => {
        if (!request.tools.includes("Workflow")) return echo(request);
        if (request.turns === 0) return call("Workflow", { script: "export const meta = {};\n)" });
        if (request.turns === 1) return call("Workflow", { script, args: { what: "it" } });
        return request.lastText.includes("did work on it") ? "All done." : "Waiting.";
      },
      { interactive: true },
    );
    await story.say("Go");
    const { requestId, action, detail, rules } = await story.event("permission.asked");
    assert.match(story.api.requests[1]!.results[0]!.text, /script:2:1: SyntaxError/);
    assert.deepEqual(
      [action, detail, rules],
      ["run the workflow mine", `// args: {"what":"it"}\n${script}`, ["Workflow"]],
    );
    assert.equal(story.tree.agents.length, 1);
    const answer = { decision: "allow", scope: "once" } as const;
    await story.finish(() => story.session.send({ type: "answerPermission", requestId, answer }));
    assert.equal(story.end.result, "All done.");
    assert.equal(
      story.all("message.queued").filter(({ message }) => message.kind === "notification").length,
      1,
    );

    const save = (more = {}) =>
      story.session.send({ type: "saveWorkflow", runId: RUN, scope: "project", ...more });
    const [elsewhere, file] = [folder(), join(story.cwd, ".claude/workflows/mine.js")];
    await save();
    assert.deepEqual([readFileSync(file, "utf8"), story.tree.workflows[RUN]!.savedAs], [script, file]);
    writeFileSync(file, "another");
    await assert.rejects(save(), /already holds another script/);
    await save({ replace: true });
    assert.equal(readFileSync(file, "utf8"), script);
    const own = join(story.options.env!.HOME!, ".claude/workflows");
    mkdirSync(own, { recursive: true });
    symlinkSync(join(elsewhere, "x.js"), join(own, "mine.js"));
    await assert.rejects(save({ scope: "user" }), /symbolic link/);
    assert.ok(!existsSync(join(elsewhere, "x.js")));
  });

  it("resumes a run with a corrected script, and repeats no finished agent", async () => {
    const first = `const a = await agent("a");`;
    const story = await Story.run(
      "Go",
      (request) => {
        if (!request.tools.includes("Workflow")) return echo(request);
        if (request.turns === 0) return call("Workflow", { script: workflow(`${first} oops()`) });
        const text = request.lastText || request.results[0]!.text;
        if (!text.includes("oops")) return text;
        return call("Workflow", {
          script: workflow(`${first} return a + await agent("b")`),
          resumeFromRunId: RUN,
        });
      },
      { allow: ["Workflow"], settings: { background: false } },
    );
    assert.match(story.end.result, /<result>did adid b</);
    assert.deepEqual(startsOf(story.api.requests), { Go: 1, a: 1, b: 1 });
  });

  it("does not let a rule for a saved workflow allow a script that takes its name", async () => {
    const story = await Story.run(
      "Go",
      ({ turns, results }) => (turns === 0 ? call("Workflow", { script, name: "mine" }) : results[0]!.text),
      { allow: ["Workflow(mine)"] },
    );
    assert.match(story.end.result, /^Permission denied/);
  });
});
