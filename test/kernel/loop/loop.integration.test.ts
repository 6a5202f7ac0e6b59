import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { startSession } from "../../../src/app/index.js";
import { inBackground, notificationsIn, resultsOf, spawn } from "../../support/dispatching.js";
import { folder, until } from "../../support/scratch.js";
import { isolatedEnvironment, Story } from "../../support/session.js";
import {
  blocks,
  byPrompt,
  cacheShare,
  call,
  calls,
  closeEarly,
  drop,
  errorEvent,
  hang,
  httpError,
  say,
  spendLimit,
  stall,
  standIn,
  steps,
  stopWith,
  think,
  thinkRedacted,
} from "../../support/stand-in.js";

const glob = call("Glob", { pattern: "*" });

describe("the agent loop", () => {
  it("thinks, sends signed blocks back unchanged, and reads its history from the cache", async () => {
    const story = await Story.run(
      "Begin",
      steps([think("Hm."), thinkRedacted(), say("Looking."), glob], [think("So."), glob], "Done."),
    );
    const [first, , last] = story.api.requests;
    assert.deepEqual(first!.body.thinking, { type: "adaptive", display: "summarized" });
    assert.deepEqual(
      (last!.messages[1]!.content as any[]).map(({ type }) => type),
      ["thinking", "redacted_thinking", "text", "tool_use"],
    );
    assert.ok(cacheShare(last!) > 0.95);
    assert.ok(!first!.system.includes(story.cwd) && first!.firstText.includes(story.cwd));
    assert.deepEqual(first!.tools, first!.tools.toSorted());
  });

  it("still reads the cache after a turn of more blocks than the service looks back over", async () => {
    const chatty = Array.from({ length: 15 }, (_, n) => [say(`Step ${n}.`), glob]);
    const { api } = await Story.run("Begin", steps(chatty, "Done."));
    assert.ok(api.requests[1]!.usage.cache_read_input_tokens >= api.requests[0]!.promptTokens - 10);
  });

  it("streams text to the screen, and keeps the conversation for it", async () => {
    const story = await Story.open(steps([think("Hm."), glob], "A reply of some length."));
    let streamed = "";
    story.session.subscribe(
      (event) => event.type === "stream" && event.kind === "text" && (streamed += event.text),
    );
    await story.finish("Begin");
    assert.equal(streamed, "A reply of some length.");
    const { entries, next } = await story.session.transcript("coordinator");
    assert.deepEqual(
      entries.map(({ type }) => type),
      ["message", "thinking", "call", "result", "text"],
    );
    assert.deepEqual(await story.session.transcript("coordinator", next), { entries: [], next });
  });

  it("cleans lone surrogates out of what it sends", async () => {
    const { api } = await Story.run("Half \ud83d a face", steps([say("Mine \udc00 too"), glob], "Done."));
    assert.match(api.requests[1]!.firstText, /Half � a face/);
  });

  describe("stop reasons", () => {
    it("asks once more after an empty reply, and fails on a second", async () => {
      const mended = await Story.run("Begin", (request) =>
        request.turns === 0 ? glob : /empty/.test(request.lastText) ? "Here." : [],
      );
      assert.deepEqual([mended.end.status, mended.end.result], ["completed", "Here."]);
      const silent = await Story.run("Begin", steps(glob, []));
      assert.deepEqual([silent.end.status, silent.end.result], ["failed", "It ended without a report."]);
      assert.equal(silent.api.requests.length, 3);
    });

    it("goes on after a cut-off with more room, and joins the parts", async () => {
      const story = await Story.run(
        "Begin",
        steps([say("The first half"), stopWith("max_tokens")], " and the second."),
      );
      assert.equal(story.end.result, "The first half and the second.");
      assert.deepEqual(
        story.api.requests.map(({ body }) => body.max_tokens),
        [16_000, 32_000],
      );
    });

    it("never runs a call that was cut off, though the ones before it run", async () => {
      const write = (file_path: string) => call("Write", { file_path, content: "x" });
      const story = await Story.run(
        "Begin",
        steps([write("whole"), write("cut"), stopWith("max_tokens")], resultsOf),
        { allow: ["Edit"] },
      );
      assert.deepEqual(
        ["whole", "cut"].map((name) => existsSync(join(story.cwd, name))),
        [true, false],
      );
      assert.match(story.end.result, /was not run/);
    });

    it("fails when every reply is cut off", async () => {
      const story = await Story.run("Begin", steps([say("More"), stopWith("max_tokens")]));
      assert.match(story.end.result, /cut off 7 times/);
    });

    it("sends a paused turn back as it is", async () => {
      const search = blocks({
        type: "server_tool_use",
        id: "srvtoolu_1",
        name: "web_search",
        input: { query: "q" },
      });
      const story = await Story.run("Begin", ({ messages }) =>
        messages.length === 1 ? [search, stopWith("pause_turn")] : "Done.",
      );
      assert.equal(story.api.requests[1]!.messages.at(-1)!.role, "assistant");
      assert.equal(story.end.status, "completed");
    });

    for (const reason of ["refusal", "schema_enforcement_failed", "sunspots"]) {
      it(`fails on ${reason}, with the partial work, and runs none of its calls`, async () => {
        const story = await Story.run(
          "Begin",
          steps([say("So far"), call("Write", { file_path: "x", content: "" }), stopWith(reason)]),
          { allow: ["Edit"] },
        );
        assert.equal(story.end.status, "failed");
        assert.match(story.end.result, new RegExp(`${reason.replace("refusal", "refused")}[^]*So far`));
        assert.deepEqual(story.all("tool.started"), []);
      });
    }

    it("reports a turn limit as a failure, to the parent too", async () => {
      const cwd = folder({
        ".claude/agents/brief.md": "---\nname: brief\ndescription: Brief\nmaxTurns: 2\n---\nHurry.\n",
      });
      const story = await Story.run(
        "Begin",
        byPrompt({
          Begin: [call("Agent", inBackground("Dig", { subagent_type: "brief" })), "Waiting."],
          Dig: [[say("Half-way."), glob]],
        }),
        { cwd },
      );
      assert.equal(story.agent("Dig").toolUses, 2);
      assert.match(
        notificationsIn(story.lastOf("Begin"))[0]!,
        /<status>failed[^]*turn limit of 2 \("maxTurns"[^]*Half-way/,
      );
    });
  });

  describe("faults", () => {
    const passing = {
      "a 429": httpError(429, { retryAfter: 0 }),
      "a 529": httpError(529),
      "a 500": httpError(500),
      "an error event": errorEvent(),
      "a drop": drop(),
      "an early close": closeEarly(),
      "a stall": stall(),
    };
    for (const [name, fault] of Object.entries(passing)) {
      it(`retries after ${name}, acts on nothing of the broken reply, and charges at least what it cost`, async () => {
        const settings = { streamIdleMs: name === "a stall" ? 1000 : 60_000 };
        const story = await Story.run(
          "Begin",
          ({ attempt }) => (attempt === 1 ? [say("Half of this is lost."), glob, fault] : "Whole."),
          { settings },
        );
        assert.deepEqual([story.end.status, story.end.result], ["completed", "Whole."]);
        assert.deepEqual(story.all("tool.started"), []);
        assert.ok(story.all("agent.state").some(({ hold }) => hold));
        assert.ok(story.end.costUsd >= story.api.billed - 1e-12);
        assert.equal(story.tree.estimatedUsd > 0, !/\d/.test(name));
      });
    }

    it("retries a request whose response never starts", async () => {
      const story = await Story.run(
        "Begin",
        (request) => (request.attempt === 1 ? hang(request, request) : "Whole."),
        {
          settings: { streamIdleMs: 1000 },
        },
      );
      assert.equal(story.end.result, "Whole.");
    });

    it("does not retry a spend limit or a bad request", async () => {
      for (const [fault, said] of [
        [spendLimit(), /spend limit/],
        [httpError(400, { message: "No such thing" }), /400.*No such thing/],
      ] as const) {
        const story = await Story.run("Begin", () => fault);
        assert.match(story.end.result, said);
        assert.deepEqual([story.end.status, story.api.requests.length, story.end.costUsd], ["failed", 1, 0]);
      }
    });

    it("fails when retries run out with nobody there, and pauses when somebody is", async () => {
      const settings = { maxAttempts: 3 };
      const alone = await Story.run(
        "Begin",
        byPrompt({ Begin: [call("Agent", spawn("Dig")), resultsOf], Dig: [httpError(500)] }),
        { settings },
      );
      assert.match(alone.end.result, /3 attempts failed[^]*agent-1 failed/);

      const attended = await Story.open(({ attempt }) => (attempt <= 3 ? httpError(500) : "At last."), {
        settings,
        interactive: true,
      });
      await attended.say("Begin");
      await attended.event("agent.state", ({ state, hold }) => state === "paused" && hold?.cause === "fault");
      assert.equal(
        (await attended.finish(() => attended.session.send({ type: "resume" }))).result,
        "At last.",
      );
    });

    it("drops thinking and retries once when a signature is rejected", async () => {
      const rejection = httpError(400, {
        message: "messages.1.content.0: Invalid `signature` in `thinking` block",
      });
      const story = await Story.run("Begin", ({ turns, raw }) =>
        turns === 0 ? [think("Hm."), glob] : raw.includes('"signature"') ? rejection : "Done.",
      );
      assert.equal(story.end.result, "Done.");
      const hopeless = await Story.run("Begin", steps([think("Hm."), glob], rejection));
      assert.deepEqual([hopeless.end.status, hopeless.api.requests.length], ["failed", 3]);
    });

    it("drops redacted thinking that is rejected", async () => {
      const forged = blocks({ type: "redacted_thinking", data: "of another account" });
      const story = await Story.open(steps([forged, glob], "Done."));
      assert.deepEqual([(await story.finish("Begin")).result, story.api.rejections.length], ["Done.", 1]);
    });

    it("leaves out an image that the service cannot read", async () => {
      const story = await Story.open(({ raw, firstText }) =>
        raw.includes('"base64"') ? httpError(400, { message: "Could not process image" }) : firstText,
      );
      const images = [{ mediaType: "image/png" as const, data: "AAAA" }];
      const { result } = await story.finish(() =>
        story.session.send({ type: "message", text: "See this", images }),
      );
      assert.match(result, /Left out.*Could not process image[^]*See this/);
    });
  });

  describe("bad input", () => {
    it("says what to do about no key, a key with a line break, a bad address and a missing folder", async () => {
      const env = isolatedEnvironment(await standIn(() => "Unused."));
      const start = (changes: object, cwd = folder()) => startSession({ cwd, env: { ...env, ...changes } });
      await assert.rejects(start({ ANTHROPIC_API_KEY: " " }), {
        name: "MissingKey",
        message: /Set ANTHROPIC_API_KEY/,
      });
      await assert.rejects(
        start({ ANTHROPIC_API_KEY: "secret\nkey" }),
        ({ message }: Error) => /line break/.test(message) && !/secret/.test(message),
      );
      await assert.rejects(start({ ANTHROPIC_BASE_URL: "localhost:1" }), /must start with https/);
      await assert.rejects(
        start({ ANTHROPIC_BASE_URL: "http://me:secret@127.0.0.1:1" }),
        /cannot hold a name/,
      );
      await assert.rejects(start({}, "/no/such/folder"), /no folder/);
      assert.ok(!existsSync(join(env.SKEIN_HOME, "sessions")));
    });

    it("keeps the task when the key is wrong, and goes on with the right one", async () => {
      const story = await Story.open(
        ({ firstText }) => (firstText.includes("My long task") ? "Done." : "Lost."),
        { api: { apiKey: "right" }, apiKey: "wrong-key" },
      );
      assert.match((await story.finish("My long task")).result, /key was rejected.*Set API Key/);
      assert.doesNotMatch(JSON.stringify(story.events), /wrong-key/);
      await story.reopen({ apiKey: "right" });
      assert.equal((await story.finish(() => story.session.send({ type: "resume" }))).result, "Done.");
    });

    it("gives up soon on an endpoint that has never answered, and charges nothing", async () => {
      const story = await Story.open(() => "Unused.");
      await story.api.close();
      await story.finish("Begin");
      assert.match(story.end.result, /Check the network, the proxy and the base URL/);
      assert.equal(story.all("request.started").length, 3);
      assert.equal(story.end.costUsd, 0);
    });

    it("refuses an empty task and an oversized one", async () => {
      const story = await Story.open(() => "Unused.");
      await assert.rejects(story.say(" \n"), /empty/);
      await assert.rejects(story.say("x".repeat(300_000)), /maxMessageBytes/);
      assert.deepEqual(story.tree.agents, []);
    });
  });

  describe("compaction", () => {
    const files = Object.fromEntries(
      Array.from({ length: 40 }, (_, n) => [
        `${n}.txt`,
        `file-${n}\n${"some words on a line\n".repeat(700)}`,
      ]),
    );
    const isSummary = ({ lastText }: { lastText: string }) =>
      lastText.includes("about to be replaced by a summary");
    /** How far it has come, from whatever its context still holds. */
    const nextFile = (raw: string) =>
      Math.max(-1, ...[...raw.matchAll(/file-(\d+)/g)].map((found) => Number(found[1]))) + 1;

    it("takes an agent through five times its context window, with its task and to-dos", async () => {
      const contextWindow = 30_000;
      const story = await Story.run(
        "Begin",
        (request) => {
          if (request.tools.includes("Agent"))
            return request.turns === 0 ? call("Agent", spawn("Read all forty files")) : resultsOf(request);
          const next = nextFile(request.raw);
          if (isSummary(request)) return `I have read up to file-${next - 1}.`;
          if (next === 0 && request.turns === 0)
            return call("TodoWrite", { todos: [{ content: "Count the lines", status: "pending" }] });
          return next < 40 ? [think("On."), call("Read", { file_path: `${next}.txt` })] : "All read.";
        },
        { cwd: folder(files), api: { contextWindow } },
      );
      assert.match(story.end.result, /^All read/);
      const own = story.api.requests.filter(({ tools }) => !tools.includes("Agent"));
      assert.ok(
        own.reduce((sum, { promptTokens, usage }) => sum + promptTokens - usage.cache_read_input_tokens, 0) >
          5 * contextWindow,
      );
      assert.ok(story.all("agent.compacted").length >= 5);
      assert.equal(story.all("tool.started").filter(({ tool }) => tool === "Read").length, 40);
      assert.match(own.at(-1)!.firstText, /Read all forty files[^]*Count the lines/);
    });

    it("leaves the coordinator knowing its running tasks, and a message that it has not yet answered", async () => {
      const story: Story = await Story.open(async (request) => {
        if (!request.tools.includes("Agent")) return story.event("agent.compacted").then(() => "Dug.");
        if (isSummary(request)) return "Notes.";
        if (request.firstText.includes("Notes.")) return "Done.";
        if (request.turns === 0) return call("Agent", inBackground("Dig a well", { name: "digger" }));
        return request.lastText.includes("Mind the roses")
          ? stopWith("model_context_window_exceeded")
          : "Waiting.";
      });
      await story.say("Begin");
      await story.event("agent.state", ({ state }) => state === "idle");
      await story.finish("Mind the roses");
      assert.match(
        story.api.requests.find(({ firstText }) => firstText.includes("Notes."))!.firstText,
        /Begin[^]*agent-1 \(general-purpose\), digger: [^]*Mind the roses$/,
      );
    });

    it("keeps the text of a /command, and what a parent asked after the brief", async () => {
      const full = stopWith("model_context_window_exceeded");
      const story = await Story.run(
        "/tidy",
        (request) => {
          const { firstText, turns, tools } = request;
          if (isSummary(request)) return "Notes.";
          if (firstText.includes("Notes.")) return "Done.";
          const message = call("SendMessage", { to: "agent-1", message: "Now fill it in" });
          return (
            (tools.includes("Agent") ? [call("Agent", spawn("Dig")), message] : ["Dug.", glob])[turns] ?? full
          );
        },
        { cwd: folder({ ".claude/commands/tidy.md": "Rake the leaves" }) },
      );
      assert.match(story.lastOf("/tidy").firstText, /Rake the leaves[^]*Notes\./);
      assert.match(story.lastOf("Now fill it in").firstText, /Dig[^]*Now fill it in[^]*Notes\./);
    });

    it("sums up from a digest when one turn has overrun the window", async () => {
      const reads = Array.from({ length: 12 }, (_, n) => call("Read", { file_path: `${n}.txt` }));
      const story = await Story.open(
        (request) => (isSummary(request) ? "Notes." : request.firstText.includes("Notes.") ? "Done." : reads),
        { cwd: folder(files), api: { contextWindow: 30_000 } },
      );
      assert.equal((await story.finish("Begin")).result, "Done.");
      assert.deepEqual(story.api.rejections, []);
    });

    for (const when of ["first", "later"]) {
      it(`fails clearly when a ${when} message alone does not fit, and goes on with a shorter one`, async () => {
        const story = await Story.open((request) => (isSummary(request) ? "Notes." : "Done."), {
          api: { contextWindow: 20_000 },
        });
        if (when === "later") await story.finish("Begin");
        assert.match(
          (await story.finish("word ".repeat(40_000))).result,
          /do not fit in the model's context/,
        );
        await story.reopen();
        assert.equal((await story.finish("Never mind")).result, "Done.");
        assert.match(story.api.requests.at(-1)!.firstText, /word\s+\[The rest is left out\.\]\s+Never mind$/);
      });
    }

    it("takes reports that would overrun the window together in several turns, each once", async () => {
      const diggers = Array.from({ length: 10 }, (_, n) => inBackground(`Dig ${n}`));
      const story: Story = await Story.open(
        async (request) => {
          if (!request.tools.includes("Agent")) return "earth ".repeat(2500);
          if (isSummary(request)) return "Notes.";
          if (story.tree.agents.length === 1) return calls("Agent", diggers);
          await until(() => story.all("agent.ended").length === diggers.length);
          return "Heard.";
        },
        { api: { contextWindow: 30_000 } },
      );
      assert.equal((await story.finish("Begin")).result, "Heard.");
      const heard = story.api.requests.filter((request) => !isSummary(request)).flatMap(notificationsIn);
      assert.equal(new Set(heard).size, diggers.length);
      assert.deepEqual(story.api.rejections, []);
    });
  });
});
