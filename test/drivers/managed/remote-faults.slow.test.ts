import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pruneSessions, readEvents } from "../../../src/app/index.js";
import { heldRemotely } from "../../../src/protocol/remote.js";
import type { ManagedOptions, ManagedStandIn } from "../../../src/stand-in/managed/server.js";
import { inTerminal, launch, user } from "../../support/cli.js";
import {
  assertCharged,
  assertTidy,
  bash,
  dispatching,
  managed,
  never,
  news,
  open,
  remotely,
  save,
  settingsFor,
  storyWith,
  there,
  write,
} from "./support.js";
import { projectRoot, repository, until, writeFiles } from "../../support/scratch.js";
import { proxyTo } from "../../support/servers.js";
import type { Story, StoryOptions } from "../../support/session.js";
import {
  byPrompt,
  call,
  calls,
  environmentFor,
  httpError,
  meetingOf,
  standIn,
  steps,
  stopWith,
  type Step,
} from "../../support/stand-in.js";

const begin = [open, write("a.txt", "uno\n")];
const whole = [begin, save, "Done."];
const endOf = (story: Story) => story.agent("Work").end!;
const workOf = (story: Story) =>
  readFileSync(join(story.agent("Work").worktree?.path ?? assert.fail(endOf(story).result), "a.txt"), "utf8");
const sessionOf = (cloud: ManagedStandIn) => cloud.service.sessions[0]!;
const hasSeen = (cloud: ManagedStandIn, type: string, times = 1) =>
  until(
    () => (cloud.service.sessions[0]?.events ?? []).filter((event) => event.type === type).length >= times,
    `${times} of ${type}`,
  );

async function run(
  work: Step[],
  cloudOptions: Omit<ManagedOptions, "script"> = {},
  options: StoryOptions = {},
) {
  const cloud = await managed(there({ Work: work }), cloudOptions);
  const story = await storyWith(cloud, dispatching(), options);
  await story.finish("Go");
  return { cloud, story };
}

async function assertWhole({ cloud, story }: { cloud: ManagedStandIn; story: Story }) {
  const { entries } = await story.session.transcript("agent-1");
  assert.deepEqual(
    [endOf(story).status, endOf(story).result, workOf(story)],
    ["completed", "Done.", "uno\n"],
  );
  assert.equal(entries.map(({ type }) => type).join(" "), "message call call result result call result text");
  assert.equal(story.agent("Work").toolUses, 3);
  assert.equal(
    cloud.service.sessions.flatMap(({ events }) => events).filter(({ type }) => type === "user.message")
      .length,
    1,
  );
  assertCharged(story.agent("Work").costUsd, cloud);
  assertTidy(cloud);
}

