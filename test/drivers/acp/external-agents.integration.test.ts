import assert from "node:assert/strict";
import { join } from "node:path";
import { costOf } from "../../../src/protocol/format.js";
import { allow, answer, requests } from "../../support/asking.js";
import { needsSandbox } from "../../support/sandbox.js";
import { git, repository } from "../../support/scratch.js";
import { open, outcomes, scriptedAgent, worker } from "./support.js";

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
});
