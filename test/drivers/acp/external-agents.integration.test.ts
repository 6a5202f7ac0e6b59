import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { costOf } from "../../../src/protocol/format.js";
import { agentStatusOf } from "../../../src/protocol/status.js";
import { allow, answer, requests } from "../../support/asking.js";
import { resultsOf, spawn } from "../../support/dispatching.js";
import { needsSandbox } from "../../support/sandbox.js";
import { git, repository, until } from "../../support/scratch.js";
import { Story, type StoryOptions } from "../../support/session.js";
import { byPrompt, call } from "../../support/stand-in.js";
import { processesNaming, scriptedAgent } from "./support.js";

const dispatch = (more = {}) => call("Agent", spawn("The job", { subagent_type: "other", ...more }));
const coordinator = (more = {}) => byPrompt({ Begin: [dispatch(more), resultsOf] });

function open(agent: { entry: any }, { settings, ...options }: StoryOptions = {}, script = coordinator()) {
  return Story.open(script, {
    cwd: repository({ "a.txt": "one\ntwo\nthree\n", ".env": "SECRET=1\n" }),
    allow: ["Agent(other)"],
    ...options,
    settings: { externalAgents: { other: agent.entry }, sandbox: false, ...settings },
  });
}

const worker = (story: Story) => story.agent("agent-1");
const onBranch = (story: Story, path: string) =>
  git(story.cwd, "show", `${worker(story).worktree?.branch}:${path}`);
const outcomes = (agent: ReturnType<typeof scriptedAgent>) =>
  agent.answers("session/request_permission").map(({ result }) => result.outcome.optionId);

describe("an external agent", () => {
  it("works in a sandboxed worktree, is bound by the rules, shows in the tree, and lands", async function () {
    needsSandbox(this);
    const cwd = repository({ "a.txt": "one\ntwo\nthree\n", ".env": "SECRET=1\n" });
    const agent = scriptedAgent({
      "The job": [
        { plan: ["Edit", "Test"] },
        { think: "Let me see." },
        { read: ["a.txt", 2, 1] },
        { read: [".env"] },
        { edit: ["b.txt", "edited\n"] },
        { write: [join(cwd, "c.txt"), "written\n"] },
        { run: "echo ran > d.txt" },
        { run: "touch denied.txt" },
        { terminal: ["bash", "-c", "echo out; echo made > e.txt; exit 4"] },
        { terminal: ["touch", "denied-too.txt"] },
        { unasked: `echo escaped > ${join(cwd, "escaped.txt")}` },
        { unasked: "cat .env" },
        { cost: 0.25 },
        { say: "All " },
        { say: "done." },
        {
          end: {
            stopReason: "end_turn",
            usage: { totalTokens: 1100, inputTokens: 1000, outputTokens: 100, cachedReadTokens: 400 },
          },
        },
      ],
    });
    const story = await open(agent, {
      cwd,
      deny: ["Bash(touch *)", "Read(.env)"],
      settings: { sandbox: true },
    });
    const end = await story.finish("Begin");

    assert.match(end.result, /^All done\.\n\n\[agent-1 completed: \d+ tool calls, \$0\.25\./);
    assert.deepEqual(story.all("permission.asked"), []);
    assert.deepEqual(outcomes(agent), ["allow_once", "allow_once", "reject_once"]);
    const [lines, secret] = agent.answers("fs/read_text_file");
    assert.equal(lines.result.content, "two\n");
    assert.match(secret.error.message, /Permission denied.*Read\(\.env\)/);
    assert.deepEqual(agent.answers("terminal/output")[0].result, {
      output: "out\n",
      truncated: false,
      exitStatus: { exitCode: 4 },
    });
    assert.match(agent.answers("terminal/create")[1].error.message, /Bash\(touch \*\)/);
    assert.deepEqual(
      agent
        .log()
        .filter(({ unasked }) => unasked)
        .map(({ status }) => status),
      [1, 1],
    );
    assert.equal(agent.log().find(({ got }) => got === "session/set_mode").modeId, "default");
    assert.ok(!JSON.stringify(agent.log()[0].env).includes(story.api.apiKey), "It is not given Skein's key.");

    const { model, todos, usage, contextTokens, worktree } = worker(story);
    assert.deepEqual(
      [model, contextTokens, todos.map(({ content }) => content)],
      ["own-model", 1234, ["Edit", "Test"]],
    );
    assert.deepEqual(usage, {
      inputTokens: 600,
      cacheReadTokens: 400,
      cacheWriteTokens: 0,
      outputTokens: 100,
    });
    assert.equal(story.tree.unpricedTokens, 0);
    const { entries } = await story.session.transcript("agent-1");
    assert.deepEqual(
      entries.flatMap((entry) =>
        entry.type === "result" ? [] : entry.type === "call" ? entry.tool : entry.type,
      ),
      ["message", "thinking", "Read", "Read", "Write", "Write", "Bash", "Bash", "Bash", "Bash", "text"],
    );

    assert.equal(git(cwd, "status", "--short"), "");
    await story.session.send({ type: "land", branches: [worktree!.branch], check: "test -f d.txt" });
    assert.equal(git(cwd, "status", "--short"), "?? b.txt\n?? c.txt\n?? d.txt\n?? e.txt");
  });

  it("asks before its first start with both limits, and about a call that cannot be mapped", async () => {
    const agent = scriptedAgent({
      "The job": [
        { ask: { kind: "execute", title: "Clean up" } },
        { ask: { kind: "edit", locations: [{ path: "a.txt" }], kinds: ["allow_always", "reject_once"] } },
        { say: "First report." },
      ],
      "were refused": [{ say: "Second report." }],
    });
    const story = await open(agent, { interactive: true, allow: [] });
    await story.say("Begin");
    const [consent] = await requests(story, 1);
    assert.deepEqual(consent!.rules, ["Agent(other)"]);
    assert.match(
      consent!.detail,
      /cannot see what it does without asking\. It runs with NO sandbox[^]*can spend past the cap/,
    );
    assert.deepEqual(agent.log(), []);
    await answer(story, consent!, allow());
    const [, unknown] = await requests(story, 2);
    assert.match(unknown!.reason, /cannot tell what this call does/);
    const end = await story.finish(() => answer(story, unknown!, { decision: "deny", reason: "Leave it." }));

    assert.deepEqual(outcomes(agent), ["reject_once", "reject_once"]);
    assert.match(agent.prompts()[1]!, /Clean up: The user denied this call, and said: Leave it\./);
    assert.match(end.result, /^Second report\.\n\n\[agent-1 completed: 2 tool calls, unknown\./);
    assert.equal(end.costUnknown, true);
    assert.equal(story.all("agent.ended")[0]!.costUnknown, true);
    assert.match(costOf(story.tree), /^\$[\d.]+ \+ unknown$/);
  });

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