describe("a remote agent whose session goes idle", () => {
  const failures: [string, Step[], RegExp][] = [
    ["with its retries exhausted", [httpError(529)], /gave up retrying: The model is overloaded/],
    ["with a refusal", [["No.", stopWith("refusal")]], /refused: It is against policy/],
    ["for a reason that Skein does not know", [stopWith("sunspots")], /stopped it \(sunspots\)/],
    ["without a report", [save, []], /without a report/],
  ];
  for (const [how, ending, reason] of failures) {
    it(`${how} fails, and keeps its work`, async () => {
      const { cloud, story } = await run([begin, ...ending]);
      assert.deepEqual([endOf(story).status, workOf(story)], ["failed", "uno\n"]);
      assert.match(endOf(story).result, reason);
      assertTidy(cloud);
    });
  }

  it("with its retries exhausted pauses where there is a user, and goes on", async () => {
    const cloud = await managed(
      there({ Work: [begin, httpError(529)], "You were cut off": [save, "Done."] }),
    );
    const story = await storyWith(cloud, dispatching(), { interactive: true });
    await story.say("Go");
    assert.match(
      (await story.event("agent.state", ({ state }) => state === "paused")).hold!.reason,
      /overloaded/,
    );
    await story.finish(() => story.session.send({ type: "resume" }));
    assert.deepEqual([endOf(story).status, workOf(story)], ["completed", "uno\n"]);
    assertTidy(cloud);
  });

  it("at its budget gets another share, pauses at the cap, and goes on when that is raised", async () => {
    const replyUsd = 0.06;
    const busy = Array.from({ length: 8 }, () => call("glob", { pattern: "*" }));
    const cloud = await managed(there({ Work: [begin, ...busy, save, "Done."] }), {
      outputTokens: replyUsd * 1e5,
    });
    const settings = { maxCostUsd: 0.4, remoteShareUsd: 0.15, maxTokens: 1000 };
    const story = await storyWith(cloud, dispatching(), { interactive: true, settings });
    story.session.subscribe(({ type }) => {
      const { costUsd, remote, maxCostUsd } = story.tree;
      if (type === "remote.share" && heldRemotely(remote) > 0)
        assert.ok(costUsd + heldRemotely(remote) <= maxCostUsd);
    });
    await story.say("Go");
    const paused = await story.event(
      "agent.state",
      ({ state, agentId }) => state === "paused" && agentId === "agent-1",
    );
    assert.equal(paused.hold!.cause, "cap");
    assert.equal(sessionOf(cloud).stopReason, "budget_reached");
    assert.ok(cloud.billed > 0.2 && cloud.billed + story.api.billed < 0.4 + replyUsd, String(cloud.billed));

    await story.finish(() => story.session.send({ type: "setCap", maxCostUsd: 2 }));
    assert.deepEqual(
      [endOf(story).status, workOf(story), heldRemotely(story.tree.remote)],
      ["completed", "uno\n", 0],
    );
    assertCharged(story.agent("Work").costUsd, cloud);
    assertTidy(cloud);
  });

  it("loses its share when the cap is lowered, and goes on when that is raised", async () => {
    const replyUsd = 0.06;
    const busy = Array.from({ length: 8 }, () => call("glob", { pattern: "*" }));
    const lowered = async () => (await until(() => heldRemotely(story.tree.remote) <= 0.01), busy[0]!);
    const cloud = await managed(there({ Work: [begin, lowered, ...busy, save, "Done."] }), {
      outputTokens: replyUsd * 1e5,
    });
    const story: Story = await storyWith(cloud, dispatching(), { interactive: true });
    await story.say("Go");
    await hasSeen(cloud, "span.model_request_start", 2);
    await story.session.send({ type: "setCap", maxCostUsd: 0.1 });
    await story.event("agent.state", ({ state, agentId }) => state === "paused" && agentId === "agent-1");
    assert.ok(cloud.billed < 3 * replyUsd, `only the request in flight is added, not $${cloud.billed}`);

    await story.finish(() => story.session.send({ type: "setCap", maxCostUsd: 5 }));
    assert.deepEqual([endOf(story).status, workOf(story)], ["completed", "uno\n"]);
    assertCharged(story.agent("Work").costUsd, cloud);
  });

  it("at its budget gets the message that was refused while its last command ran", async () => {
    const held = bash("until [ -e /workspace/go ]; do sleep 0.05; done");
    const injectFault = (route: string) => {
      // After a refusal, Skein asks for the session's status.
      if (route === "GET /v1/sessions/ID")
        writeFileSync(sessionOf(cloud).container!.map("/workspace/go"), "");
      return undefined;
    };
    const script = there({
      Work: [[begin, held], async () => (await until(() => sessionOf(cloud).queued[0]), save)],
      "Also this": [save, "Done."],
    });
    const cloud = await managed(script, { outputTokens: 21_000, injectFault });
    const story = await storyWith(cloud, dispatching(), {
      settings: { remoteShareUsd: 0.2, maxAttempts: 2 },
    });
    await story.say("Go");
    await hasSeen(cloud, "agent.tool_result", 2);
    await story.finish(() => story.say("Also this", "agent-1"));
    assert.deepEqual([endOf(story).status, workOf(story)], ["completed", "uno\n"]);
    assertCharged(story.agent("Work").costUsd, cloud);
  });

  it("at its budget with its last reply has completed", async () => {
    const { cloud, story } = await run(whole, { outputTokens: 4000 }, { settings: { remoteShareUsd: 0.1 } });
    assert.equal(sessionOf(cloud).stopReason, "budget_reached");
    await assertWhole({ cloud, story });
  });
});

