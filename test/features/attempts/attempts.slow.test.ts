import assert from "node:assert/strict";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { attemptsOf } from "../../../src/protocol/attempts.js";
import { overlapsOf } from "../../../src/protocol/landing.js";
import { scriptedAgent } from "../../drivers/acp/support.js";
import { write } from "../../support/asking.js";
import { inTerminal, user } from "../../support/cli.js";
import { folder, git, until, writeFiles } from "../../support/scratch.js";
import { Story } from "../../support/session.js";
import { hang, httpError, standIn, type Step } from "../../support/stand-in.js";
import { ATTEMPTS, BROKEN, byModel, CHECK, project, rewrite, RIGHT, TASK, TEST } from "./support.js";

const textOf = (cwd: string, path: string) => readFileSync(join(cwd, path), "utf8");
const agentId = (number: number) => `agent-${number + 1}`;

async function attempt(roles: Record<string, Step[]>, more = {}, options = {}) {
  const story = await Story.open(byModel(roles), { cwd: project(), ...options });
  const start = () =>
    story.session.send({ type: "runAttempts", task: TASK, with: Object.keys(roles), check: CHECK, ...more });
  return { story, start };
}

describe("attempts", function () {
  this.timeout(180_000);

  it("survive a kill while they work and another while they are checked, and repeat no finished work", async () => {
    let isHeld = true;
    const last: Step = (own, request) => (isHeld ? hang(own, request) : "It adds now.");
    const api = await standIn(byModel({ ...ATTEMPTS, opus: [...rewrite("sum.js", RIGHT), last] }));
    const { cwd, start, skein } = user(api, project());
    const gate = folder({ hold: "" });
    const check = `if grep -q Adds sum.js && test -e ${gate}/hold; then touch ${gate}/held; sleep 100; fi; ${CHECK}`;
    const count = (text: string, type: string) => text.split(`"type":"${type}"`).length - 1;

    const first = start([
      "attempts",
      TASK,
      "--with",
      "haiku,sonnet,opus",
      "--check",
      check,
      "--land",
      "--json",
    ]);
    const hasThree = () => api.requests.filter(({ turns }) => turns === 2).length === 3;
    await until(() => count(first.printed.stdout, "attempts.checked") === 2 && hasThree());
    first.child.kill("SIGKILL");
    const { sessionId } = (await first.ended).json[0];
    // The base was fixed at the start, so this edit must be in no attempt, and must survive the landing.
    writeFiles(cwd, { "notes.txt": "mine\n" });

    isHeld = false;
    const second = start(["resume", sessionId, "--json"]);
    await until(() => existsSync(join(gate, "held")));
    second.child.kill("SIGKILL");
    await second.ended;
    rmSync(join(gate, "hold"));
    const third = await skein("resume", sessionId, "--json");

    assert.equal(third.code, 0, third.stdout);
    assert.equal(git(cwd, "status", "--short"), " M sum.js\n?? notes.txt");
    assert.equal(textOf(cwd, "sum.js"), RIGHT);
    assert.equal(api.requests.length, 10, "Only the request that the kill cut off is sent again.");
    assert.equal(count(third.stdout, "attempts.checked"), 1);
    assert.deepEqual(
      third.json.find(({ type }) => type === "attempts.ranked").agentIds,
      [3, 1, 2].map(agentId),
    );

    const again = await skein("resume", sessionId, "--json");
    assert.deepEqual([again.code, count(again.stdout, "landing.started"), api.requests.length], [0, 0, 10]);
  });

  it("are compared in a terminal, where the user reads a diff and picks an external agent's", async () => {
    const api = await standIn(byModel(ATTEMPTS));
    const me = user(api, project());
    const { entry } = scriptedAgent({
      [TASK]: [{ edit: ["sum.js", `${RIGHT}// By the other.\n`] }, { say: "Done." }],
    });
    writeFiles(me.env.SKEIN_HOME!, {
      "settings.json": JSON.stringify({ externalAgents: { other: entry }, checkCommand: CHECK }),
    });
    const terminal = inTerminal(me, ["attempts", TASK, "--with", "opus,sonnet,other"], {
      columns: 100,
      rows: 60,
    });
    try {
      await terminal.answer(/other wants to start[^]*Skein cannot see/, "y");
      const compared = await terminal.answer(/Type 1 to land attempt 1/, "d3");
      assert.match(compared, /Attempt 1: opus +Attempt 3: other +Attempt 2: sonnet/);
      assert.match(compared, /^Cost +\$[\d.]+ +unknown +\$[\d.]+$/m);
      await terminal.answer(/\+\/\/ By the other\./, "2");
      await terminal.answer(/Land it anyway, unverified\?/, "n");
      await terminal.answer(/y\/n> n/, "3");
      assert.equal(await terminal.exitCode(), 0);
    } finally {
      terminal.close();
    }
    assert.match(textOf(me.cwd, "sum.js"), /By the other/);
    assert.equal(git(me.cwd, "branch", "--list", "skein/*"), "");
  });

  it("land nothing if none passes, and later land the user's pick only when told to do so anyway", async () => {
    const { cwd, skein } = user(await standIn(byModel(ATTEMPTS)), project());
    const run = await skein(
      "attempts",
      TASK,
      "--with",
      "haiku",
      "--with",
      "sonnet",
      "--check",
      CHECK,
      "--land",
    );
    assert.equal(run.code, 1);
    assert.match(run.stderr, /No attempt both finished and passed the check\./);
    assert.equal(git(cwd, "status", "--short"), "");

    const [, id = ""] = /skein pick (\S+) NUMBER/.exec(run.stderr) ?? [];
    const refused = await skein("pick", id, "2");
    assert.match(
      refused.stderr,
      /Attempt 2: sonnet has not passed the check \(passes only with its own tests\)/,
    );
    assert.deepEqual([refused.code, textOf(cwd, "test/sum.js")], [2, TEST]);
    assert.match(
      (await skein("pick", id, "2", "--anyway")).stdout,
      /Landed 1 file in the working tree, unverified/,
    );
    assert.equal(textOf(cwd, "test/sum.js"), "");
  });

  it("land a passing attempt without its changes to the tests, whatever became of the others", async () => {
    const roles = {
      haiku: ["Nothing to do."],
      sonnet: [
        ...rewrite("sum.js", RIGHT),
        ...rewrite("test/sum.js", ""),
        write("test/more.js", "// More.\n"),
        "Done.",
      ],
      opus: [...rewrite("sum.js", RIGHT), httpError(500)],
    };
    const { story, start } = await attempt(roles, { land: true }, { settings: { maxAttempts: 1 } });
    const end = await story.finish(start);
    assert.equal(end.status, "completed");
    assert.match(end.result, /^Attempt 2: sonnet was picked\..*Its changes to test\/sum\.js were left out/);
    assert.match(
      end.result,
      /2\. Attempt 3: opus \(discarded\)\. check: passes, but unfinished[^]*3\. Attempt 1: haiku \(done\)\. check: nothing to check/,
    );
    assert.equal(git(story.cwd, "status", "--short"), " M sum.js\n?? test/more.js");
  });

  for (const [path, reason] of [
    ["locked.txt", /locked\.txt.*Edit\(locked\.txt\)/],
    [".skein/settings.json", /\.skein\/settings\.json.*configures Skein/],
  ] as const) {
    it(`do not land unseen a change to ${path} that never passed the gate`, async () => {
      const unasked = `mkdir -p .skein; echo {} > ${path}`;
      const { entry } = scriptedAgent({
        [TASK]: [{ edit: ["sum.js", RIGHT] }, { unasked }, { say: "Done." }],
      });
      const settings = { externalAgents: { other: entry }, sandbox: false };
      const options = { settings, allow: ["Agent(other)"], deny: ["Edit(locked.txt)"] };
      const { story, start } = await attempt({ other: [] }, { land: true }, options);
      const end = await story.finish(start);
      assert.deepEqual([end.status, git(story.cwd, "status", "--short")], ["failed", ""]);
      assert.match(end.result, reason);
      await story.session.send({ type: "pickAttempt", agentId: agentId(1) });
      assert.equal(textOf(story.cwd, "sum.js"), RIGHT);
    });
  }

  it("do not land unseen once plan mode has begun", async () => {
    const hold = join(folder({ hold: "" }), "hold");
    const check = `while test -e ${hold}; do sleep 0.1; done; ${CHECK}`;
    const { story, start } = await attempt({ opus: ATTEMPTS.opus! }, { land: true, check });
    await start();
    await story.event("agent.ended", (event) => event.agentId === agentId(1));
    await story.session.send({ type: "setPermissionMode", permissionMode: "plan" });
    const end = await story.finish(async () => rmSync(hold));
    assert.deepEqual([end.status, textOf(story.cwd, "sum.js")], ["failed", BROKEN]);
    assert.match(end.result, /did not land\. In plan mode nothing is changed/);
  });

  it("can be picked while others still work, and picked again after an undo", async () => {
    const roles = {
      ...ATTEMPTS,
      haiku: [...rewrite("sum.js", "module.exports = (a, b) => b + a;\n"), "Done."],
      sonnet: [...rewrite("sum.js", "// Half.\n"), hang],
    };
    const { story, start } = await attempt(roles);
    const pick = (number: number) => story.session.send({ type: "pickAttempt", agentId: agentId(number) });
    await start();
    await until(() => story.all("attempts.checked").length === 2 && agentId(2) in story.tree.landing.changes);
    assert.deepEqual(overlapsOf(story.tree.landing), []);
    await assert.rejects(pick(2), /has not finished/);
    assert.match((await story.finish(() => pick(3))).result, /^Attempt 3: opus was picked/);
    assert.deepEqual(Object.keys(story.tree.landing.discarded).sort(), [1, 2].map(agentId));

    await assert.rejects(pick(1), /Attempt 3: opus has landed\. Undo/);
    await story.session.send({ type: "undoLanding" });
    assert.equal(textOf(story.cwd, "sum.js"), BROKEN);
    await pick(1);
    assert.match(textOf(story.cwd, "sum.js"), /b \+ a/);
  });

  it("go on after Stop all, and check again an attempt that has worked since its check", async () => {
    let isHeld = true;
    const wrong = "module.exports = (a, b) => a * b;\n";
    const roles: Record<string, Step[]> = {
      haiku: [
        ...rewrite("sum.js", wrong),
        (own, request) => (isHeld ? hang(own, request) : "Done."),
        write("sum.js", RIGHT),
        "Fixed.",
      ],
    };
    const { story, start } = await attempt(roles);
    const resume = () => story.session.send({ type: "resume" });
    const resultNow = () => attemptsOf(story.tree, "agent-1")[0]?.result?.status;
    await start();
    await until(() => story.api.requests.length === 3);
    assert.equal((await story.finish(() => story.session.send({ type: "stop" }))).status, "interrupted");
    isHeld = false;
    assert.deepEqual([(await story.finish(resume)).status, resultNow()], ["failed", "failed"]);

    await story.finish(() => story.say("It must add.", agentId(1)));
    assert.equal(resultNow(), undefined);
    assert.deepEqual([(await story.finish(resume)).status, resultNow()], ["completed", "passed"]);
  });

  it("say so when the check passes without them, and pause at the cap", async () => {
    const { story, start } = await attempt(
      { opus: ATTEMPTS.opus! },
      { check: "true" },
      { settings: { maxCostUsd: 0.001 } },
    );
    assert.equal((await story.finish(start)).status, "paused");
    await story.reopen({ settings: { maxCostUsd: 5 } });
    const end = await story.finish(() => story.session.send({ type: "resume" }));
    assert.match(end.result, /ranks first\.\nThe check passes without any attempt too/);
  });
});
