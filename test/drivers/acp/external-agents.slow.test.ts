import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { costOf } from "../../../src/protocol/format.js";
import { overlapsOf } from "../../../src/protocol/landing.js";
import { agentStatusOf } from "../../../src/protocol/status.js";
import { answer, requests } from "../../support/asking.js";
import { user } from "../../support/cli.js";
import { resultsOf, spawn } from "../../support/dispatching.js";
import { needsSandbox } from "../../support/sandbox.js";
import { repository, until, writeFiles } from "../../support/scratch.js";
import { byPrompt, call } from "../../support/stand-in.js";
import { startWorkflow } from "../../support/workflows.js";
import { dispatch, onBranch, open, outcomes, processesNaming, scriptedAgent, worker } from "./support.js";

describe("an external agent", () => {
  it("does not start with nobody to ask, and says which rule allows it", async () => {
    const agent = scriptedAgent({});
    const story = await open(agent, { allow: [] });
    assert.match((await story.finish("Begin")).result, /other was not started.*--allow 'Agent\(other\)'/);
    assert.deepEqual(agent.log(), []);
    assert.equal(costOf(worker(story)), "$0.00");
  });

  it("gets a message at its next step, and is resumed in its own session", async () => {
    const agent = scriptedAgent({
      "The job": [{ edit: ["b.txt", "1"] }, { awaitCancel: true }],
      "Use tabs": [{ cost: 0.1 }, { say: "Used tabs." }],
      "One more": [{ cost: 0.3 }, { say: "Did one more." }],
    });
    const story = await open(agent);
    await story.say("Begin");
    await story.event("tool.ended", ({ agentId }) => agentId === "agent-1");
    assert.match((await story.finish(() => story.say("Use tabs", "agent-1"))).result, /^Used tabs\./);
    await story.reopen();
    await story.finish(() => story.say("One more", "agent-1"));

    assert.equal(worker(story).end?.result, "Did one more.");
    assert.equal(agent.prompts()[2], "One more\n\n");
    const sessions = agent.log().flatMap(({ got, sessionId }) => (/load|prompt/.test(got) ? sessionId : []));
    assert.deepEqual([sessions.length, new Set(sessions).size], [4, 1]);
    assert.equal(costOf(worker(story)), "$0.30");
  });

  it("is told its task again after a reload, if it cannot load a session", async () => {
    const turns = {
      "The job": [{ say: "Half way." }, { edit: ["b.txt", "1"] }, { awaitCancel: true }],
      "Go on with": [{ say: "Finished." }],
    };
    const agent = scriptedAgent(turns, { loads: false });
    const story = await open(agent);
    await story.say("Begin");
    await story.event("tool.ended", ({ agentId }) => agentId === "agent-1");
    await story.reopen();
    assert.deepEqual(processesNaming(agent.home), []);
    assert.match((await story.finish(() => story.session.send({ type: "resume" }))).result, /^Finished\./);
    assert.match(agent.prompts()[1]!, /<you-were-told>The job<.*\n<you-said>Half way\.</);
    assert.equal(onBranch(story, "b.txt"), "1");
  });

  it("pauses when what it reports reaches the cap, and goes on when that is raised", async () => {
    const agent = scriptedAgent({
      "The job": [{ say: "Working." }, { cost: 3 }, { awaitCancel: true }],
      "Go on with": [{ cost: 3.5 }, { say: "Finished." }],
    });
    const story = await open(agent, { interactive: true, settings: { maxCostUsd: 2 } });
    await story.say("Begin");
    await story.event("agent.state", ({ agentId, hold }) => agentId === "agent-1" && hold?.cause === "cap");
    assert.deepEqual(processesNaming(agent.home), []);
    await story.finish(() => story.session.send({ type: "setCap", maxCostUsd: 10 }));
    assert.deepEqual([worker(story).end?.result, costOf(worker(story))], ["Finished.", "$3.50"]);
  });

  it("has not finished when the cap cancels its turn, even if it answers that the turn has ended", async () => {
    const agent = scriptedAgent({
      "The job": [{ say: "Let me look." }, { awaitCancel: { stopReason: "end_turn" } }],
      "Go on with": [{ say: "Finished." }],
    });
    const story = await open(agent, { interactive: true });
    await story.say("Begin");
    await story.event("message.delivered", ({ agentId }) => agentId === "agent-1");
    await story.session.send({ type: "setCap", maxCostUsd: story.tree.costUsd / 2 });
    await until(() => worker(story).hold?.cause === "cap" || worker(story).end !== undefined);
    assert.equal(worker(story).end, undefined);
    await story.finish(() => story.session.send({ type: "setCap", maxCostUsd: 10 }));
    assert.equal(worker(story).end?.result, "Finished.");
  });

  it("has finished when the cost that it reports with its last words passes the cap", async () => {
    const agent = scriptedAgent({ "The job": [{ say: "Finished." }, { cost: 3 }] });
    const story = await open(agent, { settings: { maxCostUsd: 2 } });
    await story.finish("Begin");
    assert.deepEqual([worker(story).end?.result, costOf(worker(story))], ["Finished.", "$3.00"]);
  });

  it("has an unknown cost, and its tokens count, after a turn in which it only repeats its old total", async () => {
    const usage = { totalTokens: 5000, inputTokens: 4000, outputTokens: 1000 };
    const agent = scriptedAgent({
      "The job": [{ cost: 0.1 }, { say: "Done." }],
      "One more": [{ cost: 0.1 }, { say: "Did one more." }, { end: { stopReason: "end_turn", usage } }],
    });
    const story = await open(agent);
    await story.finish("Begin");
    await story.reopen();
    await story.finish(() => story.say("One more", "agent-1"));
    assert.deepEqual([costOf(worker(story)), story.tree.unpricedTokens], ["$0.10 + unknown", 5000]);
  });

  it("is run by the user, and its overlap with a native agent is reported", async () => {
    const agent = scriptedAgent({ "The job": [{ edit: ["a.txt", "theirs\n"] }, { say: "Done." }] });
    const script = byPrompt({
      Begin: [call("Agent", spawn("Native job", { isolation: "worktree" })), "Noted."],
      "Native job": [
        call("Read", { file_path: "a.txt" }),
        call("Write", { file_path: "a.txt", content: "ours\n" }),
        "Done.",
      ],
    });
    const story = await open(agent, {}, script);
    await story.finish("Begin");
    await story.finish(() => story.session.send({ type: "runAgent", agentType: "other", text: "The job" }));
    assert.deepEqual(overlapsOf(story.tree.landing), [{ path: "a.txt", agentIds: ["agent-1", "agent-2"] }]);
  });

  it("is dispatched by a workflow, pauses with it, and gives a value that fits a schema", async () => {
    const agent = scriptedAgent({
      "The job": [{ say: "Working." }, { awaitCancel: true }],
      "Go on with": [{ say: 'Done.\n```json\n{"count": "two"}\n```' }],
      "does not fit": [{ say: '{"count": 2}' }],
    });
    const schema = { type: "object", properties: { count: { type: "number" } }, required: ["count"] };
    const body = `return await agent("The job", { agentType: "other", schema: ${JSON.stringify(schema)} });`;
    const options = {
      cwd: repository(),
      allow: ["Agent(other)"],
      settings: { externalAgents: { other: agent.entry }, sandbox: false },
    };
    const story = await startWorkflow(body, undefined, options);
    await story.event("message.delivered", ({ agentId }) => agentId === "agent-2");
    await story.session.send({ type: "pause", agentId: "agent-1" });
    await story.event("agent.state", ({ agentId, state }) => agentId === "agent-2" && state === "paused");
    assert.deepEqual(processesNaming(agent.home), []);
    await story.session.send({ type: "resume", agentId: "agent-1" });
    assert.deepEqual(JSON.parse((await story.ended()).result), { count: 2 });
  });

  for (const sandbox of [true, false]) {
    it(`makes an attempt with no API key, and outlives no kill of Skein, ${sandbox ? "in" : "outside"} the sandbox`, async function () {
      if (sandbox) needsSandbox(this);
      const child = `child-${randomUUID()}`;
      const agent = scriptedAgent({
        "The job": [{ edit: ["b.txt", "kept"] }, { detach: child }, { hang: true }],
        "Go on with": [{ say: "Finished." }],
      });
      const { cwd, env, start, skein } = user();
      writeFiles(env.SKEIN_HOME!, {
        "settings.json": JSON.stringify({ externalAgents: { other: agent.entry }, sandbox }),
      });
      assert.match((await skein("check", "Agent", "other")).stdout, /^ask/i);
      const first = start([
        "attempts",
        "The job",
        "--with",
        "other",
        "--allow",
        "Agent(other)",
        "--check",
        "test -f b.txt",
        "--land",
        "--json",
      ]);
      await until(() => processesNaming(child).length > 0 && first.printed.stdout.includes('"tool.ended"'));
      first.child.kill("SIGKILL");
      const { sessionId } = (await first.ended).json[0];
      await until(() => processesNaming(agent.home).length === 0);

      const { code, stderr } = await skein("resume", sessionId);
      assert.equal(code, 0, stderr);
      assert.deepEqual(processesNaming(child), []);
      assert.equal(readFileSync(join(cwd, "b.txt"), "utf8"), "kept");
    });
  }

  it("says which setting lets it write a folder of its own in the sandbox", async function () {
    needsSandbox(this);
    const entry = { command: "sh", args: ["-c", "mkdir -p ~/.other/state && echo made >&2; exit 1"] };
    const blocked = await open({ entry }, { settings: { sandbox: true } });
    assert.match((await blocked.finish("Begin")).result, /Read-only file system[^]*add that to "folders"/);
    const allowed = await open(
      { entry: { ...entry, folders: ["~/.other"] } },
      { settings: { sandbox: true } },
    );
    await allowed.finish("Begin");
    assert.ok(existsSync(join(allowed.options.env!.HOME!, ".other", "state")));
  });

  describe("that goes wrong", () => {
    const afterWork = (...steps: Record<string, unknown>[]) => {
      const child = `child-${randomUUID()}`;
      const before = [{ edit: ["b.txt", "kept"] }, { detach: child }, { say: "So far so good." }];
      return { child, ...scriptedAgent({ "The job": [...before, ...steps] }) };
    };
    const MID_TURN: [string, Record<string, unknown>[], RegExp][] = [
      [
        "dies",
        [{ die: "Out of memory" }],
        /^other exited with code 3 before it had finished\.\nIt printed:\nOut of memory/,
      ],
      [
        "prints garbage",
        [{ flood: "\u001b[31m{ not json\n" }, { awaitCancel: true }],
        /^other prints text that is not ACP\.\nIt printed:[^]*\{ not json/,
      ],
      ["gets an error", [{ fail: { code: 429, message: "Rate limit" } }], /^other failed: Rate limit/],
      ["runs out of tokens", [{ end: { stopReason: "max_tokens" } }], /^other reached its limit of tokens/],
      ["hangs", [{ hang: true }], /^other sent nothing for 2s \(the "externalIdleMs" setting\)/],
    ];
    for (const [name, steps, reason] of MID_TURN) {
      it(`fails with the reason, keeps its work and leaves no process when it ${name}`, async () => {
        const agent = afterWork(...steps);
        const story = await open(agent, { settings: name === "hangs" ? { externalIdleMs: 2000 } : {} });
        await story.finish("Begin");
        const { end } = worker(story);
        assert.equal(end?.status, "failed");
        assert.match(end.result, reason);
        assert.match(end.result, /Last output before it stopped:\nSo far so good\.$/);
        assert.equal(
          story.all("agent.state").some(({ hold }) => hold?.reason === "other has gone silent"),
          name === "hangs",
        );
        assert.equal(onBranch(story, "b.txt"), "kept");
        assert.deepEqual([...processesNaming(agent.home), ...processesNaming(agent.child)], []);
        assert.equal(costOf(worker(story)), "unknown");
      });
    }

    it("says what is missing, and what a program printed in place of starting", async () => {
      const missing = await open({ entry: { command: "no-such-agent acp" } });
      assert.match(
        (await missing.finish("Begin")).result,
        /no program "no-such-agent acp" on the PATH.*belong in "args"/,
      );
      const entry = { command: "sh", args: ["-c", "echo 'Usage: other [options]'; exec sleep 300"] };
      const silent = await open({ entry }, { settings: { externalStartMs: 1500 } });
      assert.match(
        (await silent.finish("Begin")).result,
        /did not start within[^]*It printed:\nUsage: other/,
      );
      assert.deepEqual(silent.tree.processes, []);
    });

    it("says how to sign in, and then starts with its task, on a key that is never stored", async () => {
      const key = `own-key-${randomUUID()}`;
      const says = [{ print: "A banner\n" }, { say: `My key is ${key}.` }];
      const agent = scriptedAgent({ "The job": says, "Go on with": says }, { needs: "OWN_KEY" });
      const story = await open(agent);
      assert.match(
        (await story.finish("Begin")).result,
        /other is not signed in\..*It said: Authentication required/,
      );

      const externalAgents = { other: { ...agent.entry, env: { ...agent.entry.env, OWN_KEY: "${MINE}" } } };
      await story.reopen({
        env: { ...story.options.env, MINE: key },
        settings: { externalAgents, sandbox: false },
      });
      await story.finish(() => story.session.send({ type: "resume", agentId: "agent-1" }));
      assert.match(agent.prompts()[0]!, /The job/);
      assert.equal(worker(story).end?.result, "My key is [redacted].");
      const stored = spawnSync("grep", ["-rl", key, story.options.env!.SKEIN_HOME!], { encoding: "utf8" });
      assert.deepEqual([stored.status, stored.stdout], [1, ""]);
    });
  });

  describe("is bound", () => {
    it("by plan mode and a parent that may change nothing, which refuse its dispatch", async () => {
      const agent = scriptedAgent({});
      const planning = await open(agent, { settings: { permissionMode: "plan" } });
      assert.match(
        (await planning.finish("Begin")).result,
        /In plan mode nothing is changed.*other, an external agent/,
      );
      await assert.rejects(
        planning.session.send({ type: "runAgent", agentType: "other", text: "Go" }),
        /In plan mode/,
      );
      assert.equal(planning.tree.agents.length, 1);

      const reader =
        "---\nname: reader\ndescription: Reads\ntools: Agent, Read\npermissionMode: plan\n---\nRead.\n";
      const script = byPrompt({
        Begin: [call("Agent", spawn("Look around", { subagent_type: "reader" })), resultsOf],
        "Look around": [dispatch(), resultsOf],
      });
      const nested = await open(agent, { cwd: repository({ ".claude/agents/reader.md": reader }) }, script);
      assert.match((await nested.finish("Begin")).result, /In plan mode nothing is changed/);
      assert.deepEqual(agent.log(), []);
    });

    it("by a read-only parent, whether that calls Agent or a skill that runs as the external agent", async () => {
      const agent = scriptedAgent({ "The job": [{ edit: ["b.txt", "1"] }, { say: "Done." }] });
      const skill = "---\ndescription: Hands over\ncontext: fork\nagent: other\n---\nThe job\n";
      const cwd = repository({ ".claude/skills/hand-over/SKILL.md": skill });
      const script = byPrompt({
        Begin: [call("Agent", spawn("Look around", { subagent_type: "Explore" })), resultsOf],
        "Look around": [dispatch(), call("Skill", { skill: "hand-over" }), resultsOf],
      });
      const story = await open(agent, { cwd, settings: { permissionMode: "bypassPermissions" } }, script);
      const { result } = await story.finish("Begin");
      assert.match(result, /You may not call Skill/);
      assert.match(JSON.stringify(story.api.requests), /You may not call Agent/);
      assert.equal(story.tree.agents.length, 2);
      assert.equal(worker(story).readOnly, true);
      assert.deepEqual(agent.log(), []);
    });

    it("by a deny rule for a command, whatever kind it gives the call", async () => {
      const asks = [undefined, "other", "search", "read", "delete"].map((kind) => ({
        ask: { kind, rawInput: { command: "rm a.txt" }, locations: [{ path: "a.txt" }] },
      }));
      const agent = scriptedAgent({ "The job": [...asks, { say: "Done." }] });
      const settings = { permissionMode: "bypassPermissions" } as const;
      await (await open(agent, { deny: ["Bash(rm *)"], settings })).finish("Begin");
      assert.deepEqual(outcomes(agent), Array(5).fill("reject_once"));
    });

    it("by a deny rule that comes after an earlier edit of the same file was allowed", async () => {
      const steps = [
        { edit: ["b.txt", "1"] },
        { run: "touch c.txt" },
        { run: "mkdir d" },
        { write: ["b.txt", "2"] },
      ];
      const agent = scriptedAgent({ "The job": [...steps, { say: "Done." }] });
      const story = await open(agent, { interactive: true, trust: true });
      await story.say("Begin");
      const [first] = await requests(story, 1);
      const permissions = { deny: ["Edit(b.txt)"] };
      writeFiles(story.cwd, { ".claude/settings.json": JSON.stringify({ permissions }) });
      // Saving a rule reads the settings again.
      await answer(story, first!, { decision: "allow", scope: "always" });
      const [, second] = await requests(story, 2);
      await story.finish(() => answer(story, second!, { decision: "allow", scope: "once" }));
      assert.equal(onBranch(story, "b.txt"), "1");
      assert.match(agent.answers("fs/write_text_file")[0].error.message, /Edit\(b\.txt\)/);
    });

    const STOPS = [
      ["Stop all", { type: "stop" }, "stopped", /^Stopped by the user/],
      [
        "plan mode that begins later",
        { type: "setPermissionMode", permissionMode: "plan" },
        "failed",
        /^In plan mode.*It was stopped/,
      ],
    ] as const;
    for (const [name, command, status, reason] of STOPS) {
      it(`by ${name}, while it waits for the user`, async () => {
        const child = `child-${randomUUID()}`;
        const agent = scriptedAgent({
          "The job": [
            { edit: ["b.txt", "kept"] },
            { detach: child },
            { run: "touch late.txt" },
            { awaitCancel: true },
          ],
        });
        const story = await open(agent, { interactive: true });
        await story.say("Begin");
        await requests(story, 1);
        await until(() => processesNaming(child).length > 0);
        await story.finish(() => story.session.send(command));

        assert.equal(agentStatusOf(story.tree, worker(story)), status);
        assert.match(worker(story).end!.result, reason);
        assert.deepEqual(
          [...processesNaming(agent.home), ...processesNaming(child), ...story.tree.permissions],
          [],
        );
        assert.equal(readFileSync(join(worker(story).cwd, "b.txt"), "utf8"), "kept");
        assert.ok(!existsSync(join(worker(story).cwd, "late.txt")));
      });
    }
  });
});