describe("a remote agent", () => {
  it("fails at its turn limit, and keeps its work", async () => {
    const cloud = await managed(there({ Work: [begin, never] }));
    const story = await storyWith(cloud, dispatching({ subagent_type: "brief" }), {
      cwd: repository({
        ".claude/agents/brief.md": "---\nname: brief\ndescription: Brief\nmaxTurns: 1\n---\nBe brief.\n",
      }),
    });
    await story.finish("Go");
    assert.match(endOf(story).result, /turn limit/);
    assert.deepEqual([endOf(story).status, workOf(story)], ["failed", "uno\n"]);
  });

  it("whose session is terminated fails, with the draft that follows its last save", async () => {
    const cloud = await managed(
      there({ Work: [[open, write("a.txt", "older\n"), save], write("a.txt", "uno\n"), never] }),
    );
    const story = await storyWith(cloud);
    await story.say("Go");
    await until(async () => {
      const outputs = [...((await cloud.service.sessions[0]?.container?.outputs()) ?? [])];
      return outputs.some(([name, patch]) => name.startsWith("draft-after-saved") && patch.includes("+uno"));
    });
    await story.finish(() => sessionOf(cloud).terminate("The container crashed."));
    assert.deepEqual([endOf(story).status, workOf(story)], ["failed", "uno\n"]);
    assert.match(
      endOf(story).result,
      /terminated: The container crashed.*latest changes may be missing.*is kept/,
    );
    assertCharged(story.agent("Work").costUsd, cloud);
  });

  it("whose session is archived or deleted fails, and says what was lost", async () => {
    for (const fate of ["archived", "deleted"]) {
      const cloud = await managed(there({ Work: [begin, save, never] }));
      const story = await storyWith(cloud, dispatching(), { settings: { streamIdleMs: 1000 } });
      await story.say("Go");
      await hasSeen(cloud, "span.model_request_start", 3);
      await story.finish(() =>
        fate === "archived" ? sessionOf(cloud).terminate() : cloud.service.remove(sessionOf(cloud)),
      );
      assert.equal(endOf(story).status, "failed");
      if (fate === "archived") assert.equal(workOf(story), "uno\n");
      else assert.match(endOf(story).result, /was deleted\. Its changes went with/);
      assert.equal(heldRemotely(story.tree.remote), 0);
    }
  });

  it("misses and repeats nothing when its stream drops at every step, and every list is paged", async () => {
    const dropping = whole.map((step) => () => (cloud.dropStreams(), step));
    const cloud = await managed(there({ Work: dropping }), { pageSize: 2 });
    for (const name of ["a", "b", "c"])
      cloud.service.createEnvironment(
        Buffer.from(JSON.stringify({ name, config: { type: "cloud", networking: { type: "limited" } } })),
      );
    for (let round = 0; round < 2; round++) {
      cloud.service.sessions.length = 0;
      const story = await storyWith(cloud);
      await story.finish("Go");
      await assertWhole({ cloud, story });
    }
    assert.equal(cloud.calls["POST /v1/environments"], 1, "the second finds it on the list's second page");
    assert.ok(cloud.calls["GET /v1/sessions/ID/events/stream"]! > 2);
  });

  it("is followed by polling where there is no stream", async () => {
    await assertWhole(
      await run(whole, { injectFault: (route) => (route.endsWith("/stream") ? 502 : undefined) }),
    );
  });

  it("uploads, streams and downloads through a proxy", async () => {
    const cloud = await managed(there({ Work: whole }));
    const proxy = await proxyTo(cloud.url);
    const api = await standIn(dispatching());
    const env = { ...environmentFor(api), NO_PROXY: new URL(api.url).host };
    const story = await storyWith(cloud, undefined, { env, settings: { proxy: proxy.url } });
    await story.finish("Go");
    await assertWhole({ cloud, story });
    assert.ok(proxy.seen.some(({ line }) => /^POST .*\/v1\/files/.test(line)));
  });

  it("takes the environment that another process has just made, after a 409", async () => {
    const cloud = await managed(there({ Work: whole }), {
      injectFault: (route, _count, body) =>
        void (route === "POST /v1/environments" && cloud.service.createEnvironment(body)),
    });
    const story = await storyWith(cloud);
    await story.finish("Go");
    assert.equal(cloud.service.environments.length, 1);
    await assertWhole({ cloud, story });
  });

  it("makes another environment when the one that it knows has been archived", async () => {
    const cloud = await managed(there({ Work: ["Done."] }), {
      injectFault: (route, count) => {
        if (route === "POST /v1/sessions" && count === 1)
          cloud.service.environments[0]!.archived_at = "2026-01-01T00:00:00Z";
        return undefined;
      },
    });
    const story = await storyWith(cloud);
    await story.finish("Go");
    assert.deepEqual([endOf(story).status, cloud.service.environments.length], ["completed", 2]);
  });

  for (const injectFault of ["lose-answer", "drop", 429, 500] as const) {
    it(`does nothing twice when the first call to every route meets ${injectFault}`, async () => {
      const mishaps = {
        injectFault: (route: string, count: number) =>
          (count === 1 || (count === 2 && route === "GET /v1/files")) && route !== "POST /v1/files"
            ? injectFault
            : undefined,
      };
      const { cloud, story } = await run(whole, mishaps, { ask: ["Bash(git push)"] });
      assert.equal(cloud.service.sessions.length, 1);
      await assertWhole({ cloud, story });
    });
  }

  it("fails if the upload does, spends nothing, and can be tried again", async () => {
    let isBroken = true;
    const injectFault = (route: string) => (isBroken && route === "POST /v1/files" ? 500 : undefined);
    const cloud = await managed(steps(...whole) as never, { injectFault });
    const story = await storyWith(cloud, dispatching(), { settings: { maxAttempts: 2 } });
    await story.finish("Go");
    assert.equal(endOf(story).status, "failed");
    assert.match(endOf(story).result, /The upload failed.*500/);
    assert.deepEqual(
      [story.agent("Work").costUsd, heldRemotely(story.tree.remote), cloud.service.sessions],
      [0, 0, []],
    );

    isBroken = false;
    await story.finish(() => story.session.send({ type: "resume", agentId: "agent-1" }));
    assert.deepEqual([endOf(story).status, workOf(story)], ["completed", "uno\n"]);
    assertTidy(cloud);
  });

  it("that cannot be reached is charged its whole share, until it is reached again", async () => {
    let isDown = false;
    const goDown = () => ((isDown = true), cloud.dropStreams(), save);
    const script = there({ Work: [begin, goDown, "Done."], "You were stopped": ["Done."] });
    const cloud = await managed(script, { injectFault: () => (isDown ? 503 : undefined) });
    const story = await storyWith(cloud, dispatching(), { settings: { maxAttempts: 2 } });
    await story.finish("Go");
    assert.equal(endOf(story).status, "failed");
    assert.match(story.tree.notices.map(({ text }) => text).join(), /could not be stopped, and may spend/);
    assert.ok(Math.abs(story.agent("Work").costUsd - 2) < 1e-9);

    await story.session.close();
    assert.match((await pruneSessions(story.options)).kept[0]!.reason, /still has remote sessions/);

    isDown = false;
    await story.reopen();
    await story.finish(() => story.session.send({ type: "resume", agentId: "agent-1" }));
    assert.deepEqual([endOf(story).status, workOf(story)], ["completed", "uno\n"]);
    assertCharged(story.agent("Work").costUsd, cloud);
    assertTidy(cloud);
  });

  it("is stopped at the cap, where it cannot save, so its session is kept until it is resumed", async () => {
    const cloud = await managed(
      there({ Work: [begin, save, "Done."], "You were stopped": [save, "Done."] }),
      { outputTokens: 23_000 },
    );
    const story = await storyWith(cloud, dispatching(), {
      interactive: true,
      settings: { maxCostUsd: 0.28, maxTokens: 1000 },
    });
    await story.say("Go");
    await story.event("agent.state", ({ state, agentId }) => state === "paused" && agentId === "agent-1");
    await story.finish(() => story.session.send({ type: "stop" }));
    assert.deepEqual([endOf(story).status, cloud.service.live.size], ["killed", 1]);
    assert.match(endOf(story).result, /sesn_\w+, is kept/);

    await story.session.send({ type: "setCap", maxCostUsd: 5 });
    await story.finish(() => story.session.send({ type: "resume", agentId: "agent-1" }));
    assert.deepEqual(
      [endOf(story).status, workOf(story), cloud.service.sessions.length],
      ["completed", "uno\n", 1],
    );
    assertCharged(story.agent("Work").costUsd, cloud);
    assertTidy(cloud);
  });

  it("is stopped though a message that it has not read starts it again", async () => {
    const cloud = await managed(there({ Work: [never], "Also this": [never] }));
    const story = await storyWith(cloud);
    await story.say("Go");
    await hasSeen(cloud, "span.model_request_start");
    await story.say("Also this", "agent-1");
    await until(() => sessionOf(cloud).queued[0]);
    await story.finish(() => story.session.send({ type: "stop" }));
    assert.equal(endOf(story).status, "killed");
    assertCharged(story.agent("Work").costUsd, cloud);
    assertTidy(cloud);
  });

  it("starts in a new container, with the work that it had saved, once its own has expired", async () => {
    const cloud = await managed(
      there({
        Work: [[begin, save], never],
        "Go further": [[open, bash("echo dos >> a.txt"), save], "Done."],
      }),
    );
    const story = await storyWith(cloud);
    await story.say("Go");
    await hasSeen(cloud, "span.model_request_start", 2);
    await story.session.close("interrupt");
    await until(() => sessionOf(cloud).status === "idle");
    const journal = join(story.options.env!.SKEIN_HOME!, "sessions", story.tree.sessionId, "journal.jsonl");
    const aged = readFileSync(journal, "utf8").replace(/^.*"remote\.attached".*$/m, (line) =>
      JSON.stringify({ ...JSON.parse(line), time: new Date(Date.now() - 31 * 24 * 3600_000) }),
    );
    writeFileSync(journal, aged);
    await story.reopen();
    await story.finish(() => story.say("Go further", "agent-1"));
    assert.deepEqual(
      [endOf(story).status, workOf(story), cloud.service.sessions.length],
      ["completed", "uno\ndos\n", 2],
    );
    assertTidy(cloud);
  });

  it("is stopped while it waits for a permission, and the call never runs", async () => {
    const cloud = await managed(there({ Work: [begin, bash("rm a.txt"), never] }));
    const story = await storyWith(cloud, dispatching(), { interactive: true, ask: ["Bash(rm *)"] });
    await story.say("Go");
    await story.event("permission.asked");
    await story.finish(() => story.session.send({ type: "stop" }));
    assert.deepEqual([endOf(story).status, workOf(story), story.tree.permissions], ["killed", "uno\n", []]);
    assertTidy(cloud);
  });

  it("is interrupted there by Ctrl-C, and goes on at a resume", async () => {
    const cloud = await managed(there({ Work: [begin, never], "You were cut off": [save, "Done."] }));
    const story = await storyWith(cloud);
    await story.say("Go");
    await hasSeen(cloud, "span.model_request_start", 2);
    await story.session.close("interrupt");
    await until(() => sessionOf(cloud).status === "idle");
    await story.reopen({ allowUpload: false });
    await story.finish(() => story.session.send({ type: "resume" }));
    assert.deepEqual([endOf(story).status, workOf(story)], ["completed", "uno\n"]);
    assertTidy(cloud);
  });

  it("waits for the gate while the editor is closed, and asks again what was not answered", async () => {
    const closed = meetingOf(2);
    const cloud = await managed(
      there({
        Work: [async () => (await closed(), write("a.txt", "uno\n")), bash("touch x"), save, "Done."],
      }),
    );
    const story = await storyWith(cloud, dispatching(), { interactive: true, ask: ["Bash(touch *)"] });
    await story.say("Go");
    await hasSeen(cloud, "span.model_request_start");
    await story.session.close();
    await closed();
    await until(() => sessionOf(cloud).stopReason === "requires_action");
    for (const nth of [0, 1]) {
      await story.reopen();
      await story.session.send({ type: "resume" });
      await until(() => story.all("permission.asked")[nth]);
    }
    const { requestId } = story.tree.permissions[0]!;
    await story.finish(() =>
      story.session.send({
        type: "answerPermission",
        requestId,
        answer: { decision: "allow", scope: "once" },
      }),
    );
    assert.deepEqual(
      [endOf(story).status, workOf(story), story.agent("Work").toolUses],
      ["completed", "uno\n", 3],
    );
    assertTidy(cloud);
  });

  it("is deleted when the session is next opened, if that failed at its end", async () => {
    let isBroken = true;
    const injectFault = (route: string) => (isBroken && route.startsWith("DELETE") ? 500 : undefined);
    const { cloud, story } = await run(["Done."], { injectFault }, { settings: { maxAttempts: 1 } });
    assert.deepEqual([endOf(story).status, cloud.service.live.size], ["completed", 1]);
    assert.match(story.tree.notices[0]!.text, /is still on/);
    isBroken = false;
    await story.reopen();
    await until(() => story.all("remote.removed").length === 3);
    assertTidy(cloud);
  });
});

describe("the command line, with remote agents", () => {
  async function person(cloud: ManagedStandIn) {
    const me = user(await standIn(dispatching()));
    writeFiles(me.env.SKEIN_HOME!, { "settings.json": JSON.stringify(settingsFor(cloud)) });
    return me;
  }

  it("is killed in mid-run, and on resume catches up with no event lost or doubled", async () => {
    const killed = meetingOf(2);
    const later = async () => (await killed(), ["Half way.", bash("echo more >> a.txt")]);
    const cloud = await managed(there({ Work: [begin, later, save, "Done."] }), { pageSize: 5 });
    const me = await person(cloud);
    const first = me.start(["run", "Go", "--json", "--allow-upload"]);
    await until(() => /"tool.ended","agentId":"agent-1".*"Write"/.test(first.printed.stdout));
    first.child.kill("SIGKILL");
    const { sessionId } = (await first.ended).json[0];
    await killed();
    await hasSeen(cloud, "session.status_idle");

    const second = await me.skein("resume", sessionId, "--json");
    assert.equal(second.code, 0, second.stderr);
    const ended = second.json.find(({ type, agentId }) => type === "agent.ended" && agentId === "agent-1");
    assert.deepEqual([ended.status, ended.result], ["completed", "Done."]);
    assert.equal(readFileSync(join(ended.worktree.path, "a.txt"), "utf8"), "uno\nmore\n");
    assertCharged(ended.costUsd, cloud);

    const journal: any[] = (await readEvents(sessionId, me)).filter(
      (event: any) => event.agentId === "agent-1",
    );
    const here = (type: string, field: string) =>
      journal.filter((event) => event.type === type && !event.aside).map((event) => event[field]);
    const theirs = (...types: string[]) =>
      sessionOf(cloud)
        .events.filter(({ type }) => types.includes(type))
        .map(({ id }) => id);
    assert.deepEqual(here("tool.started", "callId"), theirs("agent.tool_use"));
    assert.deepEqual(here("tool.ended", "callId"), theirs("agent.tool_use"));
    assert.deepEqual(here("request.ended", "attemptId"), theirs("span.model_request_end"));
    const transcript = readFileSync(join(me.env.SKEIN_HOME!, "sessions", sessionId, "agent-1.jsonl"), "utf8");
    assert.deepEqual(
      transcript
        .trim()
        .split("\n")
        .slice(1)
        .map((line) => JSON.parse(line).source),
      ["agent-1:brief", ...theirs("agent.tool_use", "agent.tool_result", "agent.message")],
    );
    assert.equal(cloud.service.sessions.length, 1);
    assertTidy(cloud);
  });

  it("asks on a terminal before it uploads", async () => {
    const cloud = await managed(there({ Work: ["Done."] }));
    const terminal = inTerminal(await person(cloud), ["run", "Go"]);
    try {
      await terminal.waitFor(/Answer>/);
      assert.equal(cloud.service.uploads.length, 0);
      assert.match(await terminal.answer(/Upload the project/, "1"), /1 file \(1 KB\) would go to/);
      assert.equal(await terminal.exitCode(), 0);
    } finally {
      terminal.close();
    }
    assert.equal(cloud.service.sessions.length, 1);
  });

  it("has a check of the live service, which passes on the stand-in", async () => {
    const cloud = await managed(
      steps(open, bash("sed -i s/-/+/ add.sh"), bash("sh test.sh"), save, "Mended.") as never,
    );
    const { env, cwd } = user(await standIn(steps("Noted.")));
    const script = join(projectRoot, "scripts", "remote-check.js");
    const { code, stdout, stderr } = await launch(
      process.execPath,
      [script, "--allow-upload", "--url", cloud.url],
      { cwd, env },
    ).ended;
    assert.equal(code, 0, stdout + stderr);
    assertTidy(cloud);
  });
});

describe("200 remote agents", () => {
  it("run at once from one session, on no thread of their own, within the rate limits", async () => {
    const limits = { creates: 2400, files: 600, others: 12_000 };
    const everyone = meetingOf(200);
    const cloud = await managed(there({ Part: [async () => (await everyone(), "Done.")] }), { limits });
    const parts = Array.from({ length: 200 }, (_, n) => remotely(`Part ${n}`));
    const story = await storyWith(cloud, byPrompt({ Go: [calls("Agent", parts), "Waiting."] }), {
      settings: {
        maxCostUsd: 50,
        remoteCreatesPerMinute: limits.creates,
        remoteFileCallsPerMinute: limits.files,
        remoteCallsPerMinute: limits.others,
      },
    });
    await story.finish("Go");

    const agents = story.tree.agents.slice(1);
    assert.deepEqual(
      [agents.length, ...new Set(agents.map(({ end, threadId }) => `${end?.status} on ${threadId}`))],
      [200, "completed on 0"],
    );
    assert.equal(cloud.throttled, 0);
    assert.deepEqual(
      [cloud.service.uploads.length, cloud.service.agents.length, cloud.service.environments.length],
      [2, 1, 1],
    );
    assertCharged(story.tree.costUsd - story.api.billed, cloud);
    assertTidy(cloud);
    await until(() => cloud.openStreams === 0);
  });

  it("slow down to a limit that is lower than the setting", async () => {
    const cloud = await managed(there({ Part: ["Done."] }), { limits: { creates: 120, others: 60_000 } });
    const parts = Array.from({ length: 9 }, (_, n) => remotely(`Part ${n}`));
    const story = await storyWith(cloud, byPrompt({ Go: [calls("Agent", parts), news] }));
    await story.finish("Go");
    assert.ok(
      cloud.throttled > 0 && story.all("agent.state").some(({ hold }) => hold?.cause === "rate-limit"),
    );
    assert.ok(story.tree.agents.every(({ end }) => end?.status === "completed"));
    assertTidy(cloud);
  });
});
